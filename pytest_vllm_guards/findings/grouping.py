"""Groups failed checks into findings: one for each fault of the engine, worst first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..checks.causes import PLAIN, Place, id_of
from ..contract.requirements import INCIDENTS, REQUIREMENTS
from ..report.model import SEVERITIES, CheckResult, Finding
from ..support.text import shortened
from .clues import Clue

_Key = tuple[str, ...]
_EFFECTS = {
    "crashed": "kills the engine",
    "hung": "hangs the engine",
    "errored": "gets an internal error",
    "rejected": "is refused",
    "accepted": "is accepted",
}
_AT_RANDOM = "at-random"
_DEFENCE = "Defence in depth: only the kit's own calls were seen to get here."
_CPU_PATH = "The engine runs this code only on a CPU, so try the script on your device."


class Failure(NamedTuple):
    check: CheckResult
    clue: Clue


def findings(failures: Sequence[Failure]) -> list[tuple[Finding, list[Failure]]]:
    """Each with its failures, the worst and then the simplest first."""
    apart: dict[_Key, list[Failure]] = defaultdict(list)
    for failure in sorted(failures, key=_simplicity):
        apart[_key(failure)].append(failure)
    groups: dict[_Key, list[Failure]] = defaultdict(list)
    for key, failure in sorted(_joined(apart), key=lambda each: _simplicity(each[1])):
        groups[key].append(failure)
    found = [(_finding(key, group), group) for key, group in groups.items()]
    return sorted(found, key=lambda each: _rank(each[0]))


def _rank(finding: Finding) -> tuple[object, ...]:
    rank = SEVERITIES.index(finding.severity)
    return rank, finding.defence_in_depth, -len(finding.checks), finding.id


def _simplicity(failure: Failure) -> tuple[object, ...]:
    check, clue = failure
    plainness = (check.search, "in a batch" in check.sent, clue.steered, len(clue.fields))
    sizes = len(check.sent), len(check.id)
    return SEVERITIES.index(clue.severity), not check.confirmed, *plainness, *sizes


def _key(failure: Failure) -> _Key:
    check, clue = failure
    if clue.place:
        return clue.place.cause
    if check.requirement == "RUN-3":  # Which request was at hand is chance.
        return _AT_RANDOM, *clue.symptom
    return "+".join(clue.kinds), *clue.symptom


def _joined(groups: dict[_Key, list[Failure]]) -> Iterator[tuple[_Key, Failure]]:
    """With no traceback, a failure joins one that shows the same harm more plainly, if any does."""
    traced = {
        (each.clue.symptom, each.clue.what): key
        for key, group in reversed(groups.items())
        for each in group
        if each.clue.place
    }
    bare = {k: v[0].clue for k, v in groups.items() if not v[0].clue.place and k[0] != _AT_RANDOM}
    for key, group in groups.items():
        if key not in bare:
            yield from ((key, each) for each in group)
            continue
        clue = bare[key]
        # A rule that a plain request breaks is broken with any field.
        kinds = {*clue.kinds, *[PLAIN] * bool(clue.rule)}
        alike = [k for k, v in bare.items() if v.symptom == clue.symptom and {*v.kinds} <= kinds]
        fewest = min(alike, key=lambda each: (len({*bare[each].kinds} - {PLAIN}), each))
        yield from ((traced.get((clue.symptom, each.clue.what), fewest), each) for each in group)


def _finding(key: _Key, group: list[Failure]) -> Finding:
    check, clue = group[0]
    known = REQUIREMENTS | INCIDENTS
    defence = all(known[each.check.requirement].defence_in_depth for each in group)
    cpu_path = all(each.clue.cpu_path for each in group)
    advice = f"{_CPU_PATH * cpu_path} {_DEFENCE if defence else _advice(group)}".strip()
    place = next((each.clue.place for each in group if each.clue.place), None)
    # A requirement's own advice is about the case, which a failed control never let run.
    apt = not (clue.late or _is_a_control_that_raised(clue))
    return Finding(
        id=id_of(key),
        severity=clue.severity,
        confirmed=bool(check.confirmed),
        summary="on the CPU path only: " * cpu_path + _summary(check, clue, defence),
        checks=list(dict.fromkeys(each.check.id for each in group)),
        sent=check.sent,
        where=_where(place) if place else "",
        fix=f"{advice} {known[check.requirement].fix * apt}".strip(),
        defence_in_depth=defence,
        cause=list(key),
        example=check if clue.number else None,
    )


def _where(place: Place) -> str:
    line = f"{place.file}:{place.line}"
    return f"{place.exception} in {place.function}, {line}" if place.function else line


def _summary(check: CheckResult, clue: Clue, defence: bool) -> str:
    effect = _EFFECTS[str(check.outcome)]
    if check.requirement == "RUN-3":
        return f"unconfirmed: something {effect}, and was not seen to repeat"
    if clue.severity == "corruption" and not (clue.rule and clue.steered):
        effect = "spoils the replies to other requests"
        if clue.rule and clue.role == "valid" and not clue.late:
            effect = "gets another reply than it gets alone"
    elif clue.rule and not clue.late:
        effect = f"gets: {shortened(check.got.partition(f'{check.outcome}: ')[2], 70)}"
    if clue.late and check.history[1:] and clue.severity != "corruption":
        return f"a run of {len(check.history)} requests, the last with {clue.what}, {effect}"
    return f"{'defence in depth: ' * defence}{clue.what} {effect}{' later' * clue.late}"


def _is_a_control_that_raised(clue: Clue) -> bool:
    return clue.role == "control" and clue.place is not None


def _advice(group: list[Failure]) -> str:
    """What the requirement's own advice cannot say: which field, and where."""
    check, clue = group[0]
    fields = sorted({name for each in group for name in each.clue.fields})
    if clue.late:
        return f"Look for what {clue.what} leaves behind: a slot, a task or shared state."
    if _is_a_control_that_raised(clue):
        return f"Serve {clue.what}: it is legal, and the checks need it before their own cases."
    if clue.steered or not fields or check.requirement in INCIDENTS:
        return ""
    if clue.severity in ("wrong_reply", "corruption") or clue.role not in ("invalid", "either"):
        unserved = clue.role in ("valid", "control") and check.outcome != "accepted"
        return f"Serve {clue.what}: it is legal." * unserved
    more = [each for each in fields if each not in clue.fields]
    others = f", and its like in {', '.join(more[:3])}{', ...' * bool(more[3:])}," if more else ""
    place = clue.place and clue.place.function
    before = f"before it reaches {place}" if place else "in the front end"
    answer = " Answer a request even if that raises." * (clue.severity == "hang" and bool(place))
    verb = "Refuse" if clue.role == "invalid" else "Refuse or mend"
    return f"{verb} {clue.what}{others} {before}.{answer}"
