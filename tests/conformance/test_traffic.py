"""The live checks of cancellation, batching and caching, against a server with real connections."""

import collections
import dataclasses
import string
import subprocess
import sys

import pytest
import traffic
from harness import results, unconfirmed
from pytest_vllm_guards.conformance.cases.live import Client
from pytest_vllm_guards.conformance.cases.subject import Subject
from pytest_vllm_guards.conformance.serving.cancellation import leaver
from servers import command, launching, running, serving

from pytest_vllm_guards.contract import Capability, Description, Reply
from pytest_vllm_guards.targets.reference import ReferenceTarget

QUICK = {"token_seconds": 0}
SILENT = {"reports_cached_tokens": False, **QUICK}
# Each habit, the check that catches it, and what that then says.
FAULTS = [
    (traffic.SwapsReplies(route="messages", token_seconds=0.002), "BAT-1.live.messages", "another"),
    (traffic.SwapsResults(), "BAT-1.live.embeddings", "the result of another input"),
    (traffic.SwapsResults(), "BAT-1.live.rerank", "the result of another input"),
    (traffic.CorruptsHits(block_size=256, **QUICK), "CAC-1.live.repeat", "another reply"),
    (traffic.CorruptsHits(route="chat", **SILENT), "CAC-1.live.repeat.chat", "another reply"),
    (traffic.KeysByOneBlock(route="responses"), "CAC-1.live.repeat.responses", "more cached"),
    (traffic.KeysByTheBeginning(**SILENT), "CAC-1.live.repeat", "an earlier prompt"),
    (traffic.SharesBetweenAdapters(**QUICK), "CAC-2.live.adapters.salt", "another reply"),
    (traffic.SharesBetweenSalts(), "CAC-2.live.salts", "a hit of the cache"),
]


def outcome(habit, check):
    with serving(habit) as server:
        return unconfirmed(server.url, check)


@pytest.mark.parametrize(("habit", "check", "symptom"), FAULTS, ids=[it[1] for it in FAULTS])
def test_a_bad_habit_is_caught(habit, check, symptom):
    result = outcome(habit, check)
    assert (result.id, result.status) == (check, "failed")
    assert symptom in result.got


def test_the_sound_server_passes_the_same_checks():
    checks = ("BAT-1.live.messages", "BAT-1.live.rerank", "CAN-1.live.chat.decoding.stream")
    checks += ("CAC-1.live.repeat.responses", "CAC-2.live.adapters.salt", "CAC-2.live.salts")
    with serving(traffic.Traffic()) as server:
        assert [each.status for each in results(server.url, checks)] == ["passed"] * len(checks)


def test_a_slot_that_is_kept_on_one_route_is_caught():
    url, launch = command(traffic.KeepsTheSlot(route="chat"))
    (result,) = results(url, "CAN-3.live.chat.decoding.stream", launch=launch, timeout=1)
    assert (result.status, result.outcome) == ("failed", "hung")


@pytest.mark.parametrize(
    ("habit", "check"),
    [
        (traffic.Traffic(one_in=40), "BAT-1.live.rising"),
        (traffic.RoundsOnHits(**QUICK), "CAC-1.live.repeat"),
        (traffic.SwapsResults(swaps=False), "BAT-1.live.embeddings"),
    ],
)
def test_rounding_is_no_fault(habit, check):
    assert outcome(habit, check).status == "passed"


def test_a_route_that_the_server_lacks_costs_one_request():
    with serving(routes=["completions"]) as server:
        (result,) = results(server.url, "BAT-1.live.messages")
        assert (result.status, result.lacking) == ("unsupported", True)
        assert [path for path, _ in server.seen].count("/v1/messages") == 1


@pytest.mark.parametrize(
    ("habit", "lacking"),
    [(traffic.CachesNothing(**QUICK), True), (traffic.Traffic(**SILENT), False)],
)
def test_the_cache_passes_only_with_a_hit(habit, lacking):
    result = outcome(habit, "CAC-1.live.repeat")
    assert (result.status, result.lacking) == ("unsupported", lacking)


def test_a_second_run_draws_prompts_that_the_first_has_not_cached():
    with serving(traffic.CorruptsHits(**QUICK)) as server:
        first, second = (unconfirmed(server.url, "CAC-1.live.repeat") for _ in range(2))
    assert (first.status, first) == ("failed", second)


@pytest.mark.parametrize(
    ("how", "status"),
    [("overlaps_at_the_third_try", "passed"), ("serves_one_at_a_time", "unsupported")],
)
def test_a_lost_race_is_run_again_and_earns_nothing_by_itself(how, status):
    wanted = ("BAT-1.live.rising", "BAT-2.live.seed.first")
    found = {each.id: each.status for each in results("stubs:Stub", wanted, options={"how": how})}
    assert found == dict.fromkeys(wanted, status)


class Elusive(ReferenceTarget):
    """It often loses a race. With `spoils`, a seed changes its neighbours' replies."""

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
        if not (requests[1:] and any(each.params.get("seed") == 1 for each in requests)):
            return sound(requests)
        self.tries["batches"] += 1
        if self.tries["batches"] % 5 == 1:
            return [sound([each])[0] for each in requests]
        return [dataclasses.replace(each, text="spoilt") for each in sound(requests)]


def test_a_missed_hang_up_is_tried_again():
    check = "CAN-1.live.decoding"
    assert {it.id: it.status for it in results("test_traffic:Elusive", check)}[check] == "passed"


def test_a_lost_race_does_not_make_a_wrong_reply_noise():
    (result,) = results("test_traffic:Elusive", "BAT-2.live.seed.first", options={"spoils": True})
    assert (result.status, result.confirmed) == ("failed", True)


def test_a_script_hangs_up_too(project):
    flags = ["--vllm-guards-profile=serving", "--vllm-guards-repro=repro"]
    run = project.guards(
        *launching(traffic.DiesOfAnEarlyHangUp()),
        *flags,
        "-k",
        "CAN-1.live.alone.prefilling.stream",
    )
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["confirmed"]) == ("crash", True)
    script = project.folder / "repro" / finding["script"]
    assert "def hang_up(" in script.read_text()

    with running(*command(traffic.Traffic())) as url:
        assert subprocess.run([sys.executable, "-I", script, url]).returncode == 0


def test_a_request_that_is_hung_up_on_leaves_room_for_a_chat_template():
    engine = Description(
        name="steered",
        version="1",
        capabilities=[Capability.LOGITS],
        context_length=1024,
        characters=dict(enumerate(string.ascii_lowercase)),
    )
    request = leaver(Client(Subject(engine), "chat"), "any", "decoding", stream=True).call
    assert 100 < request.params["max_tokens"] <= 512
