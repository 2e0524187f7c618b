"""Checks of the further settings that a target lists, each of which must change no reply."""

from __future__ import annotations

from collections.abc import Callable

from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract.stepping import Move, Schedule, Setup
from pytest_vllm_guards.simulation import setups

from .layouts import Fields, Layout, cases
from .stepped import LONG, send, simulated, steps, wait
from .subject import Subject


def each_switch(**fields: object) -> Callable[[Subject], dict[str, Layout]]:
    def table(engine: Subject) -> dict[str, Layout]:
        listed = engine.described.stepping_switches.items()
        rows: dict[str, Fields] = {
            label: {"switch": label} for label, it in listed if not fields.keys() & set(it.not_with)
        }
        return cases(rows, **fields)

    return table


def a_switch_changes_no_reply(engine: Subject, case: Layout) -> Scenario:
    """Requests queue for a full cache, are preempted, and find what earlier ones have left."""
    one, other = ("RRRRR", "SSSSS") if "encoder_cache" in case.fields else ("aaaaa", "bbbbb")
    prompts = [f"ab{one}{LONG[:10]}", f"f{other}{LONG[:6]}{one}", f"ab{one}{LONG[:6]}{other}"]
    first = [send(name, each, 14) for name, each in zip("ABC", prompts, strict=True)]
    again = [send(name, each + "f") for name, each in zip("DEF", prompts[::-1], strict=True)]
    plays = [
        [*first, steps(3), *again, steps(2), Move("abort", name="B")],
        [first[0], wait("A"), steps(8), Move("reset"), *first[1:], *again],
    ]
    usual: Fields = {"core_only": True, "async_scheduling": True, "step_tokens": 12, "seats": 3}
    setup = setups.sized(Setup(**usual, overcommit=True, **case.fields), 5)
    return simulated(engine, [Schedule(tuple(it), setup) for it in plays], somewhere="mixed step")
