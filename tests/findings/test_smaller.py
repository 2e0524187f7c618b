"""Shrinking a schedule about the cache leaves only what its fault needs, in a setup that exists."""

import random

import pytest

from pytest_vllm_guards.checks.calls import features_of
from pytest_vllm_guards.checks.shrinking import shortest
from pytest_vllm_guards.contract.stepping import Schedule
from pytest_vllm_guards.simulation import aimed, setups, smaller, validity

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
