"""The sampler of a model whose logits the kit cannot set. Other requests say what is right.

Rounding may tip a token now and then, so only a difference far beyond that is a failure.
"""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Answer, Formula, Scenario, Send, expect, rule
from pytest_vllm_guards.contract import Capability, Request, Scored, Unsupported

from .live import listed, random_prompt
from .recipes import about, on_route, takes
from .rounding import DOUBT, PROOF, USUAL_RATE, WORST_RATE, Pair
from .rules import text_of
from .subject import Subject

GREEDY = {"temperature": 0}
HOT = {"temperature": 1.0}  # Anthropic's API allows no more.
_PROMPTS = [random_prompt(string.ascii_lowercase, 4, f"sampling {n}") for n in range(20)]
_SLACK = 0.02  # For log-probabilities of 16 bits.

Params = Mapping[str, Any]
Writer = Callable[[str, Params], Request]


def with_any_output(engine: Subject, route: str, plan: Callable[[Writer], Scenario]) -> Plan:
    """With what the model says by itself. If that shows nothing, with a bias for all letters."""

    def writer(given: Params) -> Writer:
        length = 16 if route == "responses" else 4  # OpenAI's least.
        return lambda text, params: on_route(
            route, text, _prompt(engine, route, text), {"max_tokens": length, **given, **params}
        )

    plans = [plan(writer({}))]
    if engine.can(Capability.LOGITS) and takes(engine, route, "logit_bias"):
        bias = {str(engine.letter(each)): 30 for each in string.ascii_lowercase}
        plans.append(plan(writer({"logit_bias": bias})))
    return FirstOf(*plans)


def alike(engine: Subject, route: str, one: Params, other: Params, free: Params) -> Plan:
    """Requests with `other` get what those with `one` do. With `free` they are seen not to."""

    def plan(write: Writer) -> Scenario:
        first = [Send(write(each, one), "control") for each in _PROMPTS]
        loose = [Send(write(each, free), "control") for each in _PROMPTS]
        # Unless greedy output repeats, no other difference can be put down to a parameter.
        repeated = [] if other == GREEDY else _PROMPTS[:10] * 2
        steady = [Send(write(each, GREEDY), "control") for each in repeated]
        *cases, last = (Send(write(each, other), "earlier") for each in _PROMPTS)
        rules = [is_alike(listed(*first), listed(*cases), listed(*steady))]
        evidence = [is_seen_alike(listed(*first), listed(*cases), listed(*loose))]
        judged = Send(last.call, "either", rules, evidence, about=about(other, route))
        return Scenario([*first, *steady, *loose, *cases, judged])

    return with_any_output(engine, route, plan)


def choices_differ(engine: Subject, route: str, given: Params) -> Plan:
    """Five requests of four choices, where 16 requests of one all differ."""

    def plan(write: Writer) -> Scenario:
        def request(number: int, **more: Any) -> Request:
            seed = {"seed": number} if "seed" in given else {}
            return write(_PROMPTS[0], {**HOT, "max_tokens": 8, **seed, **more})

        singles = [Send(request(number), "control") for number in range(16)]
        *cases, last = (Send(request(number, n=4), "earlier") for number in range(5))
        rules = [has_choices_that_differ(listed(*cases), listed(*singles))]
        judged = Send(last.call, "either", rules, about=about({"n": 4, **given}, route))
        return Scenario([*singles, *cases, judged])

    return with_any_output(engine, route, plan)


def turned_away(engine: Subject, route: str, length: int, params: Params) -> Scenario:
    """A bias makes the model say "a" and nothing else. The parameters must bring it to "b"."""
    bias = {str(engine.letter("a")): 100, str(engine.letter("b")): 70}

    def request(**more: Any) -> Request:
        body = {"max_tokens": length, **GREEDY, "logit_bias": bias, **more}
        return on_route(route, "hello", _prompt(engine, route, "hello"), body)

    control = Send(request(), "control", evidence=[says_only("a")])
    case = Send(request(**params), "either", [says_another("a")], about=about(params, route))
    return Scenario([control, case])


def single(engine: Subject, route: str, params: Params, *rules: Formula) -> Scenario:
    request = on_route(route, "hello", _prompt(engine, route, "hello"), params)
    return Scenario([engine.plain(), Send(request, "either", rules, about=about(params, route))])


