"""Sequences that clients really make. Each habit is a public report's fault, or one like it."""

import dataclasses
import json
import re
import subprocess
import sys

import pytest
from harness import results, unconfirmed
from in_process import run_of
from servers import Habit, serving

from pytest_vllm_guards.contract import Config, Rejected
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.reference import ReferenceTarget

LONGEST_INPUT = 255


class Fragile(Habit):
    """Once it is broken it fails every request, as a server does whose engine core has died."""

    is_broken = False

    def on_request(self, exchange, body):
        is_answered = body and not self.is_broken and self.inspect(exchange, body)
        return is_answered or (body and self.is_broken and not exchange.refuse(500, "it is dead"))

    def inspect(self, exchange, body):
        pass


class CachesWhatItRefuses(Habit):
    """Its front end notes a thing as sent to the core, also when it then refuses the request."""

    pattern, token_seconds = "", 0

    def __init__(self, **settings):
        super().__init__(**settings)
        self.noted, self.in_the_core = set(), set()

    def things(self, exchange):
        return set(re.findall(self.pattern, exchange.data.decode()))

    def on_request(self, exchange, body):
        if self.things(exchange) & self.noted - self.in_the_core:
            return not exchange.refuse(500, "cache miss")
        self.noted |= self.things(exchange)
        return False

    def on_reply(self, exchange, reply):
        self.in_the_core |= self.things(exchange)


class KeepsTheIdOfARefusal(CachesWhatItRefuses):
    pattern = r'"request_id": "([^"]+)'

    def on_request(self, exchange, body):
        if self.things(exchange) & self.noted - self.in_the_core:
            return not exchange.refuse(400, "the ID is in use")
        return super().on_request(exchange, body)


IMAGE, SOUND, TEXT = r"iVBOR[\w+/]+", r"UklGR[\w+/]+", r'"((?:[a-z] ){23}[a-z])'
WORD = r'"properties": \{"(\w{10})"'


@pytest.mark.parametrize(
    ("pattern", "checks", "count"),
    [
        (IMAGE, "MED-3.chat.retry.image", 7),
        (IMAGE, "MED-3.responses.retry", 3),
        (SOUND, "MED-3.chat.retry.sound", 5),
        (TEXT, tuple(f"BOD-3.{it}.retry" for it in ("completions", "chat", "messages")), 11),
        (TEXT, tuple(f"POO-3.{it}.retry" for it in ("embeddings", "score", "rerank")), 9),
        (WORD, tuple(f"TOO-3.{it}.retry" for it in ("chat", "responses", "messages")), 8),
        (r"\[bc\]\w{10}", "GRA-1.regex.retry", 2),
    ],
)
def test_a_refusal_that_spoils_a_cache_fails_the_request_after_it(pattern, checks, count):
    """The server is never restarted, so each failure repeats only with a new thing."""
    with serving(CachesWhatItRefuses(pattern=pattern)) as server:
        found = [(each.status, each.got) for each in results(server.url, checks)]
    assert found == [("failed", "errored: InternalError: HTTP 500: cache miss")] * count


def test_the_id_of_a_refused_request_must_be_free():
    with serving(KeepsTheIdOfARefusal()) as server:
        found = [(each.status, each.outcome) for each in results(server.url, "CAN-4.live.retry")]
    assert found == [("failed", "rejected")] * 2


def test_the_script_of_a_retry_fails_each_time_and_passes_on_a_sound_server(project):
    flags = ["--vllm-guards-profile=serving", "--vllm-guards-repro=repro"]
    flags += ["--vllm-guards-only=media", "-k", "chat.retry.image.just-too-long"]

    def status(server):
        (script,) = (project.folder / "repro").glob("*.py")
        return subprocess.run([sys.executable, "-I", "-S", script, server.url]).returncode

    with serving(CachesWhatItRefuses(pattern=IMAGE)) as faulty, serving() as sound:
        (finding,) = project.guards(faulty.url, *flags).report["findings"]
        assert [status(faulty), status(faulty), status(sound)] == [1, 1, 0]
    assert finding["summary"].startswith("a valid request with the image of a refused one")


class TakesAnyTemperature(Habit):
    def on_request(self, exchange, body):
        (body or {}).pop("temperature", None)


def test_a_mistake_that_is_served_shows_nothing():
    with serving(TakesAnyTemperature()) as server:
        result = unconfirmed(server.url, "BOD-3.chat.retry.text.bad-value")
    assert (result.status, "did not refuse" in result.reason) == ("unsupported", True)


