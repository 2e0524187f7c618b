"""The `bodies` guard: a body of any shape, on any inference route, is served or rejected."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from pytest_vllm_guards.checks.plans import Check, FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send, expect, rule
from pytest_vllm_guards.contract import Unsupported
from pytest_vllm_guards.contract.requirements import STALL
from pytest_vllm_guards.contract.routes import POOLING, ROUTES

from ..cases.entries import MISSING, Changes, Costly, Entry, has_result
from ..cases.route_fields import route_field_checks
from ..cases.shapes import BATCHES, BODIES, NOT_JSON, TEXTS, body_checks, shape_checks
from ..cases.subject import Subject
from ..cases.suite import Suite

ENTRIES = {name: Entry(name) for name in ROUTES if name not in POOLING}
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


def any_body_is_served_or_rejected(engine: Subject) -> Iterator[Check]:
    for entry in ENTRIES.values():
        shape = entry.shape
        yield from entry.each("BOD-1.body", {"plain": {}})
        yield from body_checks(entry, "BOD-2.body", NOT_JSON)
        yield from body_checks(entry, "BOD-3.body", BODIES)
        inputs = {k: v for k, v in shape.probe.items() if k not in (shape.length, "temperature")}
        yield from shape_checks(entry, "BOD-3", inputs)
        yield from entry.each("BOD-3.text", TEXTS, *shape.texts) if shape.texts else ()
        yield from route_field_checks(engine, entry, "BOD-3")
        if shape.length:
            unlimited = {"missing": Costly(MISSING), "null": Costly(None)}
            yield from entry.each(f"BOD-3.{shape.length}", unlimited, shape.length)
            yield from entry.each("BOD-3.stream", STREAMS)
    completions = ENTRIES["completions"]
    yield from completions.each("BOD-3.batch", BATCHES, "prompt")
    for name, more in BESIDE_A_BATCH.items():
        some = {it: {"prompt": BATCHES[it], **more} for it in ("two", "rows", "empty-row-last")}
        yield from completions.each(f"BOD-3.batch+{name}", some)


def a_costly_request_stalls_no_other(engine: Subject) -> Iterator[Check]:
    def plan(engine: Subject, entry: Entry, label: str, changes: Changes) -> Plan:
        usual = entry if entry.shape.length else ENTRIES["chat"]
        plain = usual.request(engine, dict.fromkeys(usual.shape.texts, "hullo"))
        # A slow control would excuse a stall: the first of its kind, or one that is sent while an
        # earlier round's work goes on. So there are two, and neither is ever sent again.
        first = Send(usual.request(engine), "control")
        alone = Send(plain, "control", evidence=[has_result()])
        costly = dataclasses.replace(entry.request(engine, changes), costly=True)
        case = Send(costly, "either", about={f"costly-{label}": entry.words(f"costly {label}")})
        controls, quick = [*entry.controls(engine), first, alone], [is_not_held_up(first, alone)]

        def in_round(number: int) -> Scenario:
            """One slow reply may be the machine's doing, so only the last round can fail."""
            rules, evidence = (quick, []) if number == ROUNDS else ([], quick)
            watchers = (Send(plain, "bystander", rules, evidence) for _ in range(WATCHERS))
            return Scenario([*controls, (case, *watchers)])

        return FirstOf(*map(in_round, range(1, ROUNDS + 1)))

    for route, table in COSTLY.items():
        for label, changes in table.items():
            yield ENTRIES[route].check(f"BOD-4.{label}", plan, ENTRIES[route], label, changes)


@rule
def is_not_held_up(answer: Answer, *alone: Answer) -> None:
    usual = min((it.reply.seconds for it in alone if it.reply.seconds is not None), default=None)
    if (beside := answer.reply.seconds) is None or usual is None:
        raise Unsupported("the target does not say how long a request took")
    expected = f"a plain request takes at most {STALL.ratio} times its {usual:.3f} s alone"
    holds = beside <= max(STALL.seconds, STALL.ratio * usual)
    expect(holds, expected, f"a plain request is held up for {beside:.1f} s", "hang")


suite = Suite("bodies", any_body_is_served_or_rejected, a_costly_request_stalls_no_other)
