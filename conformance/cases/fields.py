"""Each request field, described once. Its checks follow from its kind."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Capability, Config, Expectation, Request

from .constraints import CONSTRAINTS
from .kinds import KINDS, OUTSIDE, Value, ordinary_values
from .live import Client, among_bystanders
from .rules import has_length
from .subject import FAVOURED, Subject, single
from .suite import Row, Rows, Table, on_every_route

RANDOM = {"temperature": 1.0}
BEAMS = {"use_beam_search": True, "n": 2}
"""Only with these does an engine read `length_penalty`."""
WRONG_TYPES = ("whole-float", "true", "text")
EVERYWHERE = {"rows", "wraps-32", "size-128", "size-1025", "context+1", "2e63", "2e64", "nan"}
EVERYWHERE |= {"size-0", "surrogate", "million", "null-item"}
NUMBERS = {"count": 2, "length": 2, "integer": 2, "float": 0.5}
"""By kind, a value that is seldom a field's default, and so switches it on."""
OF_THE_PROMPT = ("prompts", "prompt_is_token_ids")
_QUICK = 64  # No count or length up to this makes a request slow.


@dataclasses.dataclass(frozen=True)
class Field:
    kind: str
    ordinary: Any = None
    """A harmless value, or a function of the engine. None if the kit does not know the field."""
    everyday: tuple[Any, ...] = ()
    """More values that clients send. An engine that has the field must serve them."""
    given: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The other fields that switch its code on."""
    expected: Mapping[str, Expectation] = dataclasses.field(default_factory=dict)
    """By label, where the field differs from its kind."""
    costly: bool = False
    """A large value may be legal and merely slow."""

    def harmless(self, engine: Subject) -> list[Any]:
        if self.ordinary is None:
            return ordinary_values(engine, self.kind)
        first = self.ordinary(engine) if callable(self.ordinary) else self.ordinary
        return [first, *self.everyday[:1]]


def _one_token(engine: Subject) -> list[int]:
    return [engine.token]


NOT_FINITE: dict[str, Expectation] = {"inf": "invalid", "minus-inf": "invalid"}
NO_SUCH_COUNT: dict[str, Expectation] = {"minus-2": "invalid", "2e63": "invalid", "2e64": "invalid"}
# A stop token that does not exist is never met, so an engine may overlook it.
HARMLESS: dict[str, Expectation] = dict.fromkeys([*OUTSIDE, "input-only", "fraction"], "either")

# A name is the parameter's, then a "+" and a label if it is one of several uses.
FIELDS = {
    "allowed_token_ids": Field("token_ids", _one_token),
    "logprob_token_ids": Field("token_ids", _one_token),
    "stop_token_ids": Field("token_ids", _one_token, expected=HARMLESS),
    "stop_token_ids+min_tokens": Field("token_ids", _one_token, (), {"min_tokens": 1}, HARMLESS),
    "logit_bias": Field("token_map", lambda engine: {str(engine.token + 1): 1.0}),
    "max_tokens": Field("length", 2, (16, 50), costly=True),
    "min_tokens": Field("length", 1, (2,)),
    "truncate_prompt_tokens": Field("length", 1, (2, 50)),
    "n": Field("count", 1, (), RANDOM, NO_SUCH_COUNT, costly=True),
    "top_k": Field("count", 2, (10, 50), RANDOM),
    "logprobs": Field("count", 1, (2, 5)),
    "prompt_logprobs": Field("count", 1, (2, 5)),
    "seed": Field("integer", 1, (42, 5000, 1_234_567_890), RANDOM),
    "priority": Field("integer", 0),
    "temperature": Field("float", 0.5, (0.1, 0.7), expected=NOT_FINITE),
    "top_p": Field("float", 0.9, (0.1, 0.95), RANDOM),
    "min_p": Field("float", 0.1, (0.05, 0.3), RANDOM, {"whole": "either"}),
    "repetition_penalty": Field("float", 1.1, (1.05, 1.5), RANDOM, NOT_FINITE),
    "presence_penalty": Field("float", 0.5, (0.1, 1.5), RANDOM, NOT_FINITE),
    "frequency_penalty": Field("float", 0.5, (0.1, 1.5), RANDOM, NOT_FINITE),
    "stop": Field("texts", ["zz"], (["\n\n"], ["The end of the answer."])),
    "bad_words": Field("texts", ["zz"]),
    "cache_salt": Field("text", "salt", ("0123456789abcdef" * 2,)),
}


def fields_of(engine: Subject) -> dict[str, Field]:
    known = {
        name: field
        for name, field in FIELDS.items()
        if engine.knows(name.partition("+")[0], *field.given)
    }
    # Nothing is known of what the others mean, so any value may be served, refused or slow.
    others = {
        name: Field(kind, given=RANDOM, costly=True)
        for name, kind in sorted(engine.described.fields.items())
        if name not in (*FIELDS, *CONSTRAINTS, *OF_THE_PROMPT)
        and re.fullmatch(r"[\w.-]{1,80}", name)
    }
    return known | others | dict(_among_siblings(others))


def _among_siblings(fields: Mapping[str, Field]) -> Iterator[tuple[str, Field]]:
    """A number in a nested object may be read only once the object's other numbers are set."""
    numbers = {name: each for name, each in fields.items() if each.kind in NUMBERS}
    for name, field in numbers.items():
        parent = name.rpartition(".")[0]
        siblings = {
            other: NUMBERS[each.kind]
            for other, each in numbers.items()
            if other != name and other.rpartition(".")[0] == parent
        }
        if parent and siblings:
            yield f"{name}+siblings", dataclasses.replace(field, given=RANDOM | siblings)


