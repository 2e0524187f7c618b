"""The kinds and edges of the hardened guards, in the fields of every other route."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.contract import Request

from .entries import Changes, Costly, Entry
from .fields import EVERYWHERE, FIELDS, RANDOM, Field, may_be_slow
from .kinds import KINDS, Value
from .subject import Subject

# What a field that is known only by its type is tried with.
TELLING = EVERYWHERE - {"wraps-32", "size-128", "2e64"} | {"minus-1", "zero", "empty", "inf"}
OWN = {
    "top_logprobs": Field("count", 1, given={"logprobs": True}),
    "logprob_token_ids": Field("token_ids", lambda it: [it.token], given={"logprobs": True}),
    "tokens": Field("token_ids", lambda engine: [engine.token]),
    "encoding_format": Field("text", "float"),
}
_NAME = re.compile(r"[a-z][\w-]*(\.[a-z][\w-]*)?")
# In a field with such a name, even "a" could be taken for something to open.
_ADDRESS = re.compile(r"ur[il]|path|file|dir|host|port|addr|endpoint|lora|image|audio|video")


def route_field_checks(engine: Subject, entry: Entry, requirement: str) -> Iterator[Check]:
    shape, described = entry.shape, engine.described
    variants = described.route_variants.get(entry.route, {})
    for name, kind in {**described.route_fields.get(entry.route, {}), **shape.fields}.items():
        is_address = kind in ("text", "texts") and _ADDRESS.search(name)
        if _NAME.fullmatch(name) and name not in _taken(entry) and not is_address:
            sampled = RANDOM if shape.length else {}
            unknown = Field(kind, variants.get(name, [None])[0], given=sampled, costly=True)
            field = OWN.get(name) or FIELDS.get(name) or unknown
            for value in KINDS[kind]:
                if name in shape.fields or value.label in TELLING or kind == "boolean":
                    yield _check(entry, f"{requirement}.{name}.{value.label}", name, field, value)
    for name, words in variants.items():
        for word in words:
            field, value = Field("text", words[0]), Value("", word, "either", word)
            yield _check(entry, f"{requirement}.{name}.is.{word}", name, field, value)


def _taken(entry: Entry) -> set[str]:
    return {*entry.shape.probe, entry.shape.conversation} - {*entry.shape.fields}


def _check(entry: Entry, check: str, name: str, field: Field, value: Value) -> Check:
    def changes(engine: Subject, sent: Any) -> Changes:
        slow = entry.shape.length and may_be_slow(engine, name, field, sent)
        return {**field.given, name: Costly(sent) if slow else sent}

    def request(engine: Subject) -> Request:
        return entry.request(engine, changes(engine, value.at(engine)))

    def ordinary(engine: Subject) -> list[Changes]:
        values = [entry.shape.probe[name]] if name == entry.shape.length else field.harmless(engine)
        return [changes(engine, each) for each in values]

    return entry.case(check, request, {name: value.value}, ordinary)
