"""Shrinking a schedule about the cache leaves only what its fault needs, in a setup that exists."""

import random

import pytest
from in_process import run_of
from pytest_vllm_guards.conformance.cases.layouts import Aim, search
from pytest_vllm_guards.conformance.cases.subject import Subject

from pytest_vllm_guards.checks.calls import features_of
from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.shrinking import shortest
from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.contract.stepping import Schedule
from pytest_vllm_guards.simulation import aimed, setups, smaller, validity
from pytest_vllm_guards.targets.reference import ReferenceTarget

ALL = setups.STATE | setups.CHECKPOINTS | setups.PARTIAL_HITS | setups.IMAGES | setups.OFFLOADING


def drawn(seed, choices):
    dice = random.Random(seed)
    setup = setups.sized(setups.drawn(dice, choices), 1)
    return Schedule(aimed.moves(dice, setup, ["full-reset"]), setup)


@pytest.mark.parametrize("seed", range(5))
def test_a_setting_that_only_takes_up_blocks_does_not_survive(seed):
    def fails(schedule):
        setup = schedule.setup
        assert not validity.fault_of(schedule)
        assert setup == setups.realistic(setup)
        assert setup.cache_tokens >= setups.sized(setup).cache_tokens
        is_tight = setup.cache_tokens <= setups.sized(setup, 1).cache_tokens
        return setup.state and setup.match_unit and is_tight

    small = shortest(drawn(seed, ALL | setups.DRAFTER | setups.PIPELINE), fails, smaller.WAYS, 400)
    assert small.options == {"core_only", "cache_tokens", "state", "match_unit", "max_tokens"}
    assert [len(each.ask.prompt) for each in small.moves] == [1]


def test_a_pipeline_gives_way_to_as_many_steps_in_flight():
    def fails(schedule):
        setup = schedule.setup
        return setup.stages - 1 + (setup.async_depth if setup.async_scheduling else 1) >= 3

    deep = drawn(0, {"stages": [3]})
    assert not features_of(shortest(deep, fails, [smaller.without_a_feature]))


class Stalling(ReferenceTarget):
    """With Mamba layers it has one fault under async scheduling, and another with a window."""

    def stepper(self, schedule):
        stepper, setup = super().stepper(schedule), schedule.setup
        if setup.state and (setup.async_scheduling or setup.window):
            stepper.step = list
        return stepper


def test_a_search_goes_on_to_a_fault_that_needs_one_feature_more():
    choices = {"state": [True], "window": (0, 5), "encoder_cache": (0, 8)}
    check = Check("LAY-8.mine", lambda it: search(Subject(it), Aim(choices, "cache hit")))
    ledger = run_of(Stalling).ledger
    found = ledger.result(check, [], ledger.describe(Config())).judgement
    features = sorted(list(features_of(each.sent[0])) for each in (found, *found.others))
    assert features == [["state"], ["window", "state"]]
