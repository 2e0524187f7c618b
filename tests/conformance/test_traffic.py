"""The live checks of cancellation, batching and caching, against a server with real connections."""

import collections
import dataclasses
import subprocess
import sys

import pytest
import traffic
from harness import results
from servers import running

from pytest_vllm_guards.contract import Capability, Reply
from pytest_vllm_guards.targets.reference import ReferenceTarget

CAUGHT_BY = {
    "dies-of-an-early-hang-up": "CAN-1.live.alone.prefilling.stream",
    "a-hang-up-spoils-a-neighbour": "CAN-1.live.decoding.stream",
    "keeps-the-slot": "CAN-3.live.decoding.stream",
    "mixes-ids": "CAN-4.live.in-use",
    "pads-wrongly": "BAT-1.live.rising",
    "leaks-a-penalty": "BAT-2.live.presence_penalty.last",
    "mixes-adapters": "BAT-3.live.first",
    "keys-by-one-block": "CAC-1.live.salt",
    "shares-between-adapters": "CAC-2.live.adapters.salt",
    "shares-between-salts": "CAC-2.live.salts",
}


def statuses(habit, prefix):
    url, command = traffic.launching(habit)
    return {each.id: each.status for each in results(url, prefix, launch=command, timeout=2)}


@pytest.mark.parametrize("habit", CAUGHT_BY)
def test_a_bad_habit_is_caught(habit):
    assert statuses(habit, CAUGHT_BY[habit]) == {CAUGHT_BY[habit]: "failed"}


def test_the_sound_server_passes_the_same_checks():
    wanted = tuple(CAUGHT_BY.values())
    assert statuses("", wanted) == dict.fromkeys(wanted, "passed")


def test_noise_is_never_a_failure():
    found = statuses("noisy", ("CAN-1.live.decoding", "BAT-1.live", "BAT-3.live", "CAC-4"))
    assert set(found.values()) <= {"passed", "unsupported"}
    assert found["CAC-4.live.overload"] == "unsupported"


@pytest.mark.parametrize(
    ("how", "status"),
    [("overlaps_at_the_third_try", "passed"), ("serves_one_at_a_time", "unsupported")],
)
def test_a_lost_race_is_run_again_and_earns_nothing_by_itself(how, status):
    wanted = ("BAT-1.live.rising", "BAT-2.live.seed.first")
    found = {each.id: each.status for each in results("stubs:Stub", wanted, options={"how": how})}
    assert found == dict.fromkeys(wanted, status)


class Elusive(ReferenceTarget):
    """Each race is lost the first time. With `spoils`, a seed changes its neighbours' replies."""

    def __init__(self, spoils=False):
        self.spoils, self.tries = spoils, collections.Counter()

    def start(self, config):
        described = super().start(config)
        more = {*described.capabilities, Capability.HANG_UP}
        return dataclasses.replace(described, capabilities=more, steers_by_bias=True)

    def generate_batch(self, requests):
        self.tries[repr(requests)] += 1
        sound, won = super().generate_batch, self.tries[repr(requests)] % 2 == 0
        if not self.spoils:
            pairs = zip(requests, sound(requests), strict=True)
            return [Reply(hung_up=True) if each.hang_up and won else it for each, it in pairs]
        if not (requests[1:] and any("seed" in each.params for each in requests)):
            return sound(requests)
        if not won:
            return [sound([each])[0] for each in requests]
        return [dataclasses.replace(each, text="spoilt") for each in sound(requests)]


def test_a_missed_hang_up_is_tried_again():
    check = "CAN-1.live.decoding"
    assert {it.id: it.status for it in results("test_traffic:Elusive", check)}[check] == "passed"


def test_a_lost_race_does_not_make_a_wrong_reply_noise():
    (result,) = results("test_traffic:Elusive", "BAT-2.live.seed.first", options={"spoils": True})
    assert (result.status, result.confirmed) == ("failed", True)


def test_a_script_hangs_up_too(project):
    url, command = traffic.launching(habit := "dies-of-an-early-hang-up")
    flags = ["--vllm-guards-profile=serving", "--vllm-guards-repro=repro"]
    run = project.guards(url, f"--vllm-guards-launch={command}", *flags, "-k", CAUGHT_BY[habit])
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["confirmed"]) == ("crash", True)
    script = project.folder / "repro" / finding["script"]
    assert "def hang_up(" in script.read_text()

    with running(*traffic.launching()) as url:
        assert subprocess.run([sys.executable, "-I", script, url]).returncode == 0
