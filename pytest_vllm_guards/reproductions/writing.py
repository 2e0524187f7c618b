"""Gives a finding's script its heading, and writes it."""

from __future__ import annotations

import shlex
from pathlib import Path

from ..report.model import Finding
from ..support.text import one_line
from . import folder as folders
from .proof import Proof
from .sources import source_for_the_kit

_ARGUMENTS = {
    "url": "http://127.0.0.1:8000",
    "engine": """MODEL ['{"further": "arguments of LLM"}']""",
    "kit": "[further words for pytest]",
}


def write_script(
    path: Path, finding: Finding, proof: Proof, *, engine: str, folder: Path, pythonpath: str
) -> bool:
    """False if a file of the user's is in the way. `folder` is where the run's commands work."""
    where = f", as {finding.where}" if finding.where else ""
    lines = [f"{finding.severity}: {finding.summary}", f"Seen on {engine}{where}.", *proof.notes]
    commands = [proof.serve] if proof.serve and proof.needs == "url" else []
    commands.append(f"python {path.name} {_ARGUMENTS[proof.needs]}")
    heading = [
        *(f"# {_comment(each)}" for each in lines),
        "#",
        *(f"#     {_comment(each)}" for each in commands),
        "#",
        "# Its exit code is 1 while the fault is there, 0 once it is gone, 2 if it cannot tell.",
    ]
    source = proof.source or source_for_the_kit(shlex.split(finding.repeat)[1:], folder, pythonpath)
    return folders.write(path, "\n".join([*heading, source]))


def _comment(text: str) -> str:
    """On one line, and with nothing that Python would take for the file's encoding."""
    plain = one_line(text).encode("ascii", "backslashreplace").decode()
    return plain.replace("coding:", "coding :").replace("coding=", "coding =")
