"""What the engine printed, as its maintainers know it: with no path or noise of this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import PurePath

from ..checks.log import Log
from ..checks.scenario import Answer, Raised

_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python3[^/]*)/")
_ABSOLUTE = re.compile(r"(?<![\w:/.])(/[\w.@+-]+)(?:/[\w.@+-]+)+")
_ACCESS_LOG = re.compile(r'"[A-Z]+ /\S* HTTP/[\d.]+"|\brequest: [A-Z]+ /')
# A process's name, a level and a time, in the orders of vLLM, SGLang, uvicorn and llama.cpp.
_LOG_PREFIX = re.compile(
    r"^(?:(?:\(\w+ pid=\d+\)|\[[\d :.,-]{8,}[^\]]*\]|[\d.]{11,} [DIWE]"
    r"|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):?(?: [\d-]+ [\d:]+)?) +)+"
)
_LAST_LINES = 20


def from_the_root(path: str) -> str:
    """From the top of its package, as `vllm/v1/engine/core.py`. Outside one, the file's name."""
    if installed := _INSTALLED.match(path):
        return path[installed.end() :]
    file = PurePath(path)
    packages = [each for each in file.parents[:-1] if os.path.isfile(each / "__init__.py")]
    return str(file.relative_to(packages[-1].parent)) if packages else file.name


def without_local_paths(text: str) -> str:
    """A route, such as /v1/completions, is in no folder of this machine, and so stays."""
    return _ABSOLUTE.sub(lambda it: from_the_root(it[0]) if os.path.isdir(it[1]) else it[0], text)


def printed(answer: Answer) -> list[str]:
    """The traceback, or else the last lines of the log. A schedule's steps come first."""
    story = _story(answer.log) if answer.log else []
    if not answer.harmful:
        return story
    if answer.raised and answer.raised.name:
        return [*story, *_traceback(answer.raised)]
    lines = (_LOG_PREFIX.sub("", each) for each in answer.output.splitlines())
    kept = [without_local_paths(each) for each in lines if not _ACCESS_LOG.search(each)]
    return story + kept[-_LAST_LINES:]


def _story(log: Log) -> list[str]:
    """It may have been cut off before what matters most."""
    lines = list(log.story)
    if log.misread and not any(log.misread.words in each for each in lines):
        lines.append(f"the first wrong read: {log.misread.words}")
    if log.stalled_in:
        lines.append(f"no request gets any further; the oldest that is left is {log.stalled_in}")
    return lines


def _traceback(raised: Raised) -> Iterator[str]:
    yield "Traceback (most recent call last):"
    for frame in raised.frames[-_LAST_LINES:]:
        yield f'  File "{from_the_root(frame.path)}", line {frame.line}, in {frame.function}'
        if frame.source:
            yield f"    {frame.source}"
    yield without_local_paths(f"{raised.name}: {raised.text}".removesuffix(": "))
