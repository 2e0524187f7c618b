"""What the live checks make of a reply that differs: corruption fails, and rounding does not."""

import random

import pytest
from lockstep import Lockstep

NOISES = [{"one_in": 40, "noisy_from": 5}, {"one_in": 40}, {"one_in": 10}]


def swaps(job, others):
    """Each goes on with the state of the next, and keeps its own length and usage."""
    if others and not job.text and not hasattr(job, "swapped"):
        job.swapped = others[0].swapped = True
        job.state, others[0].state = others[0].state, job.state


def swaps_now_and_then(job, others):
    if others and random.Random(job.prompt).random() < 0.2:
        swaps(job, others)


def swaps_on_messages(job, others):
    if job.request.route == "messages":
        swaps(job, [each for each in others if each.request.route == "chat"])


def leaks(name):
    def fault(job, others):
        for other in others:
            if name in other.request.params:
                job.params[name.removesuffix("_sequences")] = other.request.params[name]

    return fault


def spoils(when):
    return lambda job, others: any(when(job, each) for each in others) and job.tip()


def is_leaving(job, other):
    return other.request.hang_up and len(other.text) == 2


def share_an_id(job, other):
    return job.params.get("request_id", 0) == other.params.get("request_id")


def is_nan(job, other):
    return other.params["temperature"] != other.params["temperature"]


FAULTS = {
    "BAT-1.live.rising": swaps,
    "BAT-1.live.crowd": swaps_now_and_then,
    "BAT-1.live.mixed-routes": swaps_on_messages,
    "BAT-1.live.falling": spoils(lambda job, other: len(job.text) == 7),
    "BAT-1.live.chat": leaks("max_tokens"),
    "BAT-2.live.stop.first": leaks("stop"),
    "BAT-2.live.messages.stop_sequences.last": leaks("stop_sequences"),
    "BAT-2.live.logit_bias.last": leaks("logit_bias"),
    "BAT-2.live.responses.seed.first": leaks("seed"),
    "BAT-3.live.first": spoils(lambda job, other: job.request.adapter != other.request.adapter),
    "CAN-1.live.responses.decoding": spoils(is_leaving),
    "CAN-4.live.in-use": spoils(share_an_id),
    "NEI-3.route.chat.temperature.nan": spoils(is_nan),
}


@pytest.mark.parametrize("noise", [{}, {"one_in": 10}], ids=["quiet", "noisy"])
@pytest.mark.parametrize("check", FAULTS)
def test_a_fault_fails_and_its_scenario_alone_tells_it_from_rounding(check, noise):
    result = Lockstep(FAULTS[check], **noise).result(check)
    assert (result.status, result.severity) == ("failed", "corruption")
    assert Lockstep(FAULTS[check], **noise, model=1).play(result.scenario).status == "failed"
    assert Lockstep(**noise).play(result.scenario).status == "passed"


@pytest.mark.parametrize("noise", NOISES, ids=str)
def test_rounding_passes(noise):
    assert {Lockstep(**noise).result(check).status for check in FAULTS} == {"passed"}


def test_a_fault_that_looks_like_rounding_fails_if_the_control_has_none():
    assert (
        Lockstep(leaks("presence_penalty"))
        .result("BAT-2.live.presence_penalty.last")
        .got.endswith("beside ordinary requests")
    )


def test_a_difference_that_stays_unexplained_does_not_pass():
    first = []

    def once(job, others):
        if any("stop" in each.params for each in others) and not first:
            first.append(job.tip())

    result = Lockstep(once).result("BAT-2.live.stop.last")
    assert (result.status, "neither rounding nor a fault" in result.reason) == ("unsupported", True)


def test_an_engine_that_never_repeats_itself_neither_fails_nor_passes():
    result = Lockstep(one_in=2, noisy_from=1).result("BAT-1.live.rising")
    assert (result.status, "does not repeat" in result.reason) == ("unsupported", True)


def test_a_fault_of_any_batch_is_not_laid_on_the_feature():
    assert set(Lockstep(swaps).result("BAT-2.live.stop.first").about) == {"batch"}
