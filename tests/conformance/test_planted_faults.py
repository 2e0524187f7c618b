"""Each fault planted in the reference engine is caught, and by the symptom that it plants."""

import contextlib
import functools
import importlib

import pytest
from faults import FAULTS, planted
from harness import results, without_confirming
from in_process import judgements

from pytest_vllm_guards.checks.causes import Cause
from pytest_vllm_guards.contract.requirements import EXACT, REQUIREMENTS

for each in ("api", *EXACT):
    importlib.import_module(f"{each}_faults")

OPTIMIZED = "checks_with_assert"  # It shows only under `python -O`, which takes a process.


def judged(name, prefix):
    return (each for _, each in judgements(functools.partial(planted, name), prefix))


def symptom_seen(name):
    """How the request ended, and the exception or else the rule that it broke."""
    caught_by = FAULTS[name][0]
    is_long = caught_by == "VOC-1" or caught_by.endswith(("search", "CAC-4.stepped"))
    with without_confirming() if is_long else contextlib.nullcontext():
        failure = next((it for it in judged(name, caught_by) if it.status == "failed"), None)
    assert failure, "no check failed"
    assert failure.confirmed or is_long
    cause = Cause.of(failure)
    detail = (failure.answer.raised.name if cause.place else cause.rule).rpartition(".")[2]
    return f"{cause.ending}: {detail}" if detail else cause.ending


@pytest.mark.parametrize("name", [each for each in FAULTS if each != OPTIMIZED])
def test_the_fault_is_caught(name):
    assert symptom_seen(name) == FAULTS[name][1]


def test_an_assert_for_a_check_is_caught_under_optimization():
    caught_by, symptom, *_ = FAULTS[OPTIMIZED]
    found = next(results("faults:planted", caught_by, options={"name": OPTIMIZED}))
    assert (found.status, found.outcome) == ("failed", symptom)


def test_a_fault_that_merely_raises_has_another_symptom(monkeypatch):
    def mistyped(*arguments):
        raise NameError("sond")

    name = "an_abort_expects_its_request"
    monkeypatch.setitem(FAULTS, name, (*FAULTS[name][:-1], mistyped))
    assert symptom_seen(name) == "crashed: NameError" != FAULTS[name][1]


def test_every_requirement_catches_a_fault():
    assert {caught_by.partition(".")[0] for caught_by, *_ in FAULTS.values()} == set(REQUIREMENTS)


@pytest.mark.parametrize(
    ("name", "innocent"),
    [
        (OPTIMIZED, "OFF-2"),
        ("checks_only_with_routing", "OFF-2"),
        ("clamps", "OFF-1"),
        ("filters_the_padding_out", "PAD-1"),
        ("strips_only_when_sync", "PAD-1.strict.sync"),
    ],
)
def test_a_fault_fails_no_requirement_that_it_meets(name, innocent):
    assert {each.status for each in judged(name, innocent)} == {"passed"}


def test_a_check_that_reached_nothing_does_not_pass():
    assert {each.status for each in judged("drops_every_draft", "PAD-1")} == {"unsupported"}


def test_a_search_shrinks_what_it_finds():
    (result,) = results("faults:planted", "OFF-2.search", options={"name": "clamps"})
    assert result.sent == (
        "prompt=[1]  max_tokens=1  temperature=0.0  routed_experts_prompt_start=2"
    )
