"""The shape of a simulated check: schedules on a stepped engine, held to the invariants."""

from __future__ import annotations

import dataclasses
import functools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from pytest_vllm_guards.checks.causes import Cause
from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.log import Fate, Log
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import Answer, Formula, Scenario, Send, expect, rule
from pytest_vllm_guards.checks.search import RandomSearch
from pytest_vllm_guards.checks.shrinking import shortest
from pytest_vllm_guards.contract import Capability, Unsupported
from pytest_vllm_guards.contract.oracle import right_answer
from pytest_vllm_guards.contract.stepping import Ask, Move, Phase, Schedule, Setup
from pytest_vllm_guards.simulation import invariants, schedules, smaller, validity
from pytest_vllm_guards.simulation.features import states_of

from .live import Procedure
from .subject import Subject

_T = TypeVar("_T")
EXAMPLES_EACH = 8
MOST_SCHEDULES = 400
"""That are tried to shrink one."""
MODES: list[dict[str, Any]] = [
    {"draft_length": length, "async_scheduling": asynchronous}
    for length in (0, 2)
    for asynchronous in (False, True)
]
LONG = "abcdefbadcfeacebdfafbecdfedcbaab"
FEATURES: dict[str, dict[str, Any]] = {
    "n": {"n": 2},
    "grammar": {"grammar": 5},
    "slow-grammar": {"grammar": 5, "compile_steps": 2},
    "stop": {"stop": "?"},
    "stop-token": {"stop_token": "?"},
    "logprobs": {"logprobs": True},
    "prompt-logprobs": {"prompt_logprobs": True},
    "priority": {"priority": 1},
    "stream": {"stream": True},
    "salt": {"salt": "x"},
    "embeddings": {"embeddings": True},
    "adapter": {"adapter": 1},
}


def _as_rule(invariant: Callable[[Schedule, Log], None]) -> Formula:
    @functools.wraps(invariant)
    def holds(answer: Answer) -> None:
        assert isinstance(answer.request, Schedule)
        invariant(answer.request, _log(answer))

    return rule(holds)()


RULES = {each.__name__: _as_rule(each) for each in invariants.INVARIANTS}


def if_stepped(table: Mapping[str, _T]) -> Callable[[Subject], Mapping[str, _T]]:
    return lambda engine: table if engine.can(Capability.STEPPING) else {}


def send(name: str, prompt: str, max_tokens: int = 4, **features: Any) -> Move:
    """A stop of "?" is the one that ends the request the latest."""
    ask = Ask(name, prompt, max_tokens, **features)
    tokens = right_answer(schedules.stripped(ask, ["stop", "stop_token"])).tokens
    for field, width in (("stop", 2), ("stop_token", 1)):
        if features.get(field) == "?":
            stops = (tokens[n : n + width] for n in range(len(tokens) - width))
            latest: Any = {field: max(stops, key=tokens.index)}
            ask = dataclasses.replace(ask, **latest)
    return Move("send", ask)


def wait(name: str, phase: Phase = "finished") -> Move:
    return Move("wait", name=name, phase=phase)


def steps(count: int) -> Move:
    return Move("step", count=count)


def in_each_mode(engine: Subject, moves: Iterable[Move], **setup: Any) -> list[Schedule]:
    """Sync and async, with and without drafts, as far as the engine has them."""
    moves = tuple(moves)
    found = list(dict.fromkeys(Schedule(moves, Setup(**{**mode, **setup})) for mode in MODES))
    if lacking := found[0].options.intersection(engine.described.unstepped):
        raise Unsupported(f"the stepped engine lacks: {', '.join(sorted(lacking))}")
    return [each for each in found if each.options.isdisjoint(engine.described.unstepped)]


def simulated(
    engine: Subject,
    played: Sequence[Schedule],
    *evidence: Formula,
    only: Sequence[str] = (),
    somewhere: str = "",
) -> Scenario:
    """`evidence` must hold of each schedule, and one at least must reach the state `somewhere`.

    `only` names the invariants to judge, if not all.
    """
    rules = [each for name, each in RULES.items() if name in (only or RULES)]
    cases = [Send(each, "valid", rules, [came_to_rest(), *evidence]) for each in played]
    if somewhere or evidence:  # A search asks this of all its schedules together.
        states = filter(None, [somewhere, *states_of(*(each.setup for each in played))])
        last = cases.pop()
        more = [*last.evidence, *(any_reached(each, *cases) for each in states)]
        cases.append(dataclasses.replace(last, evidence=more))
    # If even this goes wrong, the likeliest cause is a stand-in that does not fit the engine.
    trivial = Schedule((send("A", "a", 1),), Setup(core_only=played[0].setup.core_only))
    control = Send(trivial, "control", evidence=list(RULES.values()))
    return Simulated([engine.plain(), control, *cases], engine=engine, only=only)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Simulated(Scenario):
    """As a plan, it shrinks the schedule that fails."""

    engine: Subject
    only: Sequence[str]

    def run(self, attempt: Any) -> Any:
        return shrunk(self.engine, self.only, attempt(self), attempt)


