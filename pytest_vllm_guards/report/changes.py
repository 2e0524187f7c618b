"""What became of each check between a base's report and its fork's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .model import CheckResult, is_worse
from .pairing import Side


class Change(NamedTuple):
    heading: str
    check: CheckResult
    """The fork's, or the base's if the fork has none."""
    was: str
    now: str


def changes(base: Side, fork: Side) -> Iterator[Change]:
    """Of the guards that both runs had."""
    left_out = base.report.guards.keys() ^ fork.report.guards.keys()
    for name, check in (base.checks | fork.checks).items():
        old, new = base.checks.get(name), fork.checks.get(name)
        was, now = _states(old, new)
        if was != now and check.guard not in left_out:
            lost = _is_lost(old, new, base, fork)
            yield Change("broke" if lost else _heading(old, new), check, was, now)


def _states(old: CheckResult | None, new: CheckResult | None) -> tuple[str, str]:
    """With what became of the request, where one run served it and the other refused it."""
    if (
        old
        and new
        and "failed" not in (old.status, new.status)
        and ((old.served and new.refused) or (old.refused and new.served))
    ):
        return f"{old.status} ({old.outcome})", f"{new.status} ({new.outcome})"
    return _state(old), _state(new)


def _state(check: CheckResult | None) -> str:
    if check is None:
        return "absent"
    return f"failed ({check.outcome})" if check.status == "failed" else check.status


def _is_lost(old: CheckResult | None, new: CheckResult | None, base: Side, fork: Side) -> bool:
    """Whether the engine no longer offers something that worked."""
    if old is None:
        return False
    if new is None:
        worked = old.status == "passed" or (old.status == "unsupported" and old.served)
        # Another kit has other checks, and a run whose engine did not start has none at all.
        same_kit = base.report.kit.catalogue == fork.report.kit.catalogue
        return worked and same_kit and bool(fork.report.checks)
    if old.served and new.refused:  # Refusing is one way to fix a wrong reply.
        return old.status != "failed" or new.status == "failed"
    if new.absent_program or new.misfit:
        return False
    return (old.status, new.status) == ("passed", "unsupported")


def _heading(old: CheckResult | None, new: CheckResult | None) -> str:
    was, now = (each.status if each else None for each in (old, new))
    if old and new and was == now == "failed":
        return "broke" if is_worse(new.outcome, old.outcome) else "changed"
    if now == "failed":
        return "broke" if was == "passed" else "newly checked"
    if was == now:
        return "changed"
    if now == "passed":
        return "fixed" if was == "failed" else "newly checked"
    return "no longer checked" if was in ("passed", "failed") else "changed"
