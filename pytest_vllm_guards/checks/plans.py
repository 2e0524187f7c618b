"""A plan decides which scenarios a check plays. A scenario by itself is the simplest one."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ..contract import Capability, Config, Description, Expectation, Oracle, Request
from .judgement import Judgement
from .scenario import Formula, Scenario


@dataclass(frozen=True)
class Attempt:
    """How a plan gets a scenario played. A failure comes back confirmed on a fresh engine."""

    play: Callable[[Scenario, bool], Judgement]
    confirms: bool = True
    seed: int = 0
    examples: int = 1
    replay: Any = None
    """With `seed` and `examples`, the user's settings for a search."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What plans have learnt about the engine, for the rest of the run."""

    def __call__(self, scenario: Scenario) -> Judgement:
        return self.play(scenario, self.confirms)

    def glance(self, scenario: Scenario) -> Judgement:
        """A wrong reply comes back as it was seen, and blames nobody. Harm is still confirmed."""
        return self.play(scenario, False)


class Plan(Protocol):
    def run(self, attempt: Attempt) -> Judgement: ...


class FirstOf:
    """Plays its plans in turn, until one shows something or the engine refuses a control."""

    def __init__(self, *plans: Plan) -> None:
        self.plans = plans

    def run(self, attempt: Attempt) -> Judgement:
        for plan in self.plans:
            found = plan.run(attempt)
            if found.status != "unsupported" or found.lacking:
                break
        return found


@dataclass(frozen=True)
class Rewritten:
    """A plan, with each of its scenarios replaced before it is played."""

    plan: Plan
    rewrite: Callable[[Scenario], Plan]

    def run(self, attempt: Attempt) -> Judgement:
        def play(scenario: Scenario, confirms: bool) -> Judgement:
            return self.rewrite(scenario).run(replace(attempt, confirms=confirms))

        return self.plan.run(replace(attempt, play=play))


@dataclass(frozen=True)
class Watch:
    """A rule that needs only the reply, for the ordinary replies that all other checks get.

    Its check is played last. That runs its own plan only if the rule has judged no reply.
    """

    rule: Formula
    """It raises `Unsupported` for a reply of which it can say nothing."""
    wants: Callable[[Request], bool]
    replay: Callable[[Description, Request], Scenario]
    """For a request whose reply broke the rule. It is played in that request's own `Config`."""


@dataclass(frozen=True)
class Check:
    id: str
    plan: Callable[[Description], Plan]
    """It gets the description of the engine as `config` has started it."""
    config: Config = field(default_factory=Config)
    needs: Collection[Capability] = ()
    expectation: Expectation | None = None
    search: bool = False
    """A search can fail a guard, but only fixed cases can prove one."""
    reports: tuple[str, ...] = ()
    """The addresses of public reports of the fault."""
    oracle: Oracle | None = None
    watch: Watch | None = None

    @property
    def requirement(self) -> str:
        return self.id.partition(".")[0]
