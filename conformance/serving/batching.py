"""The `batching` guard: each request of a mixed batch gets the reply that it gets alone."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import (
    Answer,
    Missed,
    Scenario,
    Send,
    Step,
    Words,
    formula,
    rule,
)
from pytest_vllm_guards.contract import Capability, Config, Request
from pytest_vllm_guards.contract.routes import POOLING, ROUTES
from pytest_vllm_guards.simulation.schedules import Leaning

from ..cases import stepped
from ..cases.features import close_call
from ..cases.fields import RANDOM, fields_of
from ..cases.live import (
    GENERATING,
    WITH_ROUTES,
    Client,
    Comparison,
    Round,
    beside,
    is_exact,
    offered,
    on_routes,
    output_lengths,
    sent_alone,
    side_by_side,
)
from ..cases.rounding import has_its_own_numbers
from ..cases.rules import fits, has_length
from ..cases.stepped import FEATURES, LONG, if_stepped, in_each_mode, met, send, simulated, steps
from ..cases.subject import Subject
from ..cases.suite import Suite

suite = Suite("batching")

ORDERS = {"first": True, "last": False}
# Prompt and output lengths, in the order of arrival.
SHAPES = {
    "rising": [(1, 4), (4, 8), (9, 12), (17, 15)],
    "falling": [(17, 15), (9, 12), (4, 8), (1, 4)],
    "middle-ends-first": [(5, 16), (8, 5), (3, 16)],
    "more-than-seats": [(2 + n, 12 - n) for n in range(9)],
    "to-the-context": [(31, 4), (28, 8), (3, 29)],
}
# Values whose effect on a reply shows, wherever they land. `switched_on` has the stops.
TELLING: dict[str, Callable[[Subject], Mapping[str, Any]]] = {
    "allowed_token_ids": lambda engine: {"allowed_token_ids": [unlike_a(engine)]},
    "logit_bias": lambda engine: {"logit_bias": {str(unlike_a(engine)): 100.0}},
    "bad_words": lambda _: {"bad_words": ["a"]},
    "regex": lambda _: {"regex": "b{200}"},
    "grammar": lambda _: {"grammar": 'root ::= "b" root'},
    "choice": lambda _: {"choice": ["b" * 120, "b" * 121]},
    "json_schema": lambda _: {"json_schema": f'{{"type": "string", "enum": ["{"b" * 120}"]}}'},
    "n": lambda _: {"n": 2, **RANDOM},
    "temperature": lambda _: RANDOM,
    "seed": lambda _: {**RANDOM, "seed": 1},
    "top_k": lambda _: {"top_k": 3, **RANDOM},
    "presence_penalty": lambda _: {"presence_penalty": 1.5},
    "frequency_penalty": lambda _: {"frequency_penalty": 1.5},
    "repetition_penalty": lambda _: {"repetition_penalty": 1.5},
}
# By language, a constraint that allows only this word.
ONLY: dict[str, Callable[[str], Any]] = {
    "regex": lambda word: word,
    "grammar": lambda word: f'root ::= "{word}"',
    "json_schema": lambda word: json.dumps({"type": "string", "enum": [word]}),
}
# These show only on a neighbour that samples.
SAMPLING = ("seed", "top_k", "top_p", "min_p", "typical_p")
NO_FEATURES = ("max_tokens", "request_id")
# Those that each other route is tried with, if it has them.
ON_ROUTES = ("stop", "stop_sequences", "logit_bias", "temperature", "seed")
# For each route that generates nothing, the field that takes several inputs.
INPUTS = {"embeddings": "input", "score": "text_2", "rerank": "documents"}
BATCH_OF_BODIES = (Capability.BATCH, Capability.ROUTES)
WITH_SAMPLER = {"": Config(sampler=True)}
WITH_POOLING = {"": Config(task="pooling")}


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
def search_schedules_with_many_features(engine: Subject, _: None) -> Plan:
    return stepped.search(engine, Leaning(aborts=0.03, features=0.35, pressure=0.3))


@suite.check(
    "BAT-1.live",
    cases=offered(
        {"rising": (2, 9, 33), "falling": (33, 9, 2), "crowd": range(3, 12)}, Capability.BATCH
    ),
    configs=WITH_SAMPLER,
)
def prompts_of_unlike_lengths_do_not_mix(engine: Subject, lengths: Sequence[int]) -> Plan:
    def build(client: Client) -> Round:
        requests = [
            # The first ends first, so that the others' rows move.
            tied(client, client.prompt(f"length {length}", length), max_tokens=client.length + n)
            for n, length in enumerate(lengths)
        ]
        return side_by_side(client, sent_alone(requests))

    return Comparison(Client(engine), [build], lengths_for(engine))


@suite.check(
    "BAT-1.live",
    cases=offered(
        {**{each: [each] for each in GENERATING}, "mixed-routes": GENERATING}, *BATCH_OF_BODIES
    ),
    configs={"": WITH_ROUTES},
)
def streams_and_whole_replies_do_not_mix(engine: Subject, routes: Sequence[str]) -> Plan:
    def plan(*clients: Client) -> Plan:
        served = [each.route for each in clients]
        # At least two of each. The streams come last, and show that the batch met.
        seats = [*itertools.product([False, True], served if served[1:] else served * 2)]

        def build(client: Client) -> Round:
            requests = []
            for n, (stream, route) in enumerate(seats):
                own = replace(client, route=route, streams=stream, length=client.length + n)
                requests.append(own.request(own.prompt(f"seat {n}", 3 + n), "cdefghij"[n]))
            return side_by_side(client, sent_alone(requests))

        return Comparison(clients[0], [build])

    return on_routes(engine, routes, plan)


@suite.check(
    "BAT-1.live",
    cases=offered({each: each for each in POOLING}, *BATCH_OF_BODIES),
    configs=WITH_POOLING,
)
def each_input_gets_its_own_result(engine: Subject, route: str, mixed: bool = False) -> Scenario:
    """The inputs come in a request each, all at once, and then together in one request."""
    texts = [Client(engine, route).prompt(f"input {n}", n) for n in (9, 2, 14, 5, 3, 7)]
    about = {"pooled_batch": Words("an input that is pooled beside others")}

    def request(*places: int) -> Request:
        body = {**ROUTES[route].probe, INPUTS[route]: [texts[n] for n in places]}
        return Request("", body, "json", route=route)

    alone = sent_alone(map(request, range(len(texts))))

    def pooled(*places: int) -> Send:
        rules = [has_its_own_numbers(list(places), *alone)]
        return Send(request(*places), "control", rules, about=about)

    # These end too soon to be seen side by side, and as controls they need not be.
    at_once = [pooled(0, 1), pooled(2), pooled(3, 4, 5)] if mixed else map(pooled, range(6))
    played: list[Step] = [*alone, tuple(at_once)]
    return Scenario([*played, replace(pooled(*range(6)), role="valid")])


@suite.check(
    "BAT-2.live.several-inputs",
    cases=lambda engine: (
        {"": None} if engine.described.plain and engine.can(Capability.BATCH) else {}
    ),
)
def a_request_may_have_several_inputs(engine: Subject, _: None) -> Scenario:
    """The one feature that every engine has which generates nothing."""
    assert engine.described.plain
    return each_input_gets_its_own_result(engine, engine.described.plain.route, mixed=True)


@suite.check(
    "BAT-3.live",
    cases=lambda engine: ORDERS if engine.described.adapters else {},
    needs=[Capability.BATCH],
)
def each_request_gets_its_own_adapter(engine: Subject, rising: bool) -> Plan:
    """With all of them and the base model, there may be more than one batch can hold."""
    names = ["", *engine.described.adapters][:: 1 if rising else -1]
    names *= 2 if len(names) <= 4 else 1

    def build(client: Client) -> Round:
        requests = (
            # A stream holds back the next request until it has begun, so only the last two are.
            replace(client.request(prompt, stream=n >= len(names) - 2), adapter=name)
            for n, name in enumerate(names)
            for prompt in [client.prompt(f"adapter {n}", 20 + n % 8)]
        )
        together = side_by_side(client, sent_alone(requests))
        return replace(together, evidence=[all_wait_at_once(*(it for _, it in together.case[:-1]))])

    return Comparison(Client(engine), [build])


@rule
def all_wait_at_once(answer: Answer, *others: Answer) -> None:
    """They need not all run at once: a sound engine queues what its batch cannot hold."""
    times = [each.reply.pending for each in (answer, *others) if each.reply.pending]
    if times and max(sent for sent, _ in times) > min(answered for _, answered in times):
        raise Missed("the first request had ended before the last was sent")


@suite.check(
    "BAT-2.live.several",
    cases=lambda engine: offered({it: it for it in ONLY if engine.knows(it)}, Capability.BATCH)(
        engine
    ),
    configs=lambda engine: {"": Config(draft_length=4 if engine.can(Capability.DRAFTS) else 0)},
)
def each_request_has_its_own_constraint(engine: Subject, language: str) -> Plan:
    """Each spells a word of its own. Drafts are right, wrong and short in turn."""

    def build(client: Client) -> Round:
        alone = []
        for n, letter in enumerate("bcd"):
            word, prompt = letter * 8 * client.length, client.prompt(f"several {n}", 4 + n)
            request = client.request(prompt, "z", **{language: ONLY[language](word)})
            if engine.can(Capability.DRAFTS):
                own, other = engine.letter(letter), engine.letter("z")
                drafts = [[own] * 4, [own, other, own, own], [own, -1, -1, -1]]
                request = replace(request, drafts=drafts[n:] + drafts[:n])
            evidence = [fits(rf'\s*"?{letter}+"?\s*', 0), has_length(8, client.length)]
            alone.append(Send(request, "control", evidence=evidence))
        about = {f"several-{language}": Words(f"several requests with a {language} at once")}
        return side_by_side(client, alone, about)

    return Comparison(Client(engine), [build])


def features(engine: Subject) -> dict[str, tuple[str, bool]]:
    names = {*fields_of(engine), *filter(engine.knows, TELLING)} - {*NO_FEATURES}
    return pairs(*sorted(names)) if engine.can(Capability.BATCH) else {}


@suite.check("BAT-2.live", cases=features, configs=WITH_SAMPLER)
def a_feature_stays_its_own(engine: Subject, case: tuple[str, bool]) -> Plan:
    """Through the engine's own runner and sampler, which keep each request's state in a row."""
    return with_a_feature(Client(engine), *case)


@suite.check(
    "BAT-2.live.embeddings",
    cases=offered(ORDERS, Capability.BATCH, Capability.EMBEDDINGS),
    configs={"": Config(sampler=True, embeddings=True)},
)
def a_prompt_of_embeddings_stays_its_own(engine: Subject, first: bool) -> Plan:
    return with_a_feature(Client(engine), "embeddings", first)


def features_on_routes(engine: Subject) -> dict[str, tuple[str, str, bool]]:
    """Only from outside. Where a target starts the engine, its sampler is tried directly."""
    if engine.described.configurable or not all(map(engine.can, BATCH_OF_BODIES)):
        return {}
    return {
        f"{route}.{label}": (route, *case)
        for route in GENERATING
        for label, case in pairs(*(it for it in ON_ROUTES if it in ROUTES[route].fields)).items()
    }


@suite.check("BAT-2.live", cases=features_on_routes)
def a_feature_stays_its_own_on_each_route(engine: Subject, case: tuple[str, str, bool]) -> Plan:
    return on_routes(engine, case[:1], lambda client: with_a_feature(client, *case[1:]))


def with_a_feature(client: Client, name: str, first: bool) -> Plan:
    """When it is first, it is the shortest and ends first. When it is last, it is the longest."""
    engine = client.engine
    seeded = "seed" in ROUTES[client.route].fields if client.route else engine.knows("seed")

    def build(client: Client) -> Round:
        more, theirs = client.length // 4, dict[str, Any]()
        if name == "embeddings" and engine.knows("repetition_penalty"):
            theirs["repetition_penalty"] = 1.5  # It reads the IDs of each prompt, and one has none.

        def plain(n: int, **params: Any) -> Request:
            prompt = client.prompt(f"plain {n}", 5 + n)
            return tied(client, prompt, max_tokens=client.length + more + n, **theirs, **params)

        requests = [plain(0)] if client.is_exact else [plain(1, stream=False), plain(0), plain(2)]
        if seeded and (name == "seed" or (name in SAMPLING and not client.is_exact)):
            requests[:-2] = [plain(1, **{**RANDOM, "seed": 2}, stream=False)]
        alone = sent_alone(requests)
        params = switched_on(client, name, first, alone)
        if params.get("temperature") and seeded:
            params = {"seed": 1, **params}
        prompt = client.prompt(f"featured {first}", 3 if first else 11)
        most = client.length if first else client.length + 2 * more
        featured = tied(client, prompt, "z", **{"max_tokens": most, **params})
        if name == "embeddings":
            featured = replace(featured, form="embeddings")
        case, place = Send(featured, "valid"), 0 if first else len(alone)
        return beside(client, alone, [case], place, Send(featured, "control"))

    return Comparison(
        client, [build], output_lengths(engine) if client.route else lengths_for(engine)
    )


def switched_on(client: Client, name: str, first: bool, alone: Sequence[Send]) -> Mapping[str, Any]:
    """A stop is one that the neighbours will say while this request runs."""
    share = 1 / 3 if first else 1 / 2
    if name in ("stop", "stop_sequences") or (name == "bad_words" and not client.is_exact):
        return {name: stops_in(share, *alone)}
    if name == "stop_token_ids" and not client.is_exact:
        return {name: tokens_in(share, *alone)}
    if name == "embeddings":
        return {}
    if name in TELLING:
        return TELLING[name](client.engine)
    field = fields_of(client.engine)[name]
    value = True if field.kind == "boolean" else field.harmless(client.engine)[0]
    return {**field.given, name.partition("+")[0]: value}


@formula
def stops_in(share: float, *answers: Answer) -> list[str]:
    """Of each text a short piece, which first comes after this share of the shortest."""
    texts = [each.reply.text for each in answers if each.reply.text]
    end, stops = int(min(map(len, texts), default=0) * share) + 1, []
    for text in texts:
        starts = (n for n in reversed(range(end - 2)) if text.index(text[n:end]) == n)
        stops.append(text[next(starts, 0) : end])
    return sorted({each for each in stops if each.strip() and "\ufffd" not in each}) or ["zzq"]


@formula
def tokens_in(share: float, *answers: Answer) -> list[int]:
    outputs = (each.reply.token_ids for each in answers)
    return sorted({each[int(len(each) * share)] for each in outputs if each}) or [5]


def unlike_a(engine: Subject) -> int:
    return engine.letter("b") if "b" in engine.described.characters.values() else engine.token


def tied(client: Client, prompt: Any, says: str = "a", **params: Any) -> Request:
    """The requests of a batch may have to share their logits, where the kit decides them."""
    request = client.request(prompt, says, **params)
    return replace(request, logits=close_call(client.engine).logits) if client.is_exact else request


def lengths_for(engine: Subject) -> tuple[int, ...]:
    return (4, *output_lengths(engine)) if is_exact(engine) else output_lengths(engine)
