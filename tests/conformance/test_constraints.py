"""What is asked of constrained output, and of a reply that ends at a stop string."""

import itertools

import pytest
import regex
from harness import results
from pytest_vllm_guards.conformance.cases.constraints import CONSTRAINTS
from pytest_vllm_guards.conformance.cases.rules import can_begin
from servers import Habit, serving

PATTERNS = {it.fits for table in CONSTRAINTS.values() for it in table.values() if it.fits}


@pytest.mark.parametrize("pattern", sorted(PATTERNS))
def test_the_start_of_a_match_is_told_as_the_regex_package_tells_it(pattern):
    pieces = ["", "b", "c", "z", "1", " ", '"', '"b"', ":", "{", "[", "]", "no", "\\\n("]
    for text in map("".join, itertools.product(pieces, repeat=3)):
        assert can_begin(pattern, text) == bool(regex.fullmatch(pattern, text, partial=True)), text


class Answers(Habit):
    """To a schema it says `said`. If it `thinks`, it does so first, and for ever when steered."""

    owner, said, thinks = "somebody", "", False

    def on_request(self, exchange, body):
        exchange.has_a_schema = bool(body and body.pop("response_format", None))

    def on_reply(self, exchange, reply):
        if exchange.route != "chat" or not (self.thinks or exchange.has_a_schema):
            return
        choice, body = reply["choices"][0], exchange.body
        thought = choice["message"]["content"] if self.thinks else None
        choice["message"] = {"role": "assistant", "content": None, "reasoning_content": thought}
        if not self.thinks or ("logit_bias" not in body and body["max_tokens"] > 16):
            choice["message"]["content"] = self.said if exchange.has_a_schema else "hello"
            choice["finish_reason"], reply["usage"]["completion_tokens"] = "stop", 5


@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize(
    ("said", "status"),
    [('{"b":true}', "passed"), ('{"z":1,"b":true}', "passed"), ('{"z":1}', "failed")],
)
def test_a_schema_holds_of_what_comes_after_the_reasoning(said, status, thinks):
    with serving(Answers(said=said, thinks=thinks), token_seconds=0) as server:
        (result,) = results(server.url, "GRA-1.json_schema.object", options={"dialect": "openai"})
    assert result.status == status, result.reason


class ShowsNoIdsAtAStop(Habit):
    """As llama-server, when the stop string is the first thing that the model says."""

    ignores = False

    def before_token(self, job, others):
        job.stop = [] if self.ignores else job.stop

    def on_reply(self, exchange, reply):
        if "stop" in exchange.body:
            reply["choices"][0].pop("token_ids", None)


@pytest.mark.parametrize(("ignores", "status"), [(False, "passed"), (True, "failed")])
def test_a_reply_may_be_empty_for_its_stop_string(ignores, status):
    with serving(ShowsNoIdsAtAStop(ignores=ignores), token_seconds=0) as server:
        found = {each.id: each.status for each in results(server.url, "LIM-4.stop")}
    assert found["LIM-4.stop"] == status
