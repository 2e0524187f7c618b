"""A schedule that is typed wrongly gets a reason, and is never the engine's failure."""

import random

import pytest
from in_process import checks_of, run_of
from stubs import Offering

from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.contract.stepping import Schedule
from pytest_vllm_guards.execution.ledger import Ledger
from pytest_vllm_guards.simulation import aimed, schedules, setups
from pytest_vllm_guards.simulation.validity import fault_of
from pytest_vllm_guards.targets.reference import ReferenceTarget


def sending(setup=None, more=(), **ask):
    moves = [{"verb": "send", "ask": {"name": "A", "prompt": "abc", **ask}}, *more]
    return {"setup": setup or {}, "moves": moves}


def replayed(data, make_target=ReferenceTarget):
    ledger = Ledger(run_of(make_target).pool, replay=data)
    (check,) = (each for each in checks_of("caching") if each.id == "CAC-5.search")
    return ledger.result(check, [], ledger.describe(Config())).judgement


def test_a_right_one_is_played():
    found = replayed(sending({"window": 3, "encoder_cache": 5}, prompt="aPPPb"))
    assert (found.status, found.reached["image"]) == ("passed", 1)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (sending({"window": -1}), "window must be from 0 to 1024, not -1"),
        (sending({"windows": 4}), "Setup has no field 'windows'"),
        (sending({"window": "4"}), "$.setup.window"),
        (sending({"block_size": 3}), "$.setup.block_size"),
        (sending({"seats": 0}), "seats must be from 1"),
        (sending({"cache_tokens": 2**40}), "cache_tokens must be from 32"),
        (sending({"lag": 500}), "lag must be from 0"),
        (sending({"match_unit": 3}), "must divide block_size"),
        (sending({"offload_bytes": 5}), "a multiple of 4096"),
        (sending({"encoder_cache": 2}), "the largest image"),
        (sending({"grammar_backend": "x"}), "no grammar backend 'x'"),
        (sending({"switch": "x"}), "no switch named 'x'"),
        (sending({"offload_policy": "arc"}), "the stepped engine lacks: offload_policy"),
        (sending({"cache_tokens": 32, "window": 30}, prompt="a" * 30), "the cache is too small"),
        (sending(prompt="abz"), "the letter 'z'"),
        (sending(prompt="aPPP"), "has an image, and the setup has no encoder_cache"),
        (sending(prompt="a" * 32), "1 to 31 letters, not 32"),
        (sending(prompt=""), "1 to 31 letters, not 0"),
        (sending(stop_token="P"), "the letter 'P'"),
        (sending(stop_token="ab"), "one letter"),
        (sending(max_tokens=0), "max_tokens must be from 1"),
        (sending(tokens=3), "Ask has no field 'tokens'"),
        (sending(grammar=1, stop_token="a"), "engines differ"),
        (sending(embeddings=True, prompt_logprobs=True), "no prompt_logprobs"),
        (sending(more=sending()["moves"]), "a name of its own"),
        (sending(more=[{"verb": "abort", "name": "B"}]), "'B', which has not been sent"),
        (sending(more=[{"verb": "send"}]), "each send needs an ask"),
        (sending(more=[{"verb": "step", "count": 10**9}]), "count must be from 0"),
        ({"moves": []}, "it sends no request"),
    ],
)
def test_a_wrong_one_says_what_is_wrong(data, reason):
    found = replayed(data)
    assert found.status == "unsupported"
    assert reason in found.reason


def test_one_with_a_feature_that_the_engine_lacks_is_not_played():
    found = replayed(sending({"encoder_cache": 5}, prompt="PPP"), lambda: Offering(["stepping"]))
    assert (found.status, found.reason) == (
        "unsupported",
        "the stepped engine lacks: encoder_cache",
    )


def test_whatever_a_search_draws_can_be_replayed():
    dice = random.Random(0)
    choices = setups.STATE | setups.PARTIAL_HITS | setups.IMAGES | setups.OFFLOADING
    for _ in range(100):
        setup = setups.drawn(dice, choices | setups.PIPELINE)
        aiming = Schedule(aimed.moves(dice, setup, ["reset"]), setup)
        assert (fault_of(aiming), fault_of(schedules.drawn(dice))) == ("", "")
