"""Sends a case with other features switched on, and names the fewest with which it fails."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from pytest_vllm_guards.checks.judgement import Judgement, together
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.checks.shrinking import shortest

Features = list[str]


def in_pairs(features: Sequence[str]) -> list[Features]:
    """Five sets of up to ten features. With the empty set, each two meet in all four ways."""
    places = list(zip(features, itertools.combinations(range(5), 3), strict=False))
    return [[feature for feature, rows in places if row in rows] for row in range(5)]


@dataclasses.dataclass(frozen=True)
class Crossing:
    scenario: Callable[[Features], Scenario]
    """With features, its case must be a control, so that to refuse them is no failure."""
    sets: Sequence[Features]
    where: str
    """Crossings with the same have the same control. If that is refused, none is sent again."""

    def run(self, attempt: Attempt) -> Judgement:
        key = f"refusal of {self.where}"
        alone: Judgement = attempt.notes.get(key) or attempt(self.scenario([]))
        if alone.lacking and not any(each.is_served for each in alone.answers.values()):
            attempt.notes[key] = alone.slim()
        if alone.status != "passed":
            return alone
        avoided: list[Features] = []
        failures, crossed = [], 0
        for features in self.sets:
            while features := _without(features, avoided):
                status = attempt.glance(self.scenario(features)).status
                if status == "passed":
                    crossed += 1
                    break
                avoided.append(self._fewest(attempt, features, status))
                found = attempt(self.scenario(avoided[-1]))
                if found.status not in ("passed", "unsupported"):
                    failures.append(found)
        if failures:
            return together(failures)
        return dataclasses.replace(alone, reached={"crossings": crossed} if crossed else {})

    def _fewest(self, attempt: Attempt, features: Features, status: str) -> Features:
        return shortest(features, lambda it: attempt.glance(self.scenario(it)).status == status)


def _without(features: Features, avoided: Sequence[Features]) -> Features:
    for some in avoided:
        if {*some} <= {*features}:
            features = [each for each in features if each != some[-1]]
    return features
