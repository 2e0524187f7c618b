"""The `numbers` guard: values at the edges of their types, and of the wrong type."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Expectation

from ..cases.fields import Field, field_checks, fields_of, ordinary_requests, with_value
from ..cases.kinds import SURROGATE
from ..cases.prompts import prompt_id_checks
from ..cases.single import case, on_every_route, single
from ..cases.subject import Subject
from ..cases.suite import Suite

TEXTS: dict[str, tuple[Expectation, str]] = {
    "astral": ("valid", "a \U0001f600"),
    "surrogate": ("either", SURROGATE),
    "nul": ("either", "a\0b"),
}
OBJECTS = ("response_format", "stream_options", "structured_outputs")  # Fields never name these.


def text_checks(engine: Subject) -> Iterator[Check]:
    def check(label: str, expectation: Expectation, text: str, chat: bool) -> Check:
        def plan(engine: Subject) -> Scenario:
            request, ordinary = (
                dataclasses.replace(engine.request(each), form="chat" if chat else "plain")
                for each in (text, "a b c")
            )
            return single(engine, request, expectation, [ordinary])

        return case("numbers", f"{'message' if chat else 'text'}.{label}", expectation, plan)

    return (check(label, *row, chat) for label, row in TEXTS.items() for chat in (False, True))


def json_checks(engine: Subject) -> Iterator[Check]:
    """What a server's clients can write: null for any field, and a number for a nested object."""

    def check(name: str, field: Field, value: int | None) -> Check:
        def plan(engine: Subject) -> Scenario:
            ordinary = [engine.request()] if value else ordinary_requests(engine, name, field)
            return single(engine, with_value(engine, name, field, value), "either", ordinary)

        return case("numbers", f"{name}.{'number' if value else 'null'}", "either", plan)

    if engine.described.routes:
        fields = fields_of(engine)
        yield from (check(name, field, None) for name, field in fields.items())
        for name in sorted({*OBJECTS, *(each.partition(".")[0] for each in fields)} - {*fields}):
            nested = check(name, Field("object"), 1)
            yield from on_every_route(engine, nested) if name in OBJECTS else [nested]


suite = Suite("numbers", text_checks, prompt_id_checks, field_checks, json_checks)