class DiesOfBrokenText(Fragile):
    """It still answers the request whose output did it."""

    def before_token(self, job, others):
        self.is_broken |= "\ufffd" in job.text or bool(job.decoder.getstate()[0])


class CannotParseBrokenText(Habit):
    """Its model has random weights, as the kit can see from a plain completion."""

    def on_request(self, exchange, body):
        pieces = exchange.server.engine.tokenizer.pieces
        favoured = [pieces[int(each)] for each in (body or {}).get("logit_bias", ())]
        is_broken = exchange.route == "chat" and not all(each.isascii() for each in favoured)
        return is_broken and not exchange.refuse(500, "cannot parse \ufffd")

    def on_reply(self, exchange, reply):
        if exchange.route == "completions" and "logit_bias" not in exchange.body:
            for each in reply["choices"]:
                each["text"] += "\ufffd"


class DiesOfANullStop(Fragile):
    def inspect(self, exchange, body):
        self.is_broken = body.get("stop_token_ids") == [None]


class StripsBadWords(Habit):
    def on_request(self, exchange, body):
        words = (body or {}).get("bad_words")
        is_blank = isinstance(words, list) and any(str(each).isspace() for each in words)
        return is_blank and not exchange.refuse(500, "list index out of range")


class ReadsBoundsIn32Bits(Habit):
    """It refuses those beyond 2**53, and passes over the rest of a schema."""

    def on_request(self, exchange, body):
        given = (body or {}).get("structured_outputs", {}).pop("json", None)
        bound = json.loads(given).get("maximum", 0) if given else 0
        if bound > 2**53:
            return not exchange.refuse(400, "the bound is too large")
        return bound >= 2**31 and not exchange.refuse(500, "stoi")


class ReadsDefinitions(Habit):
    def on_request(self, exchange, body):
        if body and body.get("tool_choice") == "required":
            definitions = body["tools"][0]["function"]["parameters"].get("$defs", {})
            return not isinstance(definitions, dict) and not exchange.refuse(500, "no items")
        return False


class NotesACountedImage(CachesWhatItRefuses):
    pattern = IMAGE

    def on_reply(self, exchange, reply):
        if exchange.route != "tokenize":
            super().on_reply(exchange, reply)


class HasBeams(Habit):
    """It takes any length_penalty."""

    def __init__(self, **settings):
        super().__init__(**settings)
        fields = {"use_beam_search": {"type": "boolean"}, "length_penalty": {"type": "number"}}
        body = {"content": {"application/json": {"schema": {"properties": fields}}}}
        paths = ("/v1/completions", "/v1/chat/completions")
        self.openapi = {"paths": {each: {"post": {"requestBody": body}} for each in paths}}

    def on_request(self, exchange, body):
        (body or {}).pop("length_penalty", None)


class SticksOnACutInput(Habit):
    """Only if a shorter one comes before it. It serves again once that client has left."""

    def on_request(self, exchange, body):
        inputs = (body or {}).get("input")
        is_cut = isinstance(inputs, list) and inputs[1:] and "truncate_prompt_tokens" in body
        if is_cut and len(inputs[0]) < LONGEST_INPUT < len(inputs[1]):
            exchange.pause(10**6)


class SeatsEightModels(Fragile):
    adapters, token_seconds = tuple("abcdefgh"), 0.003

    def before_token(self, job, others):
        self.is_broken |= len({each.adapter for each in (job, *others)}) > len(self.adapters)


class PenalizesEmbeddings(Fragile):
    def before_token(self, job, others):
        jobs = job.exchange.server.model.running
        shortest, *_, longest = sorted([job, *jobs], key=lambda each: len(each.prompt))
        is_penalized = any(each.request.repetition_penalty != 1 for each in jobs)
        is_padded = len(shortest.prompt) < len(longest.prompt)
        self.is_broken |= is_penalized and is_padded and not longest.request.prompt_token_ids


class LosesARowOfMinTokens(Fragile):
    token_seconds = 0.003

    def on_hang_up(self, job, others):
        self.is_broken |= sum(bool(each.request.min_tokens) for each in (job, *others)) > 2


class MixesUpGrammars(Fragile):
    token_seconds = 0.003

    def before_token(self, job, others):
        self.is_broken |= sum(bool(it.grammar and it.output[5:]) for it in (job, *others)) > 1


