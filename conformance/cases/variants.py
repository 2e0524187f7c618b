"""Every variant of a server's enumerated options."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Expectation, Request

from .rules import fits
from .single import case, single
from .subject import Subject
from .suite import dotted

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
    described = engine.described
    for chat in (False, True) if "chat" in described.routes else (False,):
        if described.routes or engine.knows("prompts"):  # Only a server has the field.
            usual = [RESPONSE_FORMATS[each] for each in ("json_object", "text")]
            for label, value in RESPONSE_FORMATS.items():
                yield _check("response_format", label, value, usual, chat)
        listed = described.route_variants.get("chat" if chat else "completions", {})
        for name, values in listed.items():
            if name.partition(".")[0] != "response_format":
                yield from (_check(name, str(each), each, values, chat) for each in values)


def _check(name: str, label: str, value: Any, usual: Sequence[Any], chat: bool) -> Check:
    """To refuse a variant counts only on an engine that serves one of the `usual` ones."""
    is_default = value == RESPONSE_FORMATS["text"]
    expectation: Expectation = "valid" if is_default else "either"

    def plan(engine: Subject) -> Scenario:
        logits = engine.leaning_to("z") if is_default else {}

        def request(**params: Any) -> Request:
            made = engine.request("hello" if chat else None, logits, **params)
            return dataclasses.replace(made, form="chat" if chat else "plain")

        ordinary = [request(**{name: each}) for each in usual]
        rules = [fits("z+", 0)] if logits else []
        free = [Send(request(), "control", evidence=rules)]
        return single(engine, request(**{name: value}), expectation, ordinary, rules, controls=free)

    return case("limits", dotted("chat" * chat, name, "is", label), expectation, plan)