def shrunk(
    engine: Subject,
    only: Sequence[str],
    found: Judgement,
    attempt: Attempt,
    known: Sequence[Judgement] = (),
) -> Judgement:
    """It is one of `known`, if it turns out to need just the features of that."""
    if found.status != "failed" or not isinstance(schedule := found.sent[0], Schedule):
        return found
    cause, latest, is_dear = Cause.of(found), found, found.fatal

    def fails(simpler: Schedule) -> bool:
        nonlocal latest, is_dear
        if is_dear:  # Another trial might cost a whole deadline.
            return False
        trial = attempt.glance(simulated(engine, [simpler], only=only))
        is_dear = trial.fatal
        if is_same := trial.status == "failed" and cause.is_like(Cause.of(trial)):
            latest = trial
        return is_same

    if schedule.setup.core_only:
        small = shortest(schedule, fails, [smaller.without_a_feature])
        if same := [each for each in known if Cause.of(each).explains(Cause.of(latest))]:
            return same[0]
        if _is_the_first(Cause.of(latest), schedule, attempt):
            small = shortest(small, fails, smaller.WAYS, MOST_SCHEDULES)
    else:
        small = shortest(schedule, fails, [schedules.simpler], MOST_SCHEDULES)
    again = attempt(simulated(engine, [small], only=only)) if small is not schedule else found
    if again.status != "failed":
        again, small = found, schedule
    return dataclasses.replace(again, reached=found.reached, replay=schedules.as_json(small))


def _is_the_first(cause: Cause, schedule: Schedule, attempt: Attempt) -> bool:
    """One fault may fail a hundred checks, and one small schedule is enough to tell it.

    Each guard keeps its own list, as it may run on a worker of its own.
    """
    told = attempt.notes.setdefault(f"shrunk {schedule.setup.transfers}", [])
    if any(each.explains(cause) for each in told):
        return False
    told.append(cause)
    return True


def search(engine: Subject, leaning: schedules.Leaning) -> Plan:
    def drawn(dice: random.Random) -> Iterator[Schedule]:
        without, backends = engine.described.unstepped, engine.described.grammar_backends
        while True:
            yield schedules.drawn(dice, leaning, without, backends)

    return search_among(engine, drawn, EXAMPLES_EACH)


def search_among(
    engine: Subject,
    drawn: Callable[[random.Random], Iterator[Schedule]],
    scale: int,
    state: str = "schedule",
) -> Plan:
    """It passes only if a schedule has reached the `state`, and those that its setups promise."""
    states = {state: None}

    def scenarios(dice: random.Random) -> Iterator[Scenario]:
        for each in drawn(dice):
            states.update(dict.fromkeys(states_of(each.setup)))
            yield simulated(engine, [each])

    def run(attempt: Attempt) -> Judgement:
        known: list[Judgement] = []

        def shrink(found: Judgement, attempt: Attempt) -> Judgement:
            small = shrunk(engine, (), found, attempt, known)
            if small.status == "failed" and all(each is not small for each in known):
                known.append(small)
            return small

        if attempt.replay is None:
            alone = dataclasses.replace(attempt, notes={})  # As on a worker of its own.
            found = RandomSearch(scenarios, shrink, scale).run(alone)
            missed = ", ".join(each for each in states if not found.reached.get(each))
            if found.status == "passed" and missed:
                return Judgement("unsupported", f"no schedule of the search reached: {missed}")
            return found
        schedule = validity.replayed(attempt.replay, engine.described)
        return simulated(engine, [schedule]).run(attempt)

    return Procedure(run)


@rule
def came_to_rest(answer: Answer) -> None:
    log = _log(answer)
    expect(not (log.impossible or log.stalled), "the schedule is played to its end", "it is not")


@rule
def left_in(answer: Answer, name: str, phase: str) -> None:
    found = _fate(answer, name).left_in
    expect(found == phase, f"{name} is aborted while {phase}", f"it was {found}")


@rule
def met(answer: Answer, name: str, other: str) -> None:
    expect(other in _fate(answer, name).beside, f"{name} and {other} share a step", "they do not")


@rule
def went_through(answer: Answer, name: str, state: str) -> None:
    expect(state in _fate(answer, name).states, f"{name} reaches: {state}", "it does not")


@rule
def any_reached(answer: Answer, state: str, *others: Answer) -> None:
    holds = any(_log(each).reached.get(state) for each in (answer, *others))
    expect(holds, f"a schedule reaches: {state}", "none does")


def _log(answer: Answer) -> Log:
    assert answer.log is not None
    return answer.log


def _fate(answer: Answer, name: str) -> Fate:
    return _log(answer).fates.get(name, Fate())
