"""The `bodies` guard: on each route an everyday body is served, and any other does no harm."""

from __future__ import annotations

import dataclasses
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send, Words, expect, rule
from pytest_vllm_guards.contract import Unsupported
from pytest_vllm_guards.contract.requirements import STALL
from pytest_vllm_guards.contract.routes import POOLING, ROUTES, USUAL_ROUTES

from ..cases import broken_text, shapes
from ..cases.bodies import WHOLE_BODIES, controls, has_result, on_its_route
from ..cases.entries import MISSING, Changes, Costly, Entry, Variation
from ..cases.live import GENERATING
from ..cases.retries import NEW_TEXT, Retry, after_a_refusal, retries
from ..cases.route_fields import penalties_that_are_no_json, route_fields
from ..cases.subject import Subject
from ..cases.suite import Rows, Suite

suite = Suite("bodies")

ENTRIES = {name: Entry(name) for name in USUAL_ROUTES if name not in POOLING}
SAMPLED = {"temperature": 0.7, "top_p": 0.9}
_STOPS = ["END", "\nUser:"]
_OF_OPENAI: dict[str, Changes] = {
    "stop": {"stop": _STOPS},
    "stop-text": {"stop": "END"},
    # Many clients send each field, at its default.
    "defaults": {"n": 1, "presence_penalty": 0, "frequency_penalty": 0, "stream": False},
    "user": {"user": "user-1"},
}
# A server that does not know it sets no limit.
_NEWER_LIMIT = {"max_tokens": MISSING, "max_completion_tokens": Costly(16)}
USES: dict[str, dict[str, Changes]] = {
    "completions": {**_OF_OPENAI, "batch": {"prompt": ["a", "b c", "d"]}},
    "chat": {**_OF_OPENAI, "max_completion_tokens": _NEWER_LIMIT},
    "responses": {"not-stored": {"store": False}},
    "messages": {"stop": {"stop_sequences": _STOPS}},
}
STREAMS: dict[str, Changes] = {
    "on": {"stream": True},
    "usage": {"stream": True, "stream_options": {"include_usage": True}},
    "options-alone": {"stream_options": {"include_usage": True}},
    "options-null": {"stream": True, "stream_options": None},
    "text": {"stream": "a"},
    "null": {"stream": None},
}
BESIDE_A_BATCH: dict[str, Changes] = {"stream": {"stream": True}, "n": {"n": 2, "temperature": 1}}

WATCHERS, ROUNDS = 3, 3
_LOOPS = "{% for a in range(10000) %}{% for b in range(10000) %}{% endfor %}{% endfor %}a"


def huge_text(_: Subject) -> str:
    """Far past any context, so that all of its cost is in preparing it."""
    return "q z x j " * 2**19


def wide_schema(_: Subject) -> Any:
    names = [f"p{number}" for number in range(3000)]
    fields = {each: {"type": "string", "pattern": f"^{each}[ab]{{2,9}}$"} for each in names}
    return {"type": "object", "properties": fields, "required": names}


_HUGE_CHAT = {"messages": [{"role": "user", "content": huge_text}]}
COSTLY: dict[str, dict[str, Changes]] = {
    "completions": {"text": {"prompt": huge_text}},
    "tokenize": {
        "text": dict.fromkeys(ROUTES["tokenize"].texts, lambda it: huge_text(it)[: 2**21]),
        "tokenizing-template": {
            **dict.fromkeys(ROUTES["tokenize"].texts, MISSING),
            **_HUGE_CHAT,
            "chat_template_kwargs": {"tokenize": True},
        },
    },
    "chat": {
        "text": _HUGE_CHAT,
        "messages": {"messages": lambda _: [{"role": "user", "content": "a"}] * 100_000},
        "tokenizing-template": {**_HUGE_CHAT, "chat_template_kwargs": {"tokenize": True}},
        "template": {"chat_template": _LOOPS},
        "template-in-options": {"chat_template_kwargs": {"chat_template": _LOOPS}},
        "schema": {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "a", "schema": wide_schema},
            }
        },
    },
}
COSTS = {
    "text": "a text of several megabytes",
    "messages": "a request with 100,000 messages",
    "tokenizing-template": 'a huge message with chat_template_kwargs={"tokenize": true}',
    "template": "a chat_template that loops 10**8 times",
    "template-in-options": "a template in chat_template_kwargs that loops 10**8 times",
    "schema": "a JSON schema with 3,000 patterns",
}


