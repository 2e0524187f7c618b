"""REP-9 and REP-10: vectors and scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Capability, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from ...cases import reply_pairs, vectors
from ...cases.asked import POOLED, Asked, has_field, on_each
from ...cases.bodies import WHOLE_BODIES
from ...cases.bulk import in_bulk
from ...cases.entries import Changes
from ...cases.subject import Subject
from ...cases.suite import Rows, dotted
from .common import COUNTED, TEXTS, after, probes, suite

INPUTS, DOCUMENTS = ("embeddings", "pooling", "classify"), ("score", "rerank")


def with_inputs(case: Asked, inputs: list[Any] = TEXTS) -> Asked:
    return case.also({ROUTES[case.on].batch: inputs})


@suite.check("REP-9.batch", cases=on_each(*INPUTS), needs=WHOLE_BODIES, oracle="request")
@suite.check("REP-10.batch", cases=on_each(*DOCUMENTS), needs=WHOLE_BODIES, oracle="request")
def a_batch_has_the_results_of_its_rows(engine: Subject, case: Asked) -> Scenario:
    rows = [with_inputs(case, [each]).send(engine) for each in TEXTS]
    mixed = [2, 0, 1, 0]  # Not in the order of their lengths, and one of them twice.
    rule = vectors.has_the_results_of("that its inputs have alone", *(rows[it] for it in mixed))
    batch = with_inputs(case, [TEXTS[each] for each in mixed])
    return after(*rows, batch.send(engine, vectors.has_each_result(), rule))


ENCODINGS: dict[str, Changes] = {
    "float": {"encoding_format": "float"},
    "base64": {"encoding_format": "base64"},
    "big-endian": {"encoding_format": "base64", "endianness": "big"},
    "float16": {"encoding_format": "base64", "embed_dtype": "float16"},
    "bfloat16": {"encoding_format": "base64", "embed_dtype": "bfloat16", "endianness": "big"},
}


def encodings(engine: Subject) -> Rows[Asked]:
    for route, case in on_each("embeddings", "pooling").items():
        for label, changes in ENCODINGS.items():
            extensions = changes.keys() - {"encoding_format"}
            if all(has_field(engine, "embeddings", each) for each in extensions):
                yield dotted(route, label), case.also(changes)


@suite.check("REP-9.encoding", cases=encodings, needs=WHOLE_BODIES, oracle="request")
def an_encoding_changes_no_vector(engine: Subject, case: Asked) -> Scenario:
    plain = with_inputs(replace(case, changes={})).send(engine, vectors.is_encoded_as_asked())
    rules = (
        vectors.is_encoded_as_asked(),
        vectors.has_the_results_of("that it has as floats", plain),
    )
    return after(plain, with_inputs(case).send(engine, *rules))


EMBEDDINGS = on_each("embeddings")
ROWS = ((2, 40), (7, 50), (5, 60))
"""Of token IDs: the length of each, and where in the vocabulary it begins."""


@suite.check("REP-9.dimensions", cases=EMBEDDINGS, needs=WHOLE_BODIES, oracle="request")
def vectors_have_the_dimensions_asked_for(engine: Subject, case: Asked) -> Scenario:
    """A server whose model has no shorter vectors may refuse the field."""
    whole = with_inputs(case).send(engine)
    rules = [vectors.has_dimensions(whole, 4), vectors.stays_normalised(whole)]
    return after(whole, with_inputs(case).also({"dimensions": 4}).send(engine, *rules))


@suite.check(
    "REP-9.ids",
    cases=EMBEDDINGS,
    needs=[Capability.TRUNCATION, Capability.TOKENS],
    oracle="request",
)
def a_truncated_input_has_the_vector_of_what_is_left(engine: Subject, case: Asked) -> Scenario:
    rows = [engine.prompt(length, variant) for length, variant in ROWS]
    ends = [[each[:3] for each in rows], [each[-3:] for each in rows]]
    heads, tails = (with_inputs(case, each).send(engine) for each in ends)
    cut = with_inputs(case, rows).also({"truncate_prompt_tokens": 3})
    return after(heads, tails, cut.send(engine, vectors.keeps_one_end(heads, tails)))


EMBED, COHERE = Asked(on="embeddings"), Asked(on="cohere_embed")
ALIKE = {
    "pooling": (Asked(on="pooling"), EMBED),
    "cohere": (COHERE, EMBED),
    "cohere.base64": (COHERE.also({"embedding_types": ["base64"]}), EMBED),
    "cohere.dimensions": (COHERE.also({"output_dimension": 4}), EMBED.also({"dimensions": 4})),
    "cohere.max_tokens": (
        COHERE.also({"max_tokens": 3, "truncate": "END"}),
        EMBED.also({"truncate_prompt_tokens": 3, "truncation_side": "right"}),
    ),
}
SCORED_ALIKE = {"rerank": (Asked(on="rerank"), Asked(on="score"))}


@suite.check("REP-9.route", cases=ALIKE, configs={"": POOLED}, needs=COUNTED, oracle="request")
@suite.check(
    "REP-10.route", cases=SCORED_ALIKE, configs={"": POOLED}, needs=COUNTED, oracle="request"
)
def two_routes_give_the_same_results(engine: Subject, case: tuple[Asked, Asked]) -> Scenario:
    """For the kit's own model. Another may pool each token on one route, or frame a query."""
    own, other = map(with_inputs, case)
    if "truncate_prompt_tokens" in other.changes and not engine.can(Capability.TRUNCATION):
        raise Unsupported("the target does not offer: truncation")
    wanted = other.send(engine)
    rule = vectors.has_the_results_of(f"that {other.on} gives", wanted)
    return after(wanted, own.send(engine, rule))


