"""A covering array: each legal edge of a field meets each other field, switched on."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pytest_vllm_guards.checks.covering import Partner
from pytest_vllm_guards.contract import Capability, Request

from .fields import NUMBERS, RANDOM, Field, config_of, fields_of, ordinary_requests, with_value
from .kinds import KINDS, Value, ordinary_values
from .prompts import of_length
from .subject import Subject
from .suite import Row, Rows

# By kind, the labels of the values that an engine may well serve, and that lie next to one that it
# may not. Arithmetic on another field's behalf is what pushes such a value over.
LEGAL = {
    "token_id": "zero last-row",
    "token_ids": "zero last-row size-0 size-128 size-1024",
    "token_map": "zero last-row size-0 size-1024 value-minus-inf value-over-float32",
    "count": "zero minus-1 rows",
    "length": "zero one minus-1 prompt context-1 2e31-1",
    "integer": "zero minus-1 2e31-1 minus-2e63",
    "float": "zero whole under-float32 over-float32",
    "text": "empty long",
    "texts": "empty size-0 size-129",
}
# The last values of a type or of a usual range, which no check sends by themselves.
LAST: dict[str, dict[str, Any]] = {
    "count": {"20": 20, "2e31-1": 2**31 - 1},
    "integer": {"2e32-1": 2**32 - 1, "2e63-1": 2**63 - 1, "2e64-1": 2**64 - 1},
    "float": {"two": 2.0, "minus-2": -2.0},
}
# Where the ordinary value is the default, or would leave no token beside another's.
ON: dict[str, Callable[[Subject], Any]] = {
    "n": lambda engine: 2,
    "priority": lambda engine: 1,
    "allowed_token_ids": lambda engine: [engine.token + each for each in range(4)],
    "stop_token_ids": lambda engine: [engine.token + 3],
    "truncate_prompt_tokens": lambda engine: 2,
}
SWITCHES = ("echo", "ignore_eos")
# One stands for all, because an engine takes one constraint at a time.
LOOSE = {"regex": "[a-z]+", "grammar": "root ::= [a-z]+", "json_schema": '{"type": "string"}'}
HIDING = ("truncate_prompt_tokens",)  # Beside it, the others would never see a long prompt.

_Sent = tuple[Request, list[Request], Mapping[str, Any]]
"""The request, the ordinary ones like it, and what is suspect in it."""


@dataclasses.dataclass(frozen=True)
class Edge(Row):
    sent: Callable[[Subject], _Sent]


def edges(engine: Subject) -> Rows[Edge]:
    yield "", Edge(lambda engine: (engine.request(), [], {}))
    for name in dict.fromkeys(each.name for group in groups(engine) for each in group):
        yield f"{name}.on", Edge(partial(_switched_on, name))
    yield "prompt.one-token", Edge(lambda engine: _prompt(engine, 1))
    yield "prompt.context-2", Edge(lambda engine: _prompt(engine, engine.context - 2))
    for name, field in _fields(engine).items():
        legal = LEGAL.get(field.kind, "").split()
        values = [each for each in KINDS[field.kind] if each.label in legal]
        values += (Value("", k, "either", v) for k, v in LAST.get(field.kind, {}).items())
        for value in values:
            # So many completions are slow by right, and would be so in each pack.
            if not (name == "n" and value.label in ("rows", "20", "2e31-1")):
                sent = partial(_at_the_edge, name, field, value)
                yield f"{name}.{value.label}", Edge(sent, config=config_of(engine, value))


def _at_the_edge(name: str, field: Field, edge: Value, engine: Subject) -> _Sent:
    """The very request of the edge's own check, so that one that kills is sent only once."""
    value, ordinary = edge.at(engine), ordinary_requests(engine, name, field)
    return with_value(engine, name, field, value), ordinary, {name.partition("+")[0]: value}


def _switched_on(name: str, engine: Subject) -> _Sent:
    first, *_ = alike = [it for group in groups(engine) for it in group if it.name == name]
    requests = [engine.request(**{**each.given, name: each.value}) for each in alike]
    if name == "stream":
        requests = [dataclasses.replace(engine.request(), stream=True)]
    return requests[0], requests[1:], {name: first.value}


def _prompt(engine: Subject, length: int) -> _Sent:
    request = of_length(engine, length, max_tokens=2)
    return request, [engine.request()], {"prompt": request.prompt}


def _fields(engine: Subject) -> dict[str, Field]:
    """Each parameter once. A nested number comes with its siblings."""
    fields = fields_of(engine)
    return {
        name: field
        for name, field in fields.items()
        if name.endswith("+siblings") or not ("+" in name or f"{name}+siblings" in fields)
    }


def groups(engine: Subject) -> list[list[Partner]]:
    """A field of unknown meaning may turn the others off, so it shares no pack with a known one."""
    known, values, switches = [], [], []
    for use, field in _fields(engine).items():
        name = use.partition("+")[0]
        if name in SWITCHES:
            known.append(Partner(name, True))
        elif field.kind == "boolean":
            switches.append(Partner(name, True, RANDOM))
            values.append(Partner(name, False, RANDOM))
        elif field.ordinary is None:
            likely = [NUMBERS[field.kind]] if field.kind in NUMBERS else []
            likely += ordinary_values(engine, field.kind)
            values += (Partner(name, each, field.given) for each in likely)
        elif name != "max_tokens":  # Every request has it.
            value = ON[name](engine) if name in ON else field.harmless(engine)[0]
            (values if name in HIDING else known).append(Partner(name, value, field.given))
    known += [Partner(*each) for each in LOOSE.items() if engine.knows(each[0])][:1]
    streamed = [Partner("stream", True), *known] if engine.can(Capability.STREAMING) else []
    return [known, streamed, values, switches]
