"""The settings under which a run can miss what its profile is there to find.

A report is judged by its stored command, which names every setting that is not at its default,
from whichever source it came. So the reports of every release are judged alike.
"""

from __future__ import annotations

import shlex

from .model import Report

SETTLE_SECONDS = 3.5
EXAMPLES = 20
TIMEOUT_SECONDS = 30.0
MEMORY_MEGABYTES = 4096
_COSTLY_SECONDS = 10.0  # How long a costly request is left to do harm. `core` sends none.


def weakness(name: str, value: str, profile: str) -> str:
    """What a run can miss with this setting. Empty if it is as strict as the default, or more."""
    if name == "replay":
        return "one example stands in for a search"
    if name == "option" and value == "truncates=true" and profile != "core":
        return "a prompt that is cut without a word is excused"
    if name == "settle" and float(value) < SETTLE_SECONDS:
        return f"late harm is watched for less than {SETTLE_SECONDS:g} s"
    if name == "examples" and float(value) < EXAMPLES:
        return f"searches try fewer than {EXAMPLES} examples"
    if name == "memory" and float(value) > MEMORY_MEGABYTES:
        return f"memory may grow by more than {MEMORY_MEGABYTES} MiB"
    if name == "timeout" and float(value) > TIMEOUT_SECONDS:
        return f"a hang of {TIMEOUT_SECONDS:g} s passes"
    if name == "timeout" and float(value) < _COSTLY_SECONDS and profile != "core":
        return f"a costly request is given up in less than {_COSTLY_SECONDS:g} s"
    return ""


def weaknesses(report: Report, profile: str) -> list[str]:
    """Each setting for which the run does not prove the profile, with the reason."""
    found = []
    try:
        for word in shlex.split(report.run.command):
            name, _, value = word.removeprefix("--vllm-guards-").partition("=")
            if reason := weakness(name, value, profile):
                setting = {"replay": name, "option": value}.get(name, f"{name}={value}")
                found.append(f"{setting} ({reason})")
    except ValueError:
        return ["a command that cannot be read"]
    return found