@rule
def is_alike(
    answer: Answer, first: list[Answer], cases: list[Answer], steady: list[Answer]
) -> None:
    half = len(steady) // 2
    if steady and _chance(steady[:half], steady[half:], USUAL_RATE) < DOUBT:
        raise Unsupported("the engine does not repeat its greedy replies")
    cases = [*cases, answer]
    differing = [pair for pair in map(Pair, first, cases) if pair.differs]
    if _chance(first, cases, WORST_RATE) < PROOF:
        one, other = (repr(each.reply.text) for each in differing[0])
        got = f"{len(differing)} of {len(cases)} replies differ, such as {other} from {one}"
        expect(False, "the reply of a request that must mean the same", got)


@rule
def is_seen_alike(
    answer: Answer, first: list[Answer], cases: list[Answer], loose: list[Answer]
) -> None:
    if _chance(first, loose, WORST_RATE) > DOUBT:
        raise Unsupported("the model says much the same without the parameter")
    if _chance(first, [*cases, answer], USUAL_RATE) < DOUBT:
        raise Unsupported("replies differed, and that was shown to be neither rounding nor a fault")


@rule
def has_choices_that_differ(answer: Answer, cases: list[Answer], singles: list[Answer]) -> None:
    """If each choice is drawn by itself, the chance of a failure is below 1e-8 for any model."""
    texts = [[each.text for each in it.reply.choices or ()] for it in (*cases, answer)]
    if any(len(each) != 4 for each in texts):
        raise Unsupported("the reply does not have the choices that were asked for")
    if all(len(set(each)) > 1 for each in texts):
        return
    if any(len(set(each)) > 1 for each in texts) or len(set(map(text_of, singles))) < len(singles):
        raise Unsupported("the model says much the same to each request")
    expect(False, "choices that are each drawn by themselves", f"four times {texts[0][0]!r}")


@rule
def says_only(answer: Answer, letter: str) -> None:
    text = text_of(answer)
    expect(set(text.strip()) == {letter}, f"only the letter {letter!r}", repr(text))


@rule
def says_another(answer: Answer, letter: str) -> None:
    text = text_of(answer)
    expect(set(text.strip()) != {letter}, "a token other than the one it rules out", repr(text))


@rule
def are_logprobs(answer: Answer) -> None:
    """Of one distribution for each token, whatever that is."""
    reply, request = answer.reply, answer.request
    entries = [*itertools.chain(*reply.scored or (), reply.prompt_scored or ())]
    entries = [each for each in entries if each.logprob is not None or each.top]
    if not entries or not answer.engine.sampling.get("normalized", True):
        raise Unsupported("the reply has no log-probabilities")
    assert isinstance(request, Request)
    is_a_list = request.form == "chat" or (request.is_body and request.route == "chat")
    for entry in entries:
        values = [each for _, each in entry.top if each is not None]
        own = [] if entry.logprob is None else [entry.logprob]
        holds = all(each <= _SLACK for each in values + own)
        expect(holds, "log-probabilities of at most 0", str(entry))
        holds = sum(map(math.exp, values)) <= 1 + _SLACK
        expect(holds, "log-probabilities whose chances sum to at most 1", str(entry))
        if is_a_list and values and own and "logprob_token_ids" not in request.params:
            _expect_the_likeliest(entry, own[0], values)


def _expect_the_likeliest(entry: Scored, own: float, values: Sequence[float]) -> None:
    """Several tokens may be spelt alike, so this goes by the values. Its own may stand anywhere."""
    others = [each for each in values if abs(each - own) > _SLACK]
    is_sorted = all(one >= other - _SLACK for one, other in itertools.pairwise(others))
    expect(is_sorted, "top log-probabilities from the likeliest down", str(entry))
    is_listed = len(others) < len(values) or own <= min(values) + _SLACK
    expect(is_listed, "top log-probabilities that agree with the token's own", str(entry))


def _prompt(engine: Subject, route: str, text: str) -> Sequence[int] | str:
    if route == "completions" and engine.can(Capability.TEXT):
        return text
    known = {each: token for token, each in engine.described.characters.items()}
    return [known.get(each, ord(each)) for each in text.replace(" ", "")]


def _chance(ones: Sequence[Answer], others: Sequence[Answer], rate: float) -> float:
    """That rounding, which tips each token at this rate, parts so many replies so soon."""
    pairs = list(map(Pair, ones, others))
    parted = sum(each.differs for each in pairs)
    tokens = sum(int(it.parting) + 1 if it.differs else max(1, it.length) for it in pairs)
    counts = range(parted, tokens + 1)
    return sum(math.comb(tokens, n) * rate**n * (1 - rate) ** (tokens - n) for n in counts)