def everyday_bodies(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES.values():
        yield from entry.each("body", {"plain": {}})
        yield from entry.each("text", shapes.PROSE, *entry.shape.texts) if entry.shape.texts else ()
    for route, uses in USES.items():
        # The API of messages has no seed and no bias, so only this makes its reply repeat.
        sampled = {**SAMPLED, "top_k": 1} if route == "messages" else SAMPLED
        more = {"sampled": sampled, "sampled+stream": {**sampled, "stream": True}}
        yield from ENTRIES[route].each("use", more | uses)


def no_json(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES.values():
        yield from shapes.rewritten(entry, shapes.NOT_JSON)
        yield from penalties_that_are_no_json(engine, entry)


def any_bodies(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES.values():
        shape = entry.shape
        yield from shapes.rewritten(entry, shapes.BODIES)
        inputs = {k: v for k, v in shape.probe.items() if k not in (shape.length, "temperature")}
        yield from shapes.reshaped(entry, inputs)
        if shape.texts:
            yield from entry.each(
                "text", shapes.TEXTS, *shape.texts, everyday=shapes.EVERYDAY_TEXTS
            )
        yield from route_fields(engine, entry)
        if shape.length:
            unlimited = {"missing": Costly(MISSING), "null": Costly(None)}
            usual = () if entry.route == "messages" else ["missing"]  # Its API demands a limit.
            yield from entry.each(shape.length, unlimited, shape.length, everyday=usual)
            options = ("usage", "options-null") if "choices" in shape.results else ()
            yield from entry.each("stream", STREAMS, everyday=("on", *options))
    completions = ENTRIES["completions"]
    yield from completions.each("batch", shapes.BATCHES, "prompt", everyday=shapes.EVERYDAY_BATCHES)
    for name, more in BESIDE_A_BATCH.items():
        labels = ("two", "rows", "empty-row-last")
        some = {each: {"prompt": shapes.BATCHES[each], **more} for each in labels}
        yield from completions.each(f"batch+{name}", some)
    yield from shapes.truncated_batches(completions)


@suite.check("BOD-1", cases=everyday_bodies, needs=WHOLE_BODIES)
@suite.check("BOD-2", cases=no_json, needs=WHOLE_BODIES)
@suite.check("BOD-3", cases=any_bodies, needs=WHOLE_BODIES)
def a_body_is_served_or_rejected_by_its_class(engine: Subject, case: Variation) -> Plan:
    return on_its_route(engine, case)


def mended_texts(engine: Subject) -> Rows[Retry]:
    for entry in map(Entry, GENERATING):
        more = shapes.too_long_second(entry, NEW_TEXT) if entry.shape.batch else {}
        yield from retries(entry, "text", {entry.shape.texts[0]: NEW_TEXT}, more=more)


@suite.check("BOD-3", cases=mended_texts, needs=WHOLE_BODIES)
def a_refusal_does_not_spoil_its_text(engine: Subject, case: Retry) -> Scenario:
    return after_a_refusal(engine, case)


@suite.check("BOD-3", cases=broken_text.outputs, needs=WHOLE_BODIES)
def output_that_is_no_text_does_no_harm(engine: Subject, case: broken_text.Broken) -> Plan:
    return broken_text.from_the_model(engine, case)


@suite.check(
    "BOD-4",
    cases={f"{route}.{label}": (route, label) for route in COSTLY for label in COSTLY[route]},
    configs={"": ENTRIES["chat"].config},
    needs=WHOLE_BODIES,
)
def a_costly_request_stalls_no_other(engine: Subject, case: tuple[str, str]) -> Plan:
    route, label = case
    entry = ENTRIES[route]
    usual = entry if entry.shape.length else ENTRIES["chat"]
    plain = usual.request(engine, dict.fromkeys(usual.shape.texts, "hullo"))
    # A slow control would excuse a stall: the first of its kind, or one that is sent while an
    # earlier round's work goes on. So there are two, and the quicker one counts.
    first = Send(usual.request(engine), "control")
    alone = Send(plain, "control", evidence=[has_result()])
    request = dataclasses.replace(entry.request(engine, COSTLY[route][label]), costly=True)
    costly = Send(request, "either", about={f"costly-{label}": Words(COSTS[label])})
    before = [*controls(engine, entry, [{}], has_result()), first, alone]
    quick = [is_not_held_up(first, alone)]

    def one_round(number: int) -> Scenario:
        """One slow reply may be the machine's doing, so only the last round can fail."""
        rules, evidence = (quick, []) if number == ROUNDS else ([], quick)
        watchers = (Send(plain, "bystander", rules, evidence) for _ in range(WATCHERS))
        return Scenario([*before, (costly, *watchers)])

    return FirstOf(*map(one_round, range(1, ROUNDS + 1)))


@rule
def is_not_held_up(answer: Answer, *alone: Answer) -> None:
    usual = min((it.reply.seconds for it in alone if it.reply.seconds is not None), default=None)
    if (beside := answer.reply.seconds) is None or usual is None:
        raise Unsupported("the target does not say how long a request took")
    expected = f"a plain request takes at most {STALL.ratio} times its {usual:.3f} s alone"
    holds = beside <= max(STALL.seconds, STALL.ratio * usual)
    expect(holds, expected, f"a plain request is held up for {beside:.1f} s", "hang")
