"""What steers and watches the engine from inside its own processes."""

import os
from pathlib import Path

FOLDER_VARIABLE = "GUARDS_PROBES"


def shared(name: str) -> Path:
    """A file through which the processes of one start tell each other what they saw."""
    return Path(os.environ[FOLDER_VARIABLE], name)