def may_be_slow(engine: Subject, name: str, field: Field, value: Any) -> bool:
    """Otherwise a missed deadline is a hang. Zero, null or less may mean that there is no limit."""
    small = isinstance(value, bool | str) or (
        isinstance(value, int | float) and 0 < value <= _QUICK
    )
    small = small or (isinstance(value, list | dict) and len(value) <= _QUICK)
    # A stand-in model is never slow.
    return field.costly and not small and (name == "n" or not engine.described.cpu_only)


def with_value(engine: Subject, name: str, field: Field, value: Any) -> Request:
    request = engine.request(**{**field.given, name.partition("+")[0]: value})
    slow = may_be_slow(engine, name, field, value)
    streamed = slow and name == "max_tokens" and engine.can(Capability.STREAMING)
    return dataclasses.replace(request, costly=slow, stream=streamed)


def ordinary_requests(engine: Subject, name: str, field: Field) -> list[Request]:
    return [with_value(engine, name, field, each) for each in field.harmless(engine)]


@dataclasses.dataclass(frozen=True)
class Setting(Row):
    """One value in one field."""

    name: str
    field: Field
    value: Value


def settings(guard: str) -> Table[Setting]:
    """Each value of this guard, in each field of the value's kind."""

    def rows(engine: Subject) -> Rows[Setting]:
        for name, field in fields_of(engine).items():
            known = field.ordinary is not None
            for value in (each for each in _values_of(field) if each.guard == guard):
                usual = field.expected.get(value.label, value.expectation)
                config = dataclasses.replace(config_of(engine, value), sampler=_masks(name, value))
                case = Setting(
                    name, field, value, expectation=usual if known else "either", config=config
                )
                if value.label in EVERYWHERE and (known or field.kind == "token_ids"):
                    yield from on_every_route(engine, f"{name}.{value.label}", case)
                else:
                    yield f"{name}.{value.label}", case

    return rows


def _values_of(field: Field) -> Iterator[Value]:
    # Each failure costs a restart, and a fraction shows whether a field's type is checked.
    every_type = field.ordinary is not None or field.kind == "boolean"
    yield from (each for each in KINDS[field.kind] if every_type or each.label not in WRONG_TYPES)
    guard = {"length": "lengths", "count": "limits", "texts": "limits"}.get(field.kind, "numbers")
    for number, value in enumerate(field.everyday, 1):
        yield Value(guard, f"everyday-{number}", "valid", value)


def with_setting(engine: Subject, case: Setting) -> Plan:
    name, field, value = case.name, case.field, case.value
    sent, ordinary = value.at(engine), ordinary_requests(engine, name, field)
    may_wrap = name == "stop_token_ids" and value.label in ("from-the-end", "wraps-32", "wraps-64")
    if may_wrap and engine.can(Capability.LOGITS):
        request = engine.request(
            None, engine.leaning_to("a"), stop_token_ids=sent[1:], max_tokens=3
        )
        return single(engine, request, case.role, ordinary, [has_length(3, 3)])
    role = "either" if _has_its_own_rule(engine, name, sent) else case.role
    scenario = single(engine, with_value(engine, name, field, sent), role, ordinary)
    return at_the_next_row(engine, scenario, sent[-1]) if _masks(name, value) else scenario


def _masks(name: str, value: Value) -> bool:
    """Such an ID is harmless until the sampler masks it, so only the engine's own shows harm."""
    return name == "stop_token_ids+min_tokens" and value.label in (*OUTSIDE, "input-only")


def _has_its_own_rule(engine: Subject, name: str, sent: Any) -> bool:
    named = sent if isinstance(sent, dict) else [str(sent)]
    return any(str(each) in named for each in engine.described.also_legal.get(name, ()))


def config_of(engine: Subject, value: Value) -> Config:
    sized = value.label.startswith("size-") and engine.can(Capability.VOCAB_COST)
    # A vocabulary of this size has enough distinct IDs to pass every cap.
    return Config(narrow=value.label == "input-only", vocab_size=2048 if sized else None)


def at_the_next_row(engine: Subject, scenario: Scenario, token: int) -> Plan:
    """Masking an ID past the logits lands in a neighbour's row, so the neighbours want that one."""
    if not (engine.can(Capability.LOGITS) and engine.can(Capability.BATCH)):
        return scenario
    if not -engine.rows <= token < 2 * engine.rows:
        return scenario
    logits = {token % engine.rows: FAVOURED}
    *controls, last = scenario.sends
    assert isinstance(last.call, Request)
    last = dataclasses.replace(last, call=dataclasses.replace(last.call, logits=logits))
    scenario = dataclasses.replace(scenario, steps=[*controls, last])
    return among_bystanders(Client(engine), scenario, logits)
