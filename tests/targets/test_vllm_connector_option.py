"""The `vllm` target's option `connector`, as far as no engine is needed."""

import json

import pytest

from pytest_vllm_guards.runner.sharing import Inputs
from pytest_vllm_guards.targets.vllm.options import Options

SECRET = "k9Xq27fLw03ZpB84mT61"


def settings(role, **more):
    extra = {"token": SECRET}
    return {"kv_connector": "Acme", "kv_role": role, "kv_connector_extra_config": extra, **more}


def roles(**given):
    return [each["kv_role"] for each in Options(**given).connector]


def test_the_role_says_how_many_engines_run():
    assert roles() == []
    assert roles(connector=settings("kv_both")) == ["kv_both"]
    assert roles(connector=settings("kv_consumer")) == ["kv_producer", "kv_consumer"]
    assert roles(connector=[settings("kv_both")] * 2) == ["kv_both", "kv_both"]


def test_two_engines_from_one_object_do_not_share_an_id():
    found = Options(connector=settings("kv_producer", engine_id="one")).connector
    assert [each["engine_id"] for each in found] == [None, None]


def test_it_defaults_to_the_engines_own_argument():
    engine_args = {"kv_transfer_config": settings("kv_both")}
    assert roles(engine_args=engine_args) == ["kv_both"]
    assert len(roles(engine_args=engine_args, connector=settings("kv_producer"))) == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (SECRET, "must be a JSON object"),
        ([settings("kv_both")] * 3, "must be a JSON object"),
        ([settings("kv_both"), SECRET], "must be a JSON object"),
        ({}, "must name its class"),
        (settings("kv_both", kv_connector=3), "must name its class"),
        (settings(SECRET), "must have a kv_role"),
        (settings(["kv_both"]), "must have a kv_role"),
        ([settings("kv_consumer"), settings("kv_producer")], "the prefiller first"),
    ],
)
def test_a_bad_one_is_refused_and_not_repeated(given, message):
    with pytest.raises(ValueError, match=message) as refusal:
        Options(connector=given)
    assert SECRET not in str(refusal.value)


def test_its_values_are_withheld():
    shared = Inputs(options={"connector": [settings("kv_both")] * 2}).shared()
    assert SECRET not in json.dumps(shared.options)
