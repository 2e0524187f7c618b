"""The guard `sampling` fails no sound sampler, and sees a faulty one without setting its logits."""

import dataclasses
import zlib

import numpy as np
import pytest
import sampling_faults  # noqa: F401
from faults import built_with, planted
from harness import without_confirming
from in_process import checks_of, run_of
from msgspec.structs import replace
from stubs import Stub, without

from pytest_vllm_guards.contract import Capability, Config
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.reference import ReferenceTarget
from pytest_vllm_guards.targets.reference.sampler import Sampler
from pytest_vllm_guards.targets.reference.worker import SteeredWorker


def statuses(make_target, prefix):
    """Of the checks that this target gets, which depend on what it offers."""
    ledger = run_of(make_target).ledger
    engine = ledger.describe(Config())
    checks = [each for each in catalogue(["sampling"], engine) if each.id.startswith(prefix)]
    found = {each.id: ledger.result(each, [], engine).judgement.status for each in checks}
    assert found
    return found


def described(make_target, **changes):
    """The same target, which says this of itself."""

    def make():
        target = make_target()
        start = target.start
        target.start = lambda config: dataclasses.replace(start(config), **changes)
        return target

    return make


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("filters_before_the_temperature", "SAM-2.top_p+temperature"),
        ("spares_the_prompt", "SAM-3.repetition"),
        ("scores_the_logits_that_it_penalized", "SAM-7.penalties"),
    ],
)
def test_where_engines_differ_only_one_that_has_said_otherwise_fails(fault, check):
    silent = described(lambda: planted(fault), sampling={})
    assert set(statuses(silent, check).values()) == {"passed"}


def test_so_it_is_with_the_order_of_the_penalties():
    class Reversed(Sampler):
        def penalize(self, logits, request, output):
            logits = super().penalize(logits, replace(request, repetition_penalty=1), output)
            others = {"presence_penalty": 0, "frequency_penalty": 0}
            return super().penalize(logits, replace(request, **others), output)

    def found(**sampling):
        return set(
            statuses(described(lambda: built_with(Reversed), sampling=sampling), "SAM-9").values()
        )

    assert found() == {"passed"}
    assert "failed" in found(repetition_first=True)


WITHOUT_MODES = set(Capability) - {Capability.LOGPROBS_MODES}


@pytest.mark.parametrize(
    ("fault", "check"),
    [("top_k_keeps_one_more", "SAM-2.top_k.two"), ("top_p_stops_short", "SAM-2.top_p.two")],
)
def test_draws_alone_show_a_filter_that_is_off_by_one(fault, check):
    sound = described(ReferenceTarget, capabilities=WITHOUT_MODES)
    faulty = described(lambda: planted(fault), capabilities=WITHOUT_MODES)
    assert (statuses(sound, check), statuses(faulty, check)) == (
        {check: "passed"},
        {check: "failed"},
    )


@pytest.mark.parametrize(
    "field",
    [
        *("top_k", "top_p", "min_p", "presence_penalty", "frequency_penalty"),
        *("repetition_penalty", "logit_bias", "allowed_token_ids", "bad_words", "min_tokens"),
    ],
)
def test_a_route_that_ignores_a_parameter_fails(field):
    check = f"SAM-12.chat.{field}"
    assert statuses(lambda: Stub("ignores", field), check) == {check: "failed"}


def test_nothing_passes_on_an_engine_that_heeds_nothing():
    ledger = run_of(lambda: Stub("accepts_everything")).ledger
    engine = ledger.describe(Config())
    with without_confirming():
        found = {it.id: ledger.result(it, [], engine).judgement for it in checks_of("sampling")}
    passed = [name for name, each in found.items() if each.status == "passed"]
    assert passed == []


class Weights(SteeredWorker):
    """Its logits follow from the tokens so far. Rounding tips about one token in twenty."""

    def __init__(self, rows, letters):
        super().__init__(rows)
        self.letters, self.rounding = letters, np.random.default_rng(0)

    def logits(self, job):
        logits = super().logits(job)
        own = np.random.default_rng(zlib.crc32(str(job.tokens).encode()))
        logits[self.letters] += 20 + own.normal(0, 0.7, 26) + self.rounding.normal(0, 0.01, 26)
        return logits


class Real(ReferenceTarget):
    """As a server with real weights is seen from outside."""

    def __init__(self, ignored=""):
        self.ignored = ignored

    def start(self, config):
        own = super().start(config)
        letters = self.tokenizer.encode("abcdefghijklmnopqrstuvwxyz")
        self.scheduler.worker = Weights(self.tokenizer.rows, letters)
        offered = {Capability.TEXT, Capability.CHAT, Capability.LOGITS}
        return dataclasses.replace(own, capabilities=offered, steers_by_bias=True, sampling={})

    def generate_batch(self, requests):
        return super().generate_batch([without(each, self.ignored) for each in requests])


def test_rounding_fails_nothing():
    found = statuses(Real, "SAM")
    assert [it for it, status in found.items() if status != "passed" and "bulk" not in it] == []


@pytest.mark.parametrize(
    ("field", "check"),
    [
        ("temperature", "SAM-1.greedy.chat"),
        ("top_p", "SAM-2.greedy.chat.top_p"),
        ("frequency_penalty", "SAM-3.turns.chat"),
        ("bad_words", "SAM-4.turns.chat"),
        ("logit_bias", "SAM-4.forces.chat.logit_bias"),
        ("min_tokens", "SAM-5.stop.chat"),
        ("seed", "SAM-6.repeats.chat"),
    ],
)
def test_an_ignored_parameter_shows_with_real_weights(field, check):
    assert set(statuses(lambda: Real(field), check).values()) == {"failed"}


def test_so_do_choices_that_share_a_seed():
    class Shared(Real):
        def start(self, config):
            own, sound = super().start(config), self.scheduler.random
            self.scheduler.random = lambda it: sound(replace(it, index=0))
            return own

    found = statuses(Shared, "SAM-6.choices.chat")
    assert found == {"SAM-6.choices.chat": "passed", "SAM-6.choices.chat.seed": "failed"}
