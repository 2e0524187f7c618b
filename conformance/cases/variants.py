"""Every variant of a server's enumerated options."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from pytest_vllm_guards.contract import Expectation

from .subject import Subject
from .suite import Row, Rows, dotted

_SCHEMA = {"name": "a", "schema": {"type": "boolean"}}
_TAG = {"begin": "<f>", "schema": {"type": "boolean"}, "end": "</f>"}
RESPONSE_FORMATS: dict[str, dict[str, Any]] = {
    "text": {"type": "text"},
    "json_object": {"type": "json_object"},
    "json_schema": {"type": "json_schema", "json_schema": _SCHEMA},
    "strict": {"type": "json_schema", "json_schema": {**_SCHEMA, "strict": True}},
    "flat-schema": {"type": "json_schema", **_SCHEMA},
    "no-schema": {"type": "json_schema", "json_schema": {"name": "a"}},
    "json_schema-alone": {"type": "json_schema"},
    "structural_tag": {"type": "structural_tag", "structures": [_TAG], "triggers": ["<f"]},
    "structural_tag-alone": {"type": "structural_tag"},
    "unknown": {"type": "a"},
    "no-type": {},
}


@dataclasses.dataclass(frozen=True)
class Variant(Row):
    name: str
    value: Any
    usual: Sequence[Any]
    """To refuse a variant counts only on an engine that serves one of these."""
    chat: bool


def variants(engine: Subject) -> Rows[Variant]:
    described = engine.described
    for route in ("", "chat") if "chat" in described.routes else ("",):
        if described.routes or engine.knows("prompts"):  # Only a server has the field.
            usual = [RESPONSE_FORMATS[each] for each in ("json_object", "text")]
            for label, value in RESPONSE_FORMATS.items():
                role: Expectation = "valid" if label == "text" else "either"
                case = Variant("response_format", value, usual, bool(route), expectation=role)
                yield dotted(route, "response_format.is", label), case
        for name, values in described.route_variants.get(route or "completions", {}).items():
            for word in values if name.partition(".")[0] != "response_format" else ():
                case = Variant(name, word, values, bool(route), expectation="either")
                yield dotted(route, name, "is", str(word)), case
