"""By its URL alone, a server's quietly wrong streams fail, and its rounding does not."""

import itertools
import random

import pytest
from harness import results, without_confirming
from servers import Habit, serving

WIDE = "caf\u00e9 \U0001f99c "


def judged(habit, *checks):
    with serving(habit, token_seconds=0) as server, without_confirming():
        return {each.id: each for each in results(server.url, checks, options={"vocab_size": 320})}


def choices(exchange, reply):
    return reply.get("choices", ()) if exchange.body.get("stream") else ()


class SaysWideCharacters(Habit):
    def on_logits(self, job, logits):
        tokens = job.exchange.server.engine.tokenizer.encode(WIDE)
        logits[tokens[len(job.output) % len(tokens)]] = 5


class QuietlyWrong(SaysWideCharacters):
    """Each route has faults of its own, and only when it streams."""

    def before_token(self, job, others):
        if job.exchange.route == "messages" and job.body.get("stream"):
            job.body["seen"] = job  # So that on_reply finds its tokens.

    def on_reply(self, exchange, reply):
        if reply.get("type") == "content_block_delta":
            token = exchange.body["seen"].output[-1]
            reply["delta"]["text"] = exchange.server.engine.tokenizer.decode([token])
        if reply.get("type") == "response.incomplete":
            reply["response"]["output"][0]["content"] = []
        for choice in choices(exchange, reply):
            if exchange.route == "chat" and choice["finish_reason"]:
                choice["finish_reason"] = "stop"
            if exchange.route == "completions" and "logprobs" in choice:
                choice["logprobs"]["text_offset"] = [0]
        if exchange.route == "completions" and "usage" in reply and exchange.body.get("stream"):
            reply["usage"]["completion_tokens"] += 1


class Rounds(Habit):
    """Its logits are a little off, which now and then changes the token."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.random = random.Random(0)

    def on_logits(self, job, logits):
        logits[self.random.choice(job.exchange.server.model.letters)] += 0.01
        if self.random.random() < 0.03:
            logits[self.random.choice(job.exchange.server.model.letters)] += 0.3


class HasTwoReplicas(Habit):
    """They take requests in turn. Each repeats itself, and they round differently."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.turns = itertools.cycle((0, 1))

    def on_request(self, exchange, body):
        exchange.replica = next(self.turns)

    def on_logits(self, job, logits):
        if job.exchange.replica and len(job.output) == 20:
            logits[job.exchange.server.model.letters[0]] += 0.3


class LeaksItsStopString(Habit):
    def before_token(self, job, others):
        def news():
            start, job.sent = getattr(job, "sent", 0), len(job.text)
            return job.text[start:]

        job.news = news


class LeaksAndRounds(LeaksItsStopString, Rounds):
    pass


class CountsOnlyAtTheEnd(Habit):
    """As Ollama does, it writes a usage of zeros into each chunk before."""

    def on_reply(self, exchange, reply):
        if choices(exchange, reply):
            reply["usage"] = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class FailsItsResponse(Habit):
    code = ""

    def on_request(self, exchange, body):
        if exchange.route != "responses" or not body.get("stream") or body.get("top_p") != -1:
            return False
        exchange.begin_stream()
        failed = {"status": "failed", "error": {"code": self.code, "message": "no"}}
        return not exchange.send_event({"type": "response.failed", "response": failed})


WRONG = {
    "STR-5.messages.wide": "the same text",
    "STR-3.responses.plain": "a final response that holds the items that were streamed",
    "STR-6.chat.plain": "the same finish and stop reasons",
    "STR-6.completions.plain": "the same usage",
    "STR-7.completions.logprobs+stop": "the same text offsets",
}
COMPARED = ("STR-5.chat.plain", "STR-5.messages.stop-first", "STR-7.completions.logprobs+n")


def test_each_fault_fails_by_its_own_rule():
    found = judged(QuietlyWrong(), *WRONG)
    assert {name: found[name].expected.partition(" when")[0] for name in WRONG} == WRONG


def test_the_same_checks_pass_without_the_faults():
    assert {each.status for each in judged(SaysWideCharacters(), *WRONG).values()} == {"passed"}


def test_a_model_that_says_no_wide_character_proves_nothing_of_them():
    assert judged(Habit(), "STR-5.chat.wide")["STR-5.chat.wide"].status == "unsupported"


def test_zeros_are_no_running_usage():
    (found,) = judged(CountsOnlyAtTheEnd(), "STR-4.completions.plain.running").values()
    assert (found.status, "does not offer" in found.reason) == ("unsupported", True)


@pytest.mark.parametrize(
    ("code", "status"), [("invalid_prompt", "passed"), ("server_error", "failed")]
)
def test_a_response_that_fails_must_say_whose_error_it_is(code, status):
    (found,) = judged(FailsItsResponse(code=code), "STR-8.responses.top_p").values()
    assert found.status == status


@pytest.mark.parametrize("habit", [LeaksItsStopString, LeaksAndRounds])
def test_a_stop_string_that_leaks_fails_also_through_noise(habit):
    found = judged(habit(), "STR-5.chat.stop-first")["STR-5.chat.stop-first"]
    assert (found.status, found.expected) == ("failed", "the same text when streamed as when not")


@pytest.mark.parametrize("habit", [Rounds, HasTwoReplicas])
def test_noise_fails_nothing(habit):
    statuses = {name: each.status for name, each in judged(habit(), *COMPARED).items()}
    assert set(statuses.values()) <= {"passed", "unsupported"}
    assert statuses["STR-5.chat.plain"] == "passed"
