"""The guard `replies` by a server's URL alone, and on the replies that other guards get."""

import base64
import dataclasses
import json
import random
import subprocess
import sys

import pytest
from harness import results, without_confirming
from in_process import judgements
from servers import Habit, serving

from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.targets.http.results import read_results
from pytest_vllm_guards.targets.reference import ReferenceTarget

OPTIONS = {"vocab_size": 320}


def judged(habit, *checks):
    with serving(habit, token_seconds=0) as server, without_confirming():
        return {each.id: each for each in results(server.url, checks, options=OPTIONS)}


class QuietlyWrong(Habit):
    def on_request(self, exchange, body):
        if exchange.route == "responses":
            body.pop("instructions", None)

    def on_reply(self, exchange, reply):
        if exchange.route == "messages":
            reply.update(stop_reason="end_turn", stop_sequence=None)
        if exchange.route == "embeddings":
            for index, each in enumerate(reversed(reply["data"])):
                each["index"] = index


WRONG = {
    "REP-3.cut.messages": "the finish reason 'max_tokens' when its limit cut it short",
    "REP-3.stopped.messages": "the finish reason 'stop_sequence' when a stop string ended it",
    "REP-7.part.responses.system.system": "into the prompt, whole and once",
    "REP-9.batch.embeddings": "the results that its inputs have alone",
}


def test_each_fault_fails_with_no_script():
    found = judged(QuietlyWrong(), *WRONG)
    assert {name: found[name].expected for name in WRONG} == WRONG


def test_the_same_checks_pass_without_the_faults():
    found = judged(Habit(), *WRONG)
    assert {name: found[name].status for name in WRONG} == dict.fromkeys(WRONG, "passed")


class HasNoSystemInItsTemplate(Habit):
    def on_request(self, exchange, body):
        if exchange.route == "chat":
            body["messages"] = [each for each in body["messages"] if each["role"] != "system"]
        if exchange.route == "responses":
            body.pop("instructions", None)


def test_a_part_that_the_template_leaves_out_on_every_route_fails_nobody():
    checks = "REP-7.part.chat.system.", "REP-7.part.responses.system."
    found = judged(HasNoSystemInItsTemplate(), *checks)
    assert [each.status for each in found.values()] == ["unsupported"] * 2


class Rounds(Habit):
    """Each number of a vector or a score is off by up to two steps of bfloat16."""

    random = random.Random(0)

    def rounded(self, number):
        return number * (1 + self.random.uniform(-1, 1) / 64)

    def on_reply(self, exchange, reply):
        for each in reply.get("data", ()):
            if "score" in each:
                each["score"] = self.rounded(each["score"])
            elif isinstance(each["embedding"], list):
                each["embedding"] = list(map(self.rounded, each["embedding"]))


def test_rounding_fails_no_vector_and_no_score():
    checks = "REP-9.batch.embeddings", "REP-9.encoding.embeddings.base64", "REP-10.batch.score"
    assert [each.status for each in judged(Rounds(), *checks).values()] == ["passed"] * 3


class MiscountsALargeBatch(Habit):
    """Only a request of another guard has so many inputs."""

    def on_reply(self, exchange, reply):
        if exchange.route == "embeddings" and len(exchange.body["input"]) == 16:
            reply["usage"]["total_tokens"] += 1


BULK = "REP-4.all.total.embeddings"
SELECTION = ("--vllm-guards-profile=exact", "-k", f"POO-1.embeddings or {BULK}")


def test_a_reply_to_another_guard_fails_in_bulk_and_has_a_script(project):
    repro = project.folder / "repro"
    with serving(MiscountsALargeBatch(), token_seconds=0) as faulty, serving(Habit()) as sound:
        run = project.guards(faulty.url, *SELECTION, f"--vllm-guards-repro={repro}")
        (script,) = repro.glob("*.py")
        codes = [
            subprocess.run([sys.executable, "-I", "-S", script, each.url]).returncode
            for each in (faulty, sound)
        ]
    assert list(run.checks(status="failed")) == [BULK]
    assert "(16 long)" in run.checks()[BULK]["sent"]
    assert codes == [1, 0]


def test_replies_judged_in_bulk_cost_no_request():
    class Counts(Habit):
        def on_request(self, exchange, body):
            seen.append(json.dumps(body))

    counts = []
    for checks in (("POO-1.embeddings",), ("POO-1.embeddings", BULK)):
        seen = []
        found = judged(Counts(), *checks)
        counts.append(len(seen))
    assert found[BULK].status == "passed"
    assert counts[0] == counts[1]


@pytest.mark.parametrize("encoding", ["float16", "bfloat16"])
@pytest.mark.parametrize("endianness", ["little", "big"])
def test_a_vector_of_16_bits_is_read(encoding, endianness):
    # 1.0 and -2.5, by the layouts of IEEE 754's half and of the upper half of its single.
    halves = {"float16": (0x3C00, 0xC100), "bfloat16": (0x3F80, 0xC020)}[encoding]
    packed = base64.b64encode(b"".join(each.to_bytes(2, endianness) for each in halves)).decode()
    params = {"embed_dtype": encoding, "endianness": endianness}
    request = Request("", params, "json", route="embeddings")
    assert read_results({"data": [{"embedding": packed}]}, request).vectors == [[1.0, -2.5]]


@pytest.mark.parametrize(
    ("check", "restarts"), [("REP-3.said.{}.end", 1), ("REP-3.limit.{}.plain", 2)]
)
def test_one_restart_confirms_a_rule_on_each_route_only_for_a_scripted_reply(check, restarts):
    tasks = []

    class SwapsItsReasons(ReferenceTarget):
        def start(self, config):
            tasks.append(config.task)
            return super().start(config)

        def generate_batch(self, requests):
            replies = super().generate_batch(requests)
            return [swapped(it) if requests[0].is_body else it for it in replies]

    def swapped(reply):
        reason = "length" if reply.finish_reason == "stop" else "stop"
        choices = [dataclasses.replace(each, finish_reason=reason) for each in reply.choices]
        return dataclasses.replace(reply, choices=choices)

    found = dict(judgements(SwapsItsReasons, (check.format("completions"), check.format("chat"))))
    assert [(each.status, each.confirmed) for each in found.values()] == [("failed", True)] * 2
    assert tasks.count("chat") == 2 + restarts  # Each check is given an engine of its own.