class FreesASharedPrefixTwice(Fragile):
    """Two with one prefix have left early, and one comes back while others run."""

    context, token_seconds = 2048, 0.002

    def __init__(self, **settings):
        super().__init__(**settings)
        self.left = []

    def on_hang_up(self, job, others):
        self.left += [job.prompt] if len(job.output) < 8 else []

    def before_token(self, job, others):
        alike = sum(each[:64] == job.prompt[:64] for each in self.left)
        self.is_broken |= bool(not job.output and job.prompt in self.left and alike > 1 and others)


DEAD = "it is dead"
FAULTS = [
    (DiesOfBrokenText(), "BOD-3.chat.output.not-utf-8", "errored", DEAD),
    (DiesOfBrokenText(), "BOD-3.completions.output.not-utf-8+stream", "errored", DEAD),
    (DiesOfBrokenText(routes=["completions"]), "BOD-3.completions.output", "errored", DEAD),
    (CannotParseBrokenText(), "BOD-3.chat.output.not-utf-8", "accepted", "an internal error"),
    (DiesOfANullStop(), "NUM-3.stop_token_ids.null-item", "errored", DEAD),
    (StripsBadWords(), "NUM-3.bad_words.blank", "errored", "out of range"),
    (ReadsBoundsIn32Bits(), "GRA-3.json_schema.integer.maximum.2e35", "errored", "stoi"),
    (ReadsBoundsIn32Bits(), "GRA-3.json_schema.wide-range", "errored", "stoi"),
    (ReadsDefinitions(), "TOO-3.chat.required.schema.defs-number", "errored", "no items"),
    (HasBeams(), "NUM-2.length_penalty+beam_search.nan", "accepted", ""),
    (HasBeams(), "BOD-2.chat.length_penalty+beam_search.nan", "accepted", ""),
    (NotesACountedImage(), "MED-3.chat.image.counted-first", "errored", "cache miss"),
    (SticksOnACutInput(), "POO-3.embeddings.truncated.short-then-long", "hung", ""),
    (SeatsEightModels(), "BAT-3.live.first", "errored", DEAD),
    (PenalizesEmbeddings(), "MED-3.completions.tensor.prompt.and-text+penalty", "errored", DEAD),
    (LosesARowOfMinTokens(), "CAN-1.live.with.min_tokens", "errored", DEAD),
    (MixesUpGrammars(), "BAT-2.live.several.regex", "errored", DEAD),
    (FreesASharedPrefixTwice(), "CAN-1.live.retried.decoding", "errored", DEAD),
]


@pytest.mark.parametrize(("habit", "check", "outcome", "got"), FAULTS, ids=[it[1] for it in FAULTS])
def test_a_bad_habit_is_caught(habit, check, outcome, got):
    with serving(habit) as server:
        result = unconfirmed(server.url, check, timeout=2 if outcome == "hung" else 30)
    assert (result.status, result.outcome) == ("failed", outcome), result.reason
    assert got in result.got


def test_the_sound_server_passes_the_same_checks():
    lacking = ("GRA-3.json_schema", "NUM-2.length_penalty", "BOD-2.chat.length_penalty")
    checks = {check for _, check, *_ in FAULTS if not check.startswith(lacking)}
    with serving(adapters=SeatsEightModels.adapters, token_seconds=0.003) as server:
        found = {each.id: each.status for each in results(server.url, tuple(checks))}
    assert len(found) >= len(checks)
    assert found == dict.fromkeys(found, "passed")


MASK = "prompt_is_token_ids"


class TakesAnyMask(ReferenceTarget):
    def start(self, config):
        described = super().start(config)
        return dataclasses.replace(described, fields={**described.fields, MASK: "object"})

    def generate(self, request):
        params = {name: value for name, value in request.params.items() if name != MASK}
        return super().generate(dataclasses.replace(request, params=params))


class ChecksItsMask(TakesAnyMask):
    def generate(self, request):
        if len(request.params.get(MASK, request.prompt)) != len(request.prompt):
            raise Rejected("the mask is of another length")
        return super().generate(request)


@pytest.mark.parametrize(
    ("target", "status"), [(TakesAnyMask, "failed"), (ChecksItsMask, "passed")]
)
def test_a_mask_must_be_as_long_as_its_embeddings(target, status):
    ledger = run_of(target).ledger
    engine = ledger.describe(Config())
    checks = [each for each in catalogue(["lengths"], engine) if MASK in each.id]
    assert [ledger.result(each, [], engine).judgement.status for each in checks] == [status] * 2
