"""How a schedule about the cache failed, in words that no seed or incidental setting changes."""

from __future__ import annotations

import re

from .log import Log

_ENDLESS = 12
"""Of preemptions in a stalled schedule. One that merely waits has had a few at most."""
_PARTICULARS = re.compile(r"\b([A-Z]|\d+)\b")


def sign_of(rule: str, log: Log | None) -> str:
    """The end of a sentence about a request. Empty if the broken rule says all that is known."""
    invariant = rule.rpartition(".")[2]
    if log is None:
        return ""
    if invariant == "equals_the_oracle" and log.misread:
        after = log.misread.after
        return f"gets wrong state from {after}" if after else "reads back wrong state"
    if invariant == "gives_possible_work":
        return f"gets impossible work ({_PARTICULARS.sub('X', log.impossible)})"
    if invariant == "makes_progress" and not log.stalled_in:
        return "leaves the engine busy for ever"
    if invariant == "makes_progress" and log.stalled_in == "loading":
        return "waits for ever for its load"
    if invariant == "makes_progress" and log.reached.get("preemption", 0) >= _ENDLESS:
        return "is preempted again and again"
    return ""