def if_it_has(route: str, table: Mapping[str, Changes]) -> Callable[[Subject], Rows[Asked]]:
    """The cases whose fields the route claims."""

    def rows(engine: Subject) -> Rows[Asked]:
        for label, changes in table.items():
            if all(has_field(engine, route, each) for each in changes):
                yield label, Asked(on=route, changes=changes, config=POOLED)

    return rows


RAW = if_it_has("embeddings", {"": {"use_activation": False}})
SIDES = if_it_has("embeddings", {it: {"truncation_side": it} for it in ("left", "right")})
LIMITS = {it: {it: 3} for it in ("max_tokens_per_query", "max_tokens_per_doc")}


@suite.check("REP-9.raw", cases=RAW, needs=WHOLE_BODIES, oracle="request")
def a_vector_can_be_had_before_it_is_normalised(engine: Subject, case: Asked) -> Scenario:
    plain = with_inputs(replace(case, changes={})).send(engine)
    return after(plain, with_inputs(case).send(engine, vectors.points_as(plain)))


@suite.check("REP-9.side", cases=SIDES, needs=[Capability.TOKENS], oracle="request")
def an_input_is_truncated_on_the_side_asked_for(engine: Subject, case: Asked) -> Scenario:
    rows = [engine.prompt(length, variant) for length, variant in ROWS]
    kept = slice(-3, None) if case.changes["truncation_side"] == "left" else slice(3)
    wanted = with_inputs(replace(case, changes={}), [it[kept] for it in rows]).send(engine)
    rule = vectors.has_the_results_of("of the tokens that are to be kept", wanted)
    return after(
        wanted, with_inputs(case, rows).also({"truncate_prompt_tokens": 3}).send(engine, rule)
    )


@suite.check(
    "REP-10.limit", cases=if_it_has("rerank", LIMITS), needs=WHOLE_BODIES, oracle="request"
)
def a_query_or_a_document_is_cut_to_its_limit(engine: Subject, case: Asked) -> Scenario:
    texts = {"query": engine.text(12), "documents": [engine.text(12)]}
    whole = replace(case, changes=texts).send(engine)
    return after(whole, case.also(texts).send(engine, reply_pairs.changes_the_prompt(whole)))


@suite.check("REP-10.pairs", cases=on_each("score"), needs=WHOLE_BODIES, oracle="request")
def two_lists_are_scored_in_pairs(engine: Subject, case: Asked) -> Scenario:
    lefts = ["i", "j k", "l"]
    pairs = zip(lefts, TEXTS, strict=True)
    rows = [case.also({"text_1": one, "text_2": [other]}).send(engine) for one, other in pairs]
    rule = vectors.has_the_results_of("that its pairs have alone", *rows)
    return after(*rows, case.also({"text_1": lefts, "text_2": TEXTS}).send(engine, rule))


@suite.check("REP-10.top_n", cases=on_each("rerank"), needs=WHOLE_BODIES, oracle="request")
def a_ranking_keeps_the_best(engine: Subject, case: Asked) -> Scenario:
    case = with_inputs(case, [*TEXTS, "f g h", "i"])
    whole = case.send(engine, vectors.has_each_result(), vectors.is_ranked())
    rules = vectors.has_each_result(), vectors.is_ranked(), vectors.keeps_the_best(whole)
    more = case.also({"top_n": 9}).send(engine, *rules[:2])
    return after(whole, case.also({"top_n": 2}).send(engine, *rules), more)


in_bulk(suite, "REP-9.all", vectors.has_each_result(), probes("embeddings"))
in_bulk(suite, "REP-10.all", vectors.has_each_result(), probes(*DOCUMENTS))
in_bulk(suite, "REP-10.all.ranked", vectors.is_ranked(), probes("rerank"))
