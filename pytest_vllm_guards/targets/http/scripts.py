"""What a built-in target tells the kit about its server, for a finding's script."""

from __future__ import annotations

import dataclasses
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from ...support.redaction import API_KEY_VARIABLE


@dataclasses.dataclass(frozen=True, kw_only=True)
class Access:
    dialect: str
    conventions: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The other fields of `Conventions`."""
    key_variable: str = API_KEY_VARIABLE
    served: bool = True
    """The checks went through the server. If not, they went through vLLM's class `LLM`."""
    command: str = ""
    """That starts the server, if the kit knows how. The rest is only for such a server."""
    flags: Sequence[str] = ()
    """That the user gave. An environment variable is one too."""
    switches: Sequence[str] = ()
    """The flags that the kit added for the checks. The server can be started without them."""
    route_flags: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By `Request.route`, the flag that opens it."""


def run(words: Sequence[str], url: str) -> tuple[int, str]:
    """The words begin with an interpreter. The kit has judged the URL already."""
    command = [*words, url, "--allow-remote"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return done.returncode, done.stdout
