"""REP-4: what a reply bills."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Capability
from pytest_vllm_guards.contract.routes import ROUTES

from ...cases import agreement, reply_pairs, stored
from ...cases.asked import CHAT, GENERATING, TOKEN_ROUTE, Asked, asked, on_each
from ...cases.bodies import WHOLE_BODIES, turns
from ...cases.bulk import PLAIN, in_bulk
from ...cases.subject import Subject
from ...cases.suite import Rows
from .common import ALL_ROUTES, COUNTED, SCRIPTED, TEXTS, WITH_CHOICES, after, alone, probes, suite


@suite.check("REP-4.total", cases=asked("plain", "n", "batch", "echo"), oracle="reply")
def the_usage_adds_up(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, agreement.usage_adds_up())


@suite.check(
    "REP-4.output", cases=asked("shown-ids", "n", "batch+", "batch-of-ids", "echo-"), oracle="reply"
)
def the_usage_counts_every_choice(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, agreement.usage_counts_the_output())


def with_ids(engine: Subject) -> Rows[Asked]:
    for label, case in asked()(engine):
        if callable(case.changes.get("prompt")) or label.startswith(TOKEN_ROUTE):
            yield label, case


@suite.check("REP-4.prompt", cases=with_ids, needs=[Capability.TOKENS], oracle="reply")
def the_usage_counts_each_prompt_once(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, agreement.usage_counts_the_prompt())


BATCHES: dict[str, list[Any]] = {
    **dict.fromkeys(("completions", "embeddings"), TEXTS),
    "chat_batch": [turns("user", content=each) for each in TEXTS],
}


@suite.check("REP-4.batch", cases=on_each(*BATCHES), needs=WHOLE_BODIES, oracle="request")
def a_batch_has_the_prompt_tokens_of_its_rows(engine: Subject, case: Asked) -> Scenario:
    field, inputs = ROUTES[case.on].batch, BATCHES[case.on]
    rows = [case.also({field: [each]}).send(engine) for each in inputs]
    rule = reply_pairs.has_the_prompt_count_of("its rows have", 0, *rows)
    return after(*rows, case.also({field: inputs}).send(engine, rule))


@suite.check("REP-4.n", cases=on_each("completions", "chat"), fields=["n"], oracle="request")
def several_choices_share_one_prompt(engine: Subject, case: Asked) -> Scenario:
    one = case.send(engine)
    rule = reply_pairs.has_the_prompt_count_of("one choice has", 0, one)
    return after(one, case.also({"n": 3, "temperature": 1}).send(engine, rule))


@suite.check("REP-4.pair", cases=on_each("score", "rerank"), needs=COUNTED, oracle="request")
def a_score_bills_the_tokens_of_its_two_texts(engine: Subject, case: Asked) -> Scenario:
    """The kit's own model embeds each by itself. Servers differ on a query of several documents."""
    query, document = TEXTS[:2]
    rows = [replace(case, on="embeddings").also({"input": it}).send(engine) for it in TEXTS[:2]]
    rule = reply_pairs.has_the_prompt_count_of("its two texts have", 0, *rows)
    shape = ROUTES[case.on]
    pair = case.also({shape.texts[0]: query, shape.batch: [document]})
    return after(*rows, pair.send(engine, rule))


def sayings(engine: Subject) -> Rows[tuple[Asked, int]]:
    for route, case in on_each(*GENERATING).items():
        yield route, (case, 1)
    yield "chat.n", (Asked(on="chat", changes={"n": 2, "temperature": 1}), 2)
    yield "chat_batch", (Asked(on="chat_batch", changes={"messages": BATCHES["chat_batch"]}), 3)


@suite.check("REP-4.said", cases=sayings, configs={"": CHAT}, needs=SCRIPTED, oracle="script")
def the_usage_counts_what_the_model_said(engine: Subject, case: tuple[Asked, int]) -> Scenario:
    """A server may bill the token that ends the output."""
    asking, choices = case
    rule = reply_pairs.bills_what_was_said(7 * choices, 8 * choices)
    return alone(engine, asking, rule, says="bcdefgh")


@suite.check("REP-4.reasoning", cases=sayings, configs={"": CHAT}, needs=SCRIPTED, oracle="script")
def the_usage_counts_the_reasoning(engine: Subject, case: tuple[Asked, int]) -> Scenario:
    """It may count the two markers as reasoning."""
    asking, choices = case
    rule = reply_pairs.bills_the_reasoning(7 * choices, 9 * choices)
    roomy = asking.also({ROUTES[asking.on].length: 64})
    return alone(engine, roomy, rule, says="<think>bcdefgh</think>ijklm")


def cached(engine: Subject) -> Rows[Asked]:
    for route, case in on_each(*GENERATING).items():
        yield route, replace(case, config=stored.EXTRAS)


def long_text(case: Asked, first: str) -> str:
    """Of several blocks of a cache. No other check's prompt begins so."""
    return f"{first} {case.on} " + "q z x j " * 12


@suite.check("REP-4.cached", cases=cached, needs=WHOLE_BODIES, oracle="request")
def a_prompt_from_the_cache_is_still_counted(engine: Subject, case: Asked) -> Scenario:
    case = case.also({ROUTES[case.on].texts[0]: long_text(case, "u")})
    first = case.send(engine)
    rule = reply_pairs.has_the_prompt_count_of("it had the first time", 0, first)
    again = case.send(engine, rule, agreement.usage_adds_up(), words="a prompt that is sent again")
    return after(first, replace(again, evidence=[reply_pairs.has_cached_tokens()]))


@suite.check("REP-4.cached.batch", configs={"": stored.EXTRAS}, needs=COUNTED, oracle="request")
def a_batch_has_the_cached_tokens_of_its_rows(engine: Subject) -> Scenario:
    """Only on an engine that the kit has to itself does a cache keep what it was given."""
    case = Asked(on="completions")
    prompts = [long_text(case, "v"), long_text(case, "w") * 2]
    firsts, rows = ([case.also({"prompt": it}).send(engine) for it in prompts] for _ in range(2))
    rule = reply_pairs.has_the_cached_tokens_of("its rows have", *rows)
    batch = case.also({"prompt": prompts}).send(engine, rule, words="a batch of cached prompts")
    return after(*firsts, *rows, batch)


in_bulk(suite, "REP-4.all.total", agreement.usage_adds_up(), probes(PLAIN, *ALL_ROUTES))
in_bulk(suite, "REP-4.all.output", agreement.usage_counts_the_output(), probes(*WITH_CHOICES))
in_bulk(suite, "REP-4.all.prompt", agreement.usage_counts_the_prompt(), probes(*WITH_CHOICES[:2]))
