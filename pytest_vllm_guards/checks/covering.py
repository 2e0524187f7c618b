"""Sends a case beside packs of other fields, and cuts a pack that does harm down to the guilty."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..contract import Request
from ..errors import StartError
from .judgement import Judgement, together
from .plans import Attempt
from .scenario import Scenario
from .shrinking import shortest


@dataclasses.dataclass(frozen=True, eq=False)
class Partner:
    """A field, switched on. The name "stream" stands for `Request.stream`."""

    name: str
    value: Any
    given: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The other fields without which it does nothing."""


Pack = list[Partner]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Covering:
    """A case alone, and then beside each of many other fields, packed several to a request."""

    alone: Scenario
    case: Mapping[str, Any]
    """What is suspect in the last request. No partner replaces that."""
    blank: Scenario
    """The same with no case, to learn which partners the engine takes together."""
    groups: Sequence[Sequence[Partner]]
    """Those that may share a request. Of several with one name, the first that is served counts."""
    switches: Sequence[Partner] = ()
    """Each may make a case legal that is refused alone."""

    def run(self, attempt: Attempt) -> Judgement:
        """The packs are learnt once in a run. Harm that is met then fails the check at hand."""
        alone = attempt(self.alone)
        if alone.status not in ("passed", "unsupported") or not alone.answer:
            return alone
        if alone.answer.reply.cancelled:
            return Judgement("unsupported", "it is too slow to be sent beside each other field")
        notes, key = attempt.notes, f"packs of {self.groups!r}"
        culprits = notes.setdefault("harmful packs", [])
        learning = _Trials(lambda pack: attempt(_beside(self.blank, {}, pack)), culprits)
        trials = _Trials(lambda pack: attempt(_beside(self.alone, self.case, pack)), culprits)
        met: set[str] = set()
        try:
            if key not in notes:
                notes[key] = _learned(self.groups, learning)
            packs = [[it for it in each if it.name not in self.case] for each in notes[key]]
            for pack in _met(packs, self.switches, _is_served(alone), trials):
                met.update(each.name for each in pack)
        except StartError:  # What was found stands, even if the engine is gone for good.
            if not (trials.failures or learning.failures):
                raise
        if failures := trials.failures + learning.failures:
            return together(failures)
        if alone.status == "passed" and _is_served(alone) and not met:
            return Judgement("unsupported", "the engine serves it beside no other field")
        if alone.lacking and met:  # The engine has the field, but only beside another.
            alone = next(filter(_is_served, trials.seen.values()))
        return dataclasses.replace(alone, reached={"pairs": len(met)} if met else {})


def _beside(scenario: Scenario, case: Mapping[str, Any], partners: Pack) -> Scenario:
    *controls, last = scenario.sends
    assert isinstance(last.call, Request)
    params = dict(last.call.params)
    for partner in partners:
        params |= partner.given
    values = {each.name: each.value for each in partners}
    params |= {**values, **{k: v for k, v in last.call.params.items() if k in case}}
    stream = params.pop("stream", False) or case.get("stream", False)
    request = dataclasses.replace(last.call, params=params, stream=stream)
    last = dataclasses.replace(last, call=request, about=dict(sorted({**values, **case}.items())))
    return Scenario([*controls, last], scenario.caveat)


class _Trials:
    def __init__(self, attempt: Callable[[Pack], Judgement], culprits: list[Pack]) -> None:
        self._attempt, self._culprits = attempt, culprits
        self.seen: dict[frozenset[Partner], Judgement] = {}
        self._guilty: list[Pack] = []
        self.failures: list[Judgement] = []

    def serves(self, pack: Pack) -> bool:
        if any({*each} <= {*pack} for each in self._guilty):
            return False
        found = self._judged(pack)
        if found.status not in ("passed", "unsupported"):
            self.failures.append(found)
            self._guilty.append(guilty := self._cut(pack) if found.status == "failed" else pack)
            self.failures[-1] = self._judged(guilty)
        return _is_served(found)

    def _cut(self, pack: Pack) -> Pack:
        """Each trial that fails may cost a restart, so those that were guilty before go first."""

        def fails(some: Pack) -> bool:
            return self._judged(some).status == "failed"

        with contextlib.suppress(StartError):
            known = (each for each in self._culprits if {*each} <= {*pack} and fails(each))
            pack = shortest(next(known, pack), fails)
        if pack not in self._culprits:
            self._culprits.append(pack)
        return pack

    def _judged(self, pack: Pack) -> Judgement:
        if (key := frozenset(pack)) not in self.seen:
            self.seen[key] = self._attempt(pack).slim()
        return self.seen[key]


def _learned(groups: Sequence[Sequence[Partner]], trials: _Trials) -> list[Pack]:
    packs: list[Pack] = []
    for group in groups:
        usable: dict[str, Partner] = {}
        for partner in group:
            if partner.name not in usable and trials.serves([partner]):
                usable[partner.name] = partner
        for pack in _served([*usable.values()], trials.serves):
            if not any({*pack} <= {*each} for each in packs):
                packs.append(pack)
    return packs


def _met(
    packs: list[Pack], switches: Sequence[Partner], legal: bool, trials: _Trials
) -> Iterator[Pack]:
    """The packs that are served with the case, up to the first harm."""

    def serves(pack: Pack) -> bool:
        return not trials.failures and trials.serves(pack)

    keys = [[]] if legal else filter(serves, filter(None, [*([it] for it in switches), *packs]))
    if (key := next(iter(keys), None)) is None:
        return
    for pack in packs:
        rest = [each for each in pack if each.name not in {it.name for it in key}]
        yield from _served(rest, lambda some: serves([*key, *some]))
    yield key


def _served(partners: Pack, serves: Callable[[Pack], bool]) -> Iterator[Pack]:
    """Few packs that are served. They hold each of the partners that is served by itself."""

    def grown(pack: Pack, more: Pack) -> Pack:
        if serves(pack + more):
            return pack + more
        half = len(more) // 2
        return grown(grown(pack, more[:half]), more[half:]) if half else pack

    while partners and (pack := grown([], partners)):
        yield pack
        partners = [each for each in partners if each not in pack]


def _is_served(found: Judgement) -> bool:
    """A caveat leaves a check `unsupported`, although its request was served."""
    sound = found.status in ("passed", "unsupported")
    return sound and found.answer is not None and found.answer.outcome == "accepted"
