"""Finds the first traceback in what an engine printed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from pathlib import PurePath

from ..checks.scenario import Frame, Raised

_FRAME = re.compile(r'File "([^"\n]{1,500})", line (\d+),? in (\S+)')
_LOGGED = re.compile(r"\bERROR\b[^\n\[]{0,40}\[(\w{1,80}\.py):(\d{1,9})\] ([^\n]{0,300})")
_EXCEPTION = re.compile(r"([\w.<>]*)(?:: (.*))?")
_HEADING = "Traceback (most recent call last):\n"
_KEPT_LINES = 40
_KEPT_COLUMNS = 300


def raised(output: str) -> Raised | None:
    lines = _first_traceback(output)
    if not (frames := tuple(_frames(lines))):
        return None
    # Python writes the name and the text apart, and another process may write between the two.
    name, text = _EXCEPTION.findall(lines[-1])[0]
    return Raised(name, text[:_KEPT_COLUMNS], frames)


def logged(output: str) -> Raised | None:
    """The first error in the log, if that names its file and line."""
    found = _LOGGED.search(output)
    return found and Raised("", found[3], (Frame(found[1], int(found[2]), ""),))


def cause(output: str) -> str | None:
    """The exception and its innermost frame, in words."""
    if (error := raised(output)) is None:
        return None
    path, line, function, _ = error.frames[-1]
    where = f"{error.name} in {function} ({PurePath(path).name}, line {line})"
    return f"{where}: {error.text}" if error.text else where


def excerpt(output: str, lead: int = 0) -> str:
    """The first traceback, after `lead` of the lines before it; or else the last lines."""
    lines = _first_traceback(output)
    before = output.partition(_HEADING)[0].splitlines()[-lead:] if lines and lead else []
    # After a fatal signal, Python 3.14 prints a C stack that would crowd out the Python one.
    lines = lines or [it for it in output.strip().splitlines() if '  Binary file "' not in it]
    return "\n".join(line[:_KEPT_COLUMNS] for line in (*before, *lines[-_KEPT_LINES:]))


def _frames(lines: list[str]) -> Iterator[Frame]:
    for line, below in itertools.pairwise(lines):
        if found := _FRAME.search(line):
            source = below.strip() if below.startswith("    ") else ""
            yield Frame(found[1], int(found[2]), found[3], source)


def _first_traceback(output: str) -> list[str]:
    """Its lines, less the prefix that a logger puts before each. Empty after a fatal signal."""
    head, found, rest = output.partition(_HEADING)
    if not found or "Fatal Python error" in output:
        return []
    # One logger marks each line of a traceback, and another only the first.
    prefix = "" if rest.startswith('  File "') else head.rpartition("\n")[2]
    lines = [found.strip()]
    for line in rest.splitlines():
        if _shape(line[: len(prefix)]) != _shape(prefix):
            continue  # Another process wrote this line.
        lines.append(line[len(prefix) :])
        if lines[-1][:1].strip():
            return lines
    return []


def _shape(prefix: str) -> str:
    return re.sub(r"\d", "0", prefix)
