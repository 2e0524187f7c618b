"""Plays a check's plan on a model made of hashes, with no process, socket or clock.

The requests of a batch make their tokens in step. A fault is a function that sees each of them
before each token, with the others that still run.
"""

import dataclasses
import random
import string
import zlib

from pytest_vllm_guards.checks.judgement import Trace, judge
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import Answer, evaluate, filled, members
from pytest_vllm_guards.contract import Capability, Description, Reply
from pytest_vllm_guards.runner.catalogue import catalogue, guard_of

ENGINE = Description(
    name="lockstep",
    version="1",
    capabilities={Capability[it] for it in "TEXT BATCH STREAMING HANG_UP ROUTES LOGITS".split()},
    characters=dict(enumerate(string.ascii_lowercase)),
    steers_by_bias=True,
    configurable=False,
    adapters=["one", "two"],
    fields={"stop": "texts", "seed": "integer", "logit_bias": "token_map", "request_id": "text"}
    | {"presence_penalty": "float"},
)
NAMES = {"max_output_tokens": "max_tokens", "stop_sequences": "stop"}


class Job:
    def __init__(self, request, model):
        self.request, self.text, self.end = request, "", None
        self.params = {NAMES.get(name, name): it for name, it in request.params.items()}
        texts = (self.params.get(each) for each in ("prompt", "input", "messages"))
        self.prompt = str(request.prompt or next(filter(None, texts), ""))
        self.state = zlib.crc32(f"{model} {request.adapter} {self.prompt}".encode())

    def tip(self):
        self.state += 1

    def step(self):
        params = self.params
        self.state = hash((self.state, params.get("seed", 0))) >> 3
        letter = string.ascii_lowercase[self.state % 26]
        if "presence_penalty" in params and letter in self.text:
            letter = letter.upper()
        biased = [*map(int, params.get("logit_bias", ())), *self.request.logits]
        self.text += string.ascii_lowercase[biased[0]] if biased else letter
        if stops := [self.text.index(it) for it in params.get("stop", ()) if it in self.text]:
            self.text, self.end = self.text[: min(stops)], "stop"
        elif len(self.text) >= params["max_tokens"] or (self.request.hang_up and self.text[2:]):
            self.end = "length"

    def reply(self):
        return Reply(
            text=self.text,
            output_length=len(self.text),
            prompt_length=len(self.prompt),
            finish_reason=self.end,
            span=(0, len(self.text)),
            hung_up=bool(self.request.hang_up),
        )


@dataclasses.dataclass
class Lockstep:
    fault: object = None
    one_in: int = 0
    """Rounding tips one token in so many, once `noisy_from` requests run."""
    noisy_from: int = 2
    model: int = 0
    """Another number is another model, with other rounding."""

    def __post_init__(self):
        self.dice = random.Random(self.model)

    def result(self, name):
        (check,) = (each for each in catalogue([guard_of(name)], ENGINE) if each.id == name)
        return check.plan(ENGINE).run(Attempt(self.play))

    def play(self, scenario, confirms=True):
        answers = {}
        for sends in map(members, scenario.steps):
            calls = [filled(each.call, lambda it: evaluate(it, answers)) for each in sends]
            for send, call, reply in zip(sends, calls, self.serve(calls), strict=True):
                answers[send] = Answer(call, "accepted", ENGINE, reply)
        return judge(scenario, Trace(answers))

    def serve(self, requests):
        jobs = [Job(each, self.model) for each in requests]
        while running := [each for each in jobs if not each.end]:
            for job in running:
                is_noisy = self.one_in and len(running) >= self.noisy_from
                if is_noisy and self.dice.randrange(self.one_in) == 0:
                    job.tip()
                if self.fault:
                    self.fault(job, [each for each in running if each is not job])
            for job in running:
                job.step()
        return [each.reply() for each in jobs]
