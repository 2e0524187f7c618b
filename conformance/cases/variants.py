"""Every variant of a server's enumerated options."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pytest_vllm_guards.contract.scenario import Check, Scenario

from .single import case, on_every_route, single
from .subject import Subject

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


def variant_checks(engine: Subject) -> Iterator[Check]:
    def check(name: str, label: str, value: Any) -> Check:
        def plan(engine: Subject) -> Scenario:
            return single(engine, engine.request(**{name: value}), "either", [engine.request()])

        return case("limits", f"{name}.is.{label}", "either", plan)

    if engine.described.routes:  # Only a server has it.
        for label, value in RESPONSE_FORMATS.items():
            yield from on_every_route(engine, check("response_format", label, value))
    for name, values in engine.described.route_variants.get("completions", {}).items():
        yield from (check(name, str(each), each) for each in values)
