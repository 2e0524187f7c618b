"""The `numbers` guard: values at the edges of their types, and of the wrong type."""

from __future__ import annotations

import dataclasses
from typing import Literal

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Expectation

from ..cases import fields, prompts
from ..cases.kinds import FLOATS, SURROGATE
from ..cases.subject import Subject, single
from ..cases.suite import Row, Rows, Suite, on_every_route

suite = Suite("numbers")

TEXTS: dict[str, tuple[Expectation, str]] = {
    "astral": ("valid", "a \U0001f600"),
    "surrogate": ("either", SURROGATE),
    "nul": ("either", "a\0b"),
}
OBJECTS = ("response_format", "stream_options", "structured_outputs")  # Fields never name these.


@dataclasses.dataclass(frozen=True)
class Text(Row):
    text: str
    form: Literal["plain", "chat"]


def texts(engine: Subject) -> Rows[Text]:
    for label, (expectation, text) in TEXTS.items():
        yield f"text.{label}", Text(text, "plain", expectation=expectation)
        yield f"message.{label}", Text(text, "chat", expectation=expectation)


@suite.check("NUM-1", "NUM-3", cases=texts)
def any_well_formed_text_is_served(engine: Subject, case: Text) -> Scenario:
    request, ordinary = (
        dataclasses.replace(engine.request(each), form=case.form) for each in (case.text, "a b c")
    )
    return single(engine, request, case.role, [ordinary])


@suite.check("NUM-2", "NUM-3", cases=prompts.tokens("numbers"))
def a_token_of_a_prompt_is_a_whole_number(engine: Subject, case: prompts.Token) -> Scenario:
    return prompts.with_token(engine, case)


def length_penalties(engine: Subject) -> Rows[fields.Setting]:
    """Not among `fields.FIELDS`, which go to each route: a token route has no beam search."""
    field = fields.Field("float", 1.0, given=fields.BEAMS)
    for value in FLOATS if engine.knows("length_penalty", *field.given) else ():
        role = fields.NOT_FINITE.get(value.label, value.expectation)
        case = fields.Setting("length_penalty", field, value, expectation=role)
        yield f"length_penalty+beam_search.{value.label}", case


@suite.check("NUM-1", "NUM-2", "NUM-3", cases=fields.settings("numbers"))
@suite.check("NUM-2", "NUM-3", cases=length_penalties)
def a_value_is_held_to_its_type(engine: Subject, case: fields.Setting) -> Plan:
    return fields.with_setting(engine, case)


def nulls(engine: Subject) -> Rows[tuple[str, fields.Field]]:
    if engine.described.routes:  # Only the clients of a server write JSON.
        yield from ((f"{it[0]}.null", it) for it in fields.fields_of(engine).items())


@suite.check("NUM-3", cases=nulls)
def null_in_a_field_does_no_harm(engine: Subject, case: tuple[str, fields.Field]) -> Scenario:
    ordinary = fields.ordinary_requests(engine, *case)
    return single(engine, fields.with_value(engine, *case, None), "either", ordinary)


@dataclasses.dataclass(frozen=True)
class Nested(Row):
    name: str


def objects(engine: Subject) -> Rows[Nested]:
    if engine.described.routes:
        known = fields.fields_of(engine)
        for name in sorted({*OBJECTS, *(each.partition(".")[0] for each in known)} - {*known}):
            label, case = f"{name}.number", Nested(name)
            yield from on_every_route(engine, label, case) if name in OBJECTS else [(label, case)]


@suite.check("NUM-3", cases=objects)
def a_number_for_an_object_does_no_harm(engine: Subject, case: Nested) -> Scenario:
    request = engine.request(**{case.name: 1})
    return single(engine, request, "either", [engine.request()])
