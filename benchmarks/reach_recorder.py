"""Records the lines that vLLM's processes run. reach.py makes this their `sitecustomize`.

The kit imports vLLM once and forks each engine from that, so recording begins at a fork. An engine
is killed and has no time to save, so a thread in each process writes the lines down as they come.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
import uuid
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["REACH_FOLDER"])
INCLUDE = os.environ["REACH_INCLUDE"].split(os.pathsep)
SECONDS = 0.05


def record() -> None:
    if "vllm" not in sys.modules:
        return
    import coverage

    measuring: Any = coverage.Coverage.current()  # The fork of a fork has its parent's.
    if measuring is None:
        measuring = coverage.Coverage(data_file=None, config_file=False, include=INCLUDE)
        measuring.start()
    # `save` would empty these sets after it wrote them, and so lose the lines that ran meanwhile.
    threading.Thread(target=keep_writing, args=[measuring._collector.data], daemon=True).start()


def keep_writing(lines: dict[str, set[int]]) -> None:
    sys.settrace(None)
    part, written = FOLDER / f"{uuid.uuid4().hex}.part", 0
    while True:
        time.sleep(SECONDS)
        seen = lines.copy()
        if (count := sum(map(len, seen.values()))) > written:
            part.write_text(json.dumps({file: list(each) for file, each in seen.items()}))
            part.replace(part.with_suffix(".lines"))  # So that a kill leaves no half of a file.
            written = count


os.register_at_fork(after_in_child=record)
