"""One rule for what is a fault and when two are the same, whichever tool sent the request."""

from __future__ import annotations

import re

from pytest_vllm_guards.contract import InternalError

STAND_IN = "the kit's stand-in"
_FRAME = re.compile(r'File "([^"\n]+)", line \d+,? in (\S+)')
_ENGINE = re.compile(r".*/((?:vllm|llama_cpp)/.+)")
_INTERNAL = f"{InternalError.__name__}: "
_KIT = "/pytest_vllm_guards/"
_RAISED = re.compile(r"(?:^|[\])|] )([A-Za-z_][\w.]*)(?::|$)")


def is_fault(outcome: str, message: str) -> bool:
    """A crash, a hang or a 5xx. A stream that breaks off is a 5xx that came too late to be sent."""
    failed = _INTERNAL in message and f"{_INTERNAL}HTTP 4" not in message
    return outcome in ("crashed", "hung") or (outcome == "errored" and failed)


def name_of(outcome: str, message: str, output: str) -> str:
    """The exception or signal, and the innermost function of the engine's own package."""
    if fatal := re.search(r"Fatal Python error: (.+)", output):
        return _placed(fatal[1], _FRAME.findall(output.partition("Current thread")[2]))
    frames: list[tuple[str, str]] = []
    # The first traceback is the cause, unless it never passes through the engine.
    for line in output.partition("Traceback (most recent call last):")[2].splitlines():
        if frame := _FRAME.search(line):
            frames.insert(0, (frame[1], frame[2]))
        elif (raised := _RAISED.search(line)) and any(_ENGINE.match(path) for path, _ in frames):
            return _placed(raised[1].rpartition(".")[2], frames)
    words = re.sub(r"(?<!HTTP )\b\d+|'.*'", "_", message.rpartition(_INTERNAL)[2])
    return f"{outcome}, with no traceback: {words[:60]}"


def _placed(what: str, innermost_first: list[tuple[str, str]]) -> str:
    for path, function in innermost_first:
        if _KIT in path:
            return f"{what} in {function} ({STAND_IN})"
        if inside := _ENGINE.match(path):
            return f"{what} in {function} ({inside[1]})"
    return what
