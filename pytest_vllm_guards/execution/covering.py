"""Sends a case beside packs of other fields, and cuts a pack that does harm down to the guilty."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from ..checks.scenario import Covering, Partner, Scenario
from ..isolation.engine import StartError
from .judgement import Judgement, together
from .shrinking import shortest

Attempt = Callable[[Scenario], Judgement]
Pack = list[Partner]


class Coverer:
    """Learns once which fields the engine takes together, so that few packs are refused."""

    def __init__(self) -> None:
        self._packs: dict[str, list[Pack]] = {}
        self._culprits: list[Pack] = []

    def cover(self, plan: Covering, attempt: Attempt) -> Judgement:
        """Harm that is met while the packs are learned fails the check at hand."""
        alone = attempt(plan)
        if alone.status not in ("passed", "unsupported") or not alone.answer:
            return alone
        if alone.answer.reply.cancelled:
            return Judgement("unsupported", "it is too slow to be sent beside each other field")
        learning = _Trials(lambda pack: attempt(plan.beside(pack, blank=True)), self._culprits)
        trials = _Trials(lambda pack: attempt(plan.beside(pack)), self._culprits)
        met: set[str] = set()
        try:
            if (key := repr(plan.groups)) not in self._packs:
                self._packs[key] = _learned(plan.groups, learning)
            packs = [[it for it in each if it.name not in plan.case] for each in self._packs[key]]
            for pack in _met(packs, plan.switches, _is_served(alone), trials):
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
        self._culprits += [pack] * (pack not in self._culprits)
        return pack

    def _judged(self, pack: Pack) -> Judgement:
        if (key := frozenset(pack)) not in self.seen:
            self.seen[key] = self._attempt(pack)
        return self.seen[key]


def _learned(groups: Sequence[Sequence[Partner]], trials: _Trials) -> list[Pack]:
    packs: list[Pack] = []
    for group in groups:
        usable: dict[str, Partner] = {}
        for partner in group:
            if partner.name not in usable and trials.serves([partner]):
                usable[partner.name] = partner
        for pack in _served([*usable.values()], trials.serves):
            packs += [pack] * (not any({*pack} <= {*each} for each in packs))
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
