"""The `batching` guard: each request of a mixed batch gets the reply that it gets alone."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Scenario, Send, Step
from pytest_vllm_guards.checks.search import Search
from pytest_vllm_guards.contract import Capability, Config, Request
from pytest_vllm_guards.simulation.schedules import Leaning

from ..cases import stepped
from ..cases.features import close_call
from ..cases.fields import RANDOM, fields_of
from ..cases.live import (
    Manner,
    as_alone,
    company,
    in_some_manner,
    is_exact,
    offered,
    output_lengths,
    ran_beside,
)
from ..cases.rules import same_as
from ..cases.stepped import FEATURES, LONG, if_stepped, in_each_mode, met, send, simulated, steps
from ..cases.subject import Subject
from ..cases.suite import Suite, check_of

ORDERS = {"first": True, "last": False}
# Prompt and output lengths, in the order of arrival.
SHAPES = {
    "rising": [(1, 4), (4, 8), (9, 12), (17, 15)],
    "falling": [(17, 15), (9, 12), (4, 8), (1, 4)],
    "middle-ends-first": [(5, 16), (8, 5), (3, 16)],
    "more-than-seats": [(2 + n, 12 - n) for n in range(9)],
    "to-the-context": [(31, 4), (28, 8), (3, 29)],
}
# Values whose effect on the model's "a" shows, wherever they land.
TELLING: dict[str, Callable[[Subject], Mapping[str, Any]]] = {
    "allowed_token_ids": lambda engine: {"allowed_token_ids": [engine.letter("b")]},
    "logit_bias": lambda engine: {"logit_bias": {str(engine.letter("b")): 100.0}},
    "bad_words": lambda _: {"bad_words": ["a"]},
    "regex": lambda _: {"regex": "b{200}"},
    "grammar": lambda _: {"grammar": 'root ::= "b" root'},
    "choice": lambda _: {"choice": ["b" * 120, "b" * 121]},
    "json_schema": lambda _: {"json_schema": f'{{"type": "string", "enum": ["{"b" * 120}"]}}'},
    "n": lambda _: {"n": 2, **RANDOM},
    "top_k": lambda _: {"top_k": 3, **RANDOM},
    "presence_penalty": lambda _: {"presence_penalty": 1.5},
    "frequency_penalty": lambda _: {"frequency_penalty": 1.5},
    "repetition_penalty": lambda _: {"repetition_penalty": 1.5},
}
NO_FEATURES = ("max_tokens", "request_id")


def feature_checks(engine: Subject) -> Iterator[Check]:
    """Through the engine's own runner and sampler, which keep each request's state in a row."""
    if not engine.can(Capability.BATCH):
        return
    names = {*fields_of(engine), *filter(engine.knows, TELLING)} - {*NO_FEATURES}
    for name, order in itertools.product(sorted(names), ORDERS):
        whole = f"BAT-2.live.{name}.{order}"
        yield check_of(whole, a_feature_stays_its_own, name, order, config=Config(sampler=True))
    for order in ORDERS if engine.can(Capability.EMBEDDINGS) else ():
        config = Config(sampler=True, embeddings=True)
        yield check_of(f"BAT-2.live.embeddings.{order}", beside_embeddings, order, config=config)


suite = Suite("batching", feature_checks)


@suite.check("BAT-1.stepped", cases=if_stepped(SHAPES))
def lengths_do_not_matter(engine: Subject, shape: list[tuple[int, int]]) -> Scenario:
    moves = [send(chr(65 + n), (LONG[n:] + LONG)[:i], o) for n, (i, o) in enumerate(shape)]
    apart = [move for each in moves for move in (each, steps(1))]
    played = in_each_mode(engine, moves) + in_each_mode(engine, apart, step_tokens=12)
    return simulated(engine, played, somewhere="mixed step")


def pairs(*names: str) -> dict[str, tuple[str, bool]]:
    return {f"{name}.{order}": (name, ORDERS[order]) for name in names for order in ORDERS}


@suite.check("BAT-2.stepped", cases=if_stepped(pairs(*(it for it in FEATURES if it != "adapter"))))
@suite.check("BAT-3.stepped", cases=if_stepped(pairs("adapter")))
def a_feature_is_one_requests_alone(engine: Subject, case: tuple[str, bool]) -> Scenario:
    """A is the longer of the two once, and the shorter once."""
    features, first = FEATURES[case[0]], case[1]
    played = []
    for own, other in (((11, 20), (3, 14)), ((3, 14), (11, 20))):
        moves = [
            send("A", LONG[: own[0]], own[1], **features),
            send("B", LONG[: other[0]], other[1]),
        ]
        policy = {"priorities": "priority" in features}
        played += in_each_mode(engine, moves if first else moves[::-1], chunk=6, **policy)
    return simulated(engine, played, met("A", "B"))


@suite.check("BAT-3.stepped.switching", cases=if_stepped({"": None}))
def adapters_take_turns(engine: Subject, _: None) -> Scenario:
    sent = (send(name, LONG[:13], 6, adapter=n % 3) for n, name in enumerate("ABCDEF"))
    moves = [move for each in sent for move in (each, steps(1))]
    return simulated(engine, in_each_mode(engine, moves, chunk=5), somewhere="cache hit")


@suite.check("BAT-4.search", cases=if_stepped({"": None}))
def search_schedules_with_many_features(engine: Subject, _: None) -> Search:
    return stepped.search(engine, Leaning(aborts=0.03, features=0.35, pressure=0.3))


@suite.check(
    "BAT-1.live",
    cases=offered(
        {"rising": (2, 9, 33), "falling": (33, 9, 2), "crowd": range(3, 12)}, Capability.BATCH
    ),
    configs={"": Config(sampler=True)},
)
def prompts_of_unlike_lengths_do_not_mix(engine: Subject, lengths: Any) -> Scenario:
    def build(manner: Manner) -> list[Step]:
        requests = [
            # The first ends first, so that the others' rows move.
            says(manner, manner.prompt(f"length {length}", length), n, max_tokens=manner.length + n)
            for n, length in enumerate(lengths)
        ]
        controls, batch = company(manner, requests)
        last = dataclasses.replace(batch.pop(), role="valid")
        return [*controls, (*batch, last)]

    return in_some_manner(engine, build, lengths_for(engine))


@suite.check(
    "BAT-3.live",
    cases=lambda engine: ORDERS if engine.described.adapters else {},
    needs=[Capability.BATCH],
)
def each_request_gets_its_own_adapter(engine: Subject, rising: bool) -> Scenario:
    names = ["", *engine.described.adapters][:: 1 if rising else -1] * 2

    def build(manner: Manner) -> list[Step]:
        plain = manner.request(manner.prompt(f"adapters {rising}", 40))
        controls, batch = company(manner, [dataclasses.replace(plain, adapter=it) for it in names])
        last = dataclasses.replace(batch.pop(), role="valid")
        return [*controls, (*batch, last)]

    return in_some_manner(engine, build)


def a_feature_stays_its_own(engine: Subject, name: str, order: str) -> Scenario:
    params = switched_on(engine, name)
    if params.get("temperature") and engine.knows("seed"):
        params = {"seed": 1, **params}
    return beside(engine, lambda it: dataclasses.replace(it, params={**it.params, **params}), order)


def beside_embeddings(engine: Subject, order: str) -> Scenario:
    """A penalty reads the token IDs of every prompt in the batch, and this one has none."""
    penalty = {"repetition_penalty": 1.5} if engine.knows("repetition_penalty") else {}
    return beside(engine, lambda it: dataclasses.replace(it, form="embeddings"), order, **penalty)


def beside(
    engine: Subject, featured: Callable[[Request], Request], order: str, **params: Any
) -> Scenario:
    """When it is first, it is the shortest and ends first. When it is last, it is the longest."""

    def build(manner: Manner) -> list[Step]:
        first, more = ORDERS[order], manner.length // 4
        plain = [
            says(
                manner, manner.prompt(f"plain {n}", n), 0, max_tokens=manner.length + more, **params
            )
            for n in ((5,) if is_exact(engine) else (5, 8))
        ]
        controls, others = company(manner, plain)
        prompt = manner.prompt(f"featured {order}", 3 if first else 11)
        most = manner.length + 2 * more * (not first)
        alone = Send(featured(says(manner, prompt, 0, max_tokens=most)), "control")
        controls.append(alone)
        if not (is_exact(engine) and engine.knows("seed")):  # The feature may be a random one.
            controls.append(Send(alone.call, "control", evidence=[same_as(alone)]))
        case = Send(alone.call, "valid", [as_alone(alone)])
        batch = [case, *others] if first else [*others, case]
        witness = dataclasses.replace(others[0], evidence=[ran_beside(case, *others[1:])])
        return [*controls, tuple(witness if it is others[0] else it for it in batch)]

    return in_some_manner(engine, build, lengths_for(engine))


def switched_on(engine: Subject, name: str) -> Mapping[str, Any]:
    if name in TELLING:
        return TELLING[name](engine)
    field = fields_of(engine)[name]
    value = True if field.kind == "boolean" else field.harmless(engine)[0]
    return {**field.given, name.partition("+")[0]: value}


def says(manner: Manner, prompt: Any, number: int, **params: Any) -> Request:
    """The requests of a batch may have to share their logits, where the kit decides them."""
    request = manner.request(prompt, "acdefghijklm"[number], **params)
    if is_exact(manner.engine):
        return dataclasses.replace(request, logits=close_call(manner.engine).logits)
    return request


def lengths_for(engine: Subject) -> tuple[int, ...]:
    return (4,) * is_exact(engine) + output_lengths(engine)
