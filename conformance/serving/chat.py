"""The `chat` guard: an everyday conversation is served, and any other is served or rejected."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.contract.routes import ROUTES

from ..cases.bodies import WHOLE_BODIES, dialogue, on_its_route, turns
from ..cases.entries import MISSING, Changes, Costly, Entry, Variation
from ..cases.kinds import SURROGATE
from ..cases.retries import NEW_WORD, Retry, after_a_refusal, retries
from ..cases.rules import fits
from ..cases.shapes import nested, reshaped
from ..cases.subject import Subject
from ..cases.suite import Rows, Suite
from ..cases.variants import RESPONSE_FORMATS

suite = Suite("chat")


def orders(*roles: str) -> dict[str, Any]:
    """Each role alone and before each other, and some longer runs."""
    short = (each for count in (1, 2) for each in itertools.product(roles, repeat=count))
    longer = ("system user assistant", "user assistant user", "user system user", "user user user")
    return {"-".join(each): turns(*each) for each in (*short, *map(str.split, longer))}


def text_part(text: Any = "a", kind: str = "text") -> dict[str, Any]:
    return {"type": kind, "text": text}


CHAT = Entry("chat")
ENTRIES = [CHAT, Entry("responses", {"input": turns("user")}), Entry("messages")]
_NO_TEXT = dict.fromkeys(ROUTES["tokenize"].texts, MISSING)
TOKENIZE = Entry("tokenize", {**_NO_TEXT, "messages": turns("user")})
TEXT_PARTS = {"chat": "text", "responses": "input_text", "messages": "text"}
# Where each API takes a system message, if not as a turn.
SYSTEM = {"responses": "instructions", "messages": "system"}
ROLES = {"unknown": "narrator", "upper-case": "USER", "function": "function", "odd": SURROGATE}
LENGTHS: dict[str, Any] = {
    "none": [],
    "21": dialogue(21),
    "2001": Costly(lambda _: dialogue(2001)),
    "all-empty": turns("system", "user", "assistant", "user", content=""),
    "all-null": turns("system", "user", "assistant", "user", content=None),
    "no-parts": turns("system", "user", "assistant", "user", content=[]),
    "empty-answer": [*turns("user"), *turns("assistant", content="")],
    "null-answer": [*turns("user"), *turns("assistant", content=None), *turns("user")],
}


def contents(kind: str) -> dict[str, Any]:
    part = text_part(kind=kind)
    return {
        "two-parts": [part, part],
        "1025-parts": [part] * 1025,
        "bare-text": ["a", part],
        "bare-part": part,
        "nested-parts": [[part]],
        "deep": nested("[", "]", 20_000),
        **{
            f"{each}-alone": [{"type": each}]
            for each in ("unknown", "refusal", "thinking", "file", "output_text", "document")
        },
        "refusal": [{"type": "refusal", "refusal": "a"}],
        "thinking": [{"type": "thinking", "thinking": "a", "signature": "a"}, part],
        "cached": [{**part, "cache_control": {"type": "ephemeral"}}],
    }


# What else a message of a real client carries.
_CARRIED: dict[str, Any] = {"text": "a", "null": None, "object": {}}
EXTRAS: dict[str, Changes] = {
    f"{name}.{label}": {
        "messages": [*turns("user"), {**turns("assistant")[0], name: value}, *turns("user")]
    }
    for name in ("name", "reasoning_content", "reasoning", "refusal", "audio", "function_call")
    for label, value in _CARRIED.items()
}
ENDINGS: dict[str, Changes] = {
    f"{last}.{label}": {"messages": messages, **dict(zip(names, values, strict=True))}
    for last, messages in {
        "user": turns("user"),
        "assistant": turns("user", "assistant"),
        "empty": LENGTHS["empty-answer"],
        "null": [*turns("user"), *turns("assistant", content=None)],
        "parts": turns("user", "assistant", content=[text_part()]),
        "nothing": [],
    }.items()
    for names in [("add_generation_prompt", "continue_final_message", "echo")]
    for label, values in {
        "closed": (False, False, False),
        "continued": (False, True, False),
        "both": (True, True, False),
        "echoed": (False, True, True),
    }.items()
}
TEMPLATES = {
    "ordinary": "{% for m in messages %}{{ m.content }}{% endfor %}",
    "empty": "",
    "no-output": "{# a #}",
    "unclosed": "{% for m in messages %}",
    "raises": "{{ raise_exception('a') }}",
    "undefined": "{{ a.b.c }}",
    "divides-by-zero": "{{ 1 // 0 }}",
    "recursive": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "long-output": "{{ 'a ' * 500000 }}",
}
# A template's own switches, and the names that the code around it has taken.
OPTIONS: dict[str, Any] = {
    "empty": {},
    "list": [],
    "text": "a",
    "empty-key": {"": 1},
    "deep": nested('{"a":', "}", 20_000),
    **{
        f"{name}.{label}": {name: value}
        for name in (
            "enable_thinking thinking reasoning_effort tokenize chat_template messages "
            "conversation tools documents add_generation_prompt continue_final_message "
            "return_dict return_tensors padding truncation max_length bos_token self"
        ).split()
        for label, value in {"true": True, "false": False, "text": "a", "null": None}.items()
    },
}
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "unknown")
_SAID = {"role": "assistant", "content": [text_part("a", "output_text")]}
OF_EACH_API: dict[str, dict[str, Changes]] = {
    "chat": {
        **{f"effort-{each}": {"reasoning_effort": each} for each in EFFORTS},
        **{f"format-{k}": {"response_format": v} for k, v in RESPONSE_FORMATS.items()},
        "documents": {"documents": [{"title": "a", "text": "b"}]},
        "prediction": {"prediction": {"type": "content", "content": "a"}},
        "modalities": {"modalities": ["text", "audio"], "audio": {"voice": "a", "format": "wav"}},
        "metadata": {"metadata": {"a": "b"}, "store": False, "service_tier": "auto"},
    },
    "responses": {
        **{f"effort-{each}": {"reasoning": {"effort": each}} for each in EFFORTS},
        **{f"format-{k}": {"text": {"format": v}} for k, v in RESPONSE_FORMATS.items()},
        "logprobs": {"include": ["message.output_text.logprobs"], "top_logprobs": 2},
        "truncation": {"truncation": "auto"},
        "reasoning-item": {"input": [{"type": "reasoning", "id": "a", "summary": []}]},
        "reference-item": {"input": [{"type": "item_reference", "id": "a"}]},
        "earlier-output": {"input": [*turns("user"), {"type": "message", **_SAID}, *turns("user")]},
    },
    "messages": {
        "system-parts": {"system": [text_part()]},
        "system-no-parts": {"system": []},
        "no-thinking": {"thinking": {"type": "disabled"}},
        **{
            f"budget-{each}": {"thinking": {"type": "enabled", "budget_tokens": each}}
            for each in (-1, 0, 1024, 2**63)
        },
        "metadata": {"metadata": {"user_id": "a"}},
    },
}


# Real templates refuse other orders of roles, and real servers differ on the other options.
EVERYDAY_ORDERS = ("user", "user-assistant-user")
EVERYDAY_EXTRAS = ("name.text", "refusal.null", "function_call.null")
EVERYDAY_OPTIONS = {
    "responses": ("earlier-output",),
    "messages": ("system-parts", "no-thinking", "metadata"),
}


def everyday_conversations(engine: Subject) -> Rows[Variation]:
    for route, kind in TEXT_PARTS.items():
        entry, key = Entry(route), ROUTES[route].conversation
        longer = {str(count): dialogue(count) for count in (3, 5, 13)}
        yield from entry.each("turns", {"one": turns("user", content="a b"), **longer}, key)
        in_parts = turns("user", content=[text_part(kind=kind)])
        yield from entry.each("content", {"one-part": in_parts}, key)
        uses: dict[str, Changes] = {"stream": {"stream": True}}
        for label, messages in {"system": dialogue(1), "system+turns": dialogue(5)}.items():
            if entry.route in SYSTEM:
                uses[label] = {SYSTEM[entry.route]: "Be brief.", key: messages}
            else:
                uses[label] = {key: [*turns("system", content="Be brief."), *messages]}
        yield from entry.each("use", uses)


def other_values(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES:
        yield from entry.each("turns", {"number": 5, "fractions": [0.5]}, entry.shape.conversation)


def any_conversations(engine: Subject) -> Rows[Variation]:
    for entry in (*ENTRIES, TOKENIZE):
        key, kind = entry.shape.conversation, TEXT_PARTS.get(entry.route, "text")
        more = ("tool", "developer") if entry is CHAT else ()
        # The API of messages has no system turn.
        usual = EVERYDAY_ORDERS if entry.route == "messages" else (*EVERYDAY_ORDERS, "system-user")
        table = orders("system", "user", "assistant", *more)
        yield from entry.each("order", table, key, everyday=usual)
        yield from entry.each("role", ROLES, f"{key}.0.role")
        yield from entry.each("turns", LENGTHS, key, everyday=["21"])
        parts = ("two-parts", "cached") if entry.route == "messages" else ("two-parts",)
        yield from entry.each("content", contents(kind), f"{key}.0.content", everyday=parts)
        if entry.shape.length:
            yield from reshaped(entry, {key: turns("user", content=[text_part(kind=kind)])})
        options = OF_EACH_API.get(entry.route, {})
        yield from entry.each("option", options, everyday=EVERYDAY_OPTIONS.get(entry.route, ()))
    yield from CHAT.each("message", EXTRAS, everyday=EVERYDAY_EXTRAS)
    yield from CHAT.each("ending", ENDINGS)
    yield from CHAT.each("chat_template", TEMPLATES, "chat_template")
    yield from CHAT.each("inner-template", TEMPLATES, "chat_template_kwargs.chat_template")
    yield from CHAT.each("chat_template_kwargs", OPTIONS, "chat_template_kwargs")


@suite.check("CHA-1", cases=everyday_conversations, needs=WHOLE_BODIES)
@suite.check("CHA-2", cases=other_values, needs=WHOLE_BODIES)
@suite.check("CHA-3", cases=any_conversations, needs=WHOLE_BODIES)
def a_conversation_is_served_or_rejected_by_its_class(engine: Subject, case: Variation) -> Plan:
    return on_its_route(engine, case)


def mended_formats(engine: Subject) -> Rows[Retry]:
    named = {"name": "a", "schema": {"type": "string", "enum": [NEW_WORD]}}
    formats: dict[str, Changes] = {
        "chat": {"response_format": {"type": "json_schema", "json_schema": named}},
        "responses": {"text": {"format": {"type": "json_schema", **named}}},
    }
    for route, shared in formats.items():
        for name, case in retries(Entry(route), "schema", shared):
            yield name, dataclasses.replace(case, evidence=[fits(r'\s*"[a-z]+"\s*', 0)])


@suite.check("CHA-3", cases=mended_formats, needs=WHOLE_BODIES)
def a_refusal_does_not_spoil_its_schema(engine: Subject, case: Retry) -> Plan:
    return after_a_refusal(engine, case)
