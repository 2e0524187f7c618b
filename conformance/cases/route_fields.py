"""The kinds and edges of the hardened guards, in the fields of every other route."""

from __future__ import annotations

import re
from typing import Any

from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.contract.routes import POOLING

from .entries import Changes, Costly, Entry, Variation
from .fields import BEAMS, EVERYWHERE, FIELDS, NOT_FINITE, RANDOM, Field, may_be_slow
from .kinds import FLOATS, KINDS, Value
from .subject import Subject
from .suite import Rows

# What a field that is known only by its type is tried with.
TELLING = EVERYWHERE - {"wraps-32", "size-128", "2e64"} | {"minus-1", "zero", "empty", "inf"}
OWN = {
    "length_penalty": Field("float", 1.0, given=BEAMS),
    "top_logprobs": Field("count", 1, given={"logprobs": True}),
    "logprob_token_ids": Field("token_ids", lambda it: [it.token], given={"logprobs": True}),
    "tokens": Field("token_ids", lambda engine: [engine.token]),
    "encoding_format": Field("text", "float"),
}
_NAME = re.compile(r"[a-z][\w-]*(\.[a-z][\w-]*)?")
# In a field with such a name, even "a" could be taken for something to open.
_ADDRESS = re.compile(r"ur[il]|path|file|dir|host|port|addr|endpoint|lora|image|audio|video")


def route_fields(engine: Subject, entry: Entry) -> Rows[Variation]:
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
                    yield _row(entry, f"{name}.{value.label}", name, field, value)
    for name, words in variants.items():
        for word in words:
            field, value = Field("text", words[0]), Value("", word, "either", word)
            yield _row(entry, f"{name}.is.{word}", name, field, value)


def penalties_that_are_no_json(engine: Subject, entry: Entry) -> Rows[Variation]:
    """JSON has no NaN and no infinity. A server that reads them must not rank beams by them."""
    name, fields = "length_penalty", engine.described.route_fields.get(entry.route, {})
    if name in fields and "use_beam_search" in fields:
        for value in (it for it in FLOATS if it.label in ("nan", *NOT_FINITE)):
            yield _row(entry, f"{name}+beam_search.{value.label}", name, OWN[name], value)


def _taken(entry: Entry) -> set[str]:
    return {*entry.shape.probe, entry.shape.conversation} - {*entry.shape.fields}


def _row(entry: Entry, label: str, name: str, field: Field, value: Value) -> tuple[str, Variation]:
    def changes(engine: Subject, sent: Any) -> Changes:
        slow = entry.shape.length and may_be_slow(engine, name, field, sent)
        return {**field.given, name: Costly(sent) if slow else sent}

    def request(engine: Subject) -> Request:
        return entry.request(engine, changes(engine, value.at(engine)))

    def ordinary(engine: Subject) -> list[Changes]:
        values = [entry.shape.probe[name]] if name == entry.shape.length else field.harmless(engine)
        return [changes(engine, each) for each in values]

    return entry.row(
        label,
        request=request,
        about={name: value.value},
        ordinary=ordinary,
        optional=True,
        expectation="valid" if _is_everyday(entry, name, field, value) else None,
    )


def _is_everyday(entry: Entry, name: str, field: Field, value: Value) -> bool:
    """As on completions, if the kit knows the field. A pooling model has bounds of its own."""
    known = name in entry.shape.fields and field.ordinary is not None
    return known and value.expectation == "valid" and entry.route not in POOLING
