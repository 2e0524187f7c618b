"""Reach is what a replay has shown, and no server is started that proves nothing."""

import dataclasses
import types

import pytest

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send
from pytest_vllm_guards.contract import Capability, Config, Description, Request
from pytest_vllm_guards.isolation.link import Limits
from pytest_vllm_guards.reproductions import proof
from pytest_vllm_guards.reproductions.player import STOPS_SERVING
from pytest_vllm_guards.targets.weightless.scripts import Arguments

ENGINE = Description(name="vllm", version="1", capabilities=[Capability.TEXT, Capability.SEVERAL])
CASE = Request("a", {"seed": 5})
GONE, LESSER = "The fault is gone.", "The fault is there: an internal error."


@pytest.fixture
def prove(monkeypatch):
    """`ends` has the script's last line by the form of the engine. Also gives the forms tried."""

    def prove(ends, request=CASE, confirmed=True, scripts=False, **access):
        tried = []

        def run(config, form, words):
            tried.append(form)
            return 1, ends.get(form, GONE)

        access = {"dialect": "vllm", "command": "vllm serve MODEL", "served": False, **access}
        runner = types.SimpleNamespace(access=lambda config: access, run=run, close=lambda: None)
        monkeypatch.setattr(proof, "ScriptRunner", lambda *_: runner)
        crash = Judgement(
            "failed",
            answer=Answer(request, "crashed", ENGINE, fatal=True),
            sent=[request],
            scenario=Scenario([Send(request, "either")]),
            confirmed=confirmed,
        )
        pool = types.SimpleNamespace(limits=Limits(30, 30, 0, 0))
        return proof.Prover(pool, None, scripts=scripts, launch="mine").prove(
            crash, Config()
        ), tried

    return prove


@pytest.mark.parametrize(
    ("ends", "reach", "serve", "forms"),
    [
        ({"default": STOPS_SERVING}, "http", "vllm serve MODEL", 1),
        ({"switched": STOPS_SERVING}, "http_with_flags", "vllm serve MODEL --x", 2),
        ({"default": LESSER, "switched": LESSER}, "library", "", 2),
    ],
)
def test_the_default_server_is_tried_first_and_only_the_same_harm_counts(
    prove, ends, reach, serve, forms
):
    found, tried = prove(ends, switches=["--x"])
    assert (found.reach, found.serve, found.source) == (reach, serve, "")
    assert tried == ["default", "switched"][:forms]


def test_what_a_server_showed_is_replayed_only_for_its_script(prove):
    found, tried = prove({}, served=True, command="")
    assert (found.reach, found.serve, tried) == ("http", "mine", [])
    found, _ = prove({"switched": STOPS_SERVING}, served=True, command="", scripts=True)
    assert (found.needs, found.shown, "through_a_server(" in found.source) == ("url", True, True)


def test_a_script_that_does_not_show_the_fault_is_not_handed_out(prove):
    found, _ = prove({}, served=True, scripts=True)
    assert (found.needs, found.shown, found.source) == ("kit", False, "")


def test_a_fault_of_the_library_gets_a_script_for_the_library(prove):
    found, _ = prove({"library": STOPS_SERVING}, scripts=True)
    assert (found.reach, found.needs) == ("library", "engine")
    assert "through_the_library(" in found.source


def test_nothing_is_run_for_a_random_fault_or_for_one_that_takes_a_stand_in(prove):
    found, tried = prove({}, confirmed=False, served=True, scripts=True)
    assert (found.needs, found.shown, tried) == ("url", None, [])
    found, tried = prove({}, dataclasses.replace(CASE, drafts=[[-2]]), scripts=True)
    assert (found.reach, found.needs, tried) == ("internal", "kit", [])


def test_a_command_has_the_users_flags_without_their_text_and_none_of_a_stand_in():
    users = {"api_key": "hunter2hunter2", "max_num_seqs": 4}
    whole = {**users, "worker_cls": "ours", "enable_x": True, "enable_y": False}
    arguments = Arguments(whole, users, {"enable_x": False, "enable_y": False})
    assert arguments.typed(negatable=True) == {
        "flags": ["--api-key REDACTED", "--max-num-seqs 4"],
        "switches": ["--enable-x"],
    }
    assert arguments.of_a_server("default") == {**whole, "enable_x": None}
