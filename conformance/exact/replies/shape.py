"""REP-1 and REP-6: a reply's types, and what names it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.scenario import Scenario, Words
from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.contract.routes import POOLING

from ...cases import agreement, reply_pairs, stored
from ...cases.asked import CHAT, GENERATING, LIMIT, Asked, asked, on_each
from ...cases.bodies import WHOLE_BODIES
from ...cases.bulk import in_bulk
from ...cases.clients import has_the_clients_types
from ...cases.entries import Changes
from ...cases.subject import Subject
from ...cases.suite import Rows, dotted
from .common import ALL_ROUTES, after, alone, probes, suite, with_field


def on_official_routes(engine: Subject) -> Rows[Asked]:
    yield from asked(routes=GENERATING)(engine)
    for label, case in on_each("embeddings").items():
        yield label, case
        yield dotted(label, "base64"), case.also({"encoding_format": "base64", "input": ["a", "b"]})


@suite.check("REP-1.types", cases=on_official_routes, needs=WHOLE_BODIES, oracle="types")
def the_official_client_reads_it(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, has_the_clients_types(), agreement.is_sound_json())


BEYOND_THE_API = ("add_generation_prompt", "repetition_detection", "embed_dtype", "endianness")
"""Who sends one of these asks for a role, a finish reason or an encoding that the API lacks."""


def is_an_ordinary_whole_reply(request: Request) -> bool:
    return not request.params.get("stream") and request.params.keys().isdisjoint(BEYOND_THE_API)


in_bulk(suite, "REP-1.all.json", agreement.is_sound_json(), probes(*ALL_ROUTES))
in_bulk(
    suite,
    "REP-1.all.types",
    has_the_clients_types(),
    probes(*GENERATING, "embeddings"),
    "types",
    only=is_an_ordinary_whole_reply,
)


@suite.check("REP-6.id", cases=on_each(*GENERATING), needs=WHOLE_BODIES, oracle="request")
def two_replies_have_two_ids(engine: Subject, case: Asked) -> Scenario:
    first = case.send(engine)
    return after(first, case.send(engine, reply_pairs.has_new_ids(first)))


@suite.check("REP-6.model", cases=on_each(*ALL_ROUTES), needs=WHOLE_BODIES, oracle="request")
def a_reply_names_its_model(engine: Subject, case: Asked) -> Scenario:
    first = replace(case, on="embeddings" if case.on in POOLING else "chat").send(engine)
    named = case.send(engine, reply_pairs.names_the_model_of(first))
    return after(first, with_field(named, "model", reply_pairs.model_of(first)))


ECHOED: dict[str, Changes] = {
    "sampling": {"temperature": 0.5, "top_p": 0.25, "max_output_tokens": LIMIT + 1},
    "instructions": {"instructions": "b"},
    "metadata": {"metadata": {"a": "b"}, "user": "c", "truncation": "auto"},
    "tools": {"tools": stored.TOOLS, "tool_choice": "none"},
    "text": {"text": {"format": {"type": "text"}}, "reasoning": {"effort": "low"}},
    "cache-key": {"prompt_cache_key": "a", "safety_identifier": "b", "max_tool_calls": 2},
}


@suite.check("REP-6.echo", cases=ECHOED, configs={"": CHAT}, needs=WHOLE_BODIES, oracle="reply")
def a_response_repeats_its_request(engine: Subject, fields: Mapping[str, Any]) -> Scenario:
    send = Asked(on="responses", changes=fields).send(engine, reply_pairs.echoes(fields))
    return after(replace(send, about={"responses": Words(", ".join(fields))}))


in_bulk(suite, "REP-6.all.time", reply_pairs.is_dated_in_seconds(), probes(*GENERATING[:3]))
