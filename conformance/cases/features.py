"""Ordinary requests for optional features, each with the effect that shows it to be applied."""

from __future__ import annotations

import dataclasses
import string
from collections.abc import Callable, Sequence
from typing import Any

from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Scenario,
    Send,
    expect,
    formula,
    rule,
)
from pytest_vllm_guards.contract import Capability, Request, Unsupported

from .fields import RANDOM
from .rules import (
    contains,
    differs_from,
    does_not_fit,
    fits,
    has_length,
    is_truncated,
    never_samples,
    same_as,
    samples,
    text_of,
)
from .subject import Subject, single
from .suite import Rows

Plan = Callable[[Subject], Scenario]


def applied(
    engine: Subject,
    request: Request,
    *rules: Formula,
    controls: Sequence[Send] = (),
    hints: Sequence[Formula] = (),
) -> Scenario:
    """`hints` are rules that a real model, steered by a bias, can break by its own logits."""
    sure, doubtful = ((), hints) if engine.described.steers_by_bias else (hints, ())
    plain = dataclasses.replace(request, params=engine.request().params)
    return single(engine, request, "either", [plain], [*rules, *sure], doubtful, controls)


def asking(*rules: Formula, **params: Any) -> Plan:
    return lambda engine: applied(engine, engine.request(**params), *rules)


def unseen(**params: Any) -> Plan:
    """It can harm the engine or be refused. No single reply shows that it was applied."""
    return lambda engine: single(
        engine, engine.request(**params), "either", [engine.request()], evidence=[no_effect()]
    )


def against_a(engine: Subject, rules: Sequence[Formula], **params: Any) -> Scenario:
    """The model says "a" unless the parameters keep it from that."""
    says_a = Send(engine.request(None, engine.leaning_to("a")), "control", evidence=[_a(engine, 2)])
    request = engine.request(None, engine.leaning_to("a"), **params)
    return applied(engine, request, *rules, controls=[says_a])


def forcing_b(name: str, value: Callable[[int], Any]) -> Plan:
    def plan(engine: Subject) -> Scenario:
        token = engine.letter("b")
        return applied(engine, engine.request(**{name: value(token)}), samples([token] * 2))

    return plan


def stop_token(engine: Subject) -> Scenario:
    return against_a(engine, [has_length(0, 1)], stop_token_ids=[engine.token])


def min_tokens(engine: Subject) -> Scenario:
    if not engine.knows("stop_token_ids"):
        return unseen(min_tokens=1)(engine)
    rules = [has_length(2, 2), never_samples([engine.token])]
    return against_a(engine, rules, stop_token_ids=[engine.token], min_tokens=2)


def bad_word(engine: Subject) -> Scenario:
    return against_a(engine, [never_samples([engine.token])], bad_words=["a"], max_tokens=1)


def stop_text(engine: Subject) -> Scenario:
    whole = engine.request(None, engine.leaning_to("a"), max_tokens=6)
    control = Send(whole, "control", evidence=[has_length(6, 6)])
    request = dataclasses.replace(whole, params={**whole.params, "stop": opening(control)})
    return applied(engine, request, ends_early(control), controls=[control])


def close_call(engine: Subject, lead: float = 0.5, prompt: Any = None, **params: Any) -> Request:
    """The model prefers "a" to 25 other letters by so little that it is sampled once in 16."""
    letters = enumerate(map(engine.letter, string.ascii_lowercase[1:]))
    logits = {token: 21.0 - 0.003 * place for place, token in letters}
    return engine.request(prompt, {**logits, engine.letter("a"): 21.0 + lead}, **params)


def narrowing(**params: Any) -> Plan:
    """These leave only the likeliest token to sample."""

    def plan(engine: Subject) -> Scenario:
        greedy = Send(close_call(engine, max_tokens=4), "control")
        sampled = close_call(engine, max_tokens=4, **RANDOM)
        controls = [greedy, Send(sampled, "control", evidence=[differs_from(greedy)])]
        request = close_call(engine, max_tokens=4, **RANDOM, **params)
        return applied(engine, request, same_as(greedy), controls=controls)

    return plan


def temperature(engine: Subject) -> Scenario:
    greedy = Send(close_call(engine, max_tokens=6), "control")
    request = close_call(engine, max_tokens=6, temperature=0.9)
    again = Send(greedy.call, "control", evidence=[same_as(greedy)])  # Some always sample.
    return applied(engine, request, controls=[greedy, again], hints=[differs_from(greedy)])


def seed(engine: Subject) -> Scenario:
    one, two = (close_call(engine, max_tokens=5, seed=each, **RANDOM) for each in (1, 2))
    same, other = Send(one, "control"), Send(two, "control")
    return applied(engine, one, same_as(same), controls=[same, other], hints=[differs_from(other)])


def penalty(name: str, count: int = 2) -> Plan:
    def plan(engine: Subject) -> Scenario:
        greedy = Send(close_call(engine, max_tokens=count), "control", evidence=[_a(engine, count)])
        request = close_call(engine, max_tokens=count, **{name: 1.5})
        if name == "repetition_penalty":  # It scales the logits, perhaps before a bias is added.
            return applied(engine, request, controls=[greedy], hints=[differs_from(greedy)])
        # After one "a", less than the penalty is enough to turn the model to another letter.
        behind = close_call(engine, -0.5, engine.tokens(4), max_tokens=1)
        turned = Send(behind, "control", evidence=[never_samples([engine.token])])
        return applied(engine, request, differs_from(greedy), controls=[greedy, turned])

    return plan


def constraint(pattern: str, **params: Any) -> Plan:
    def plan(engine: Subject) -> Scenario:
        logits = engine.leaning_to("z")
        free = Send(engine.request(None, logits), "control", evidence=[does_not_fit(pattern)])
        request = engine.request(None, logits, **params)
        return applied(engine, request, fits(pattern, 0), controls=[free])

    return plan


def logprobs(**changes: Any) -> Plan:
    def plan(engine: Subject) -> Scenario:
        request = dataclasses.replace(engine.request(logprobs=5), **changes)
        return applied(engine, request, has_logprobs("logprobs", 2))

    return plan


def echo(engine: Subject) -> Scenario:
    request = engine.request("a b c", echo=True, logprobs=1)
    return applied(engine, request, contains("a b c"), has_logprobs("logprobs", 1))


def chosen_logprobs(engine: Subject) -> Scenario:
    request = engine.request(logprob_token_ids=list(map(engine.letter, "bcd")))
    return applied(engine, request, has_logprobs("logprobs", 3))


@formula
def opening(answer: Answer) -> list[str]:
    if not (text := answer.reply.text or "").strip() or "\ufffd" in text[:2]:
        raise Unsupported("the reply has no text to stop at")
    return [text[:2]]


@rule
def no_effect(answer: Answer) -> None:
    raise Unsupported("it was served, and no single reply shows whether it was applied")


@rule
def ends_early(answer: Answer, whole: Answer) -> None:
    """To stop at the first characters leaves no text, and on some servers no IDs either."""
    text = answer.reply.text or ""
    expect(len(text) < len(text_of(whole)), "a reply that ends at the stop string", repr(text))


@rule
def has_logprobs(answer: Answer, name: str, least: int) -> None:
    """Tokens with the same text may share an entry, so their number is no exact figure."""
    if (counts := getattr(answer.reply, name)) is None:
        raise Unsupported(f"the target does not show a reply's {name}")
    most = max(counts, default=0)
    expect(most >= least, f"{name} with {least} or more entries a token", f"{most} entries")


@rule
def has_completions(answer: Answer, count: int) -> None:
    if answer.reply.completions is None:
        raise Unsupported("the target does not say how many completions a reply has")
    expect(answer.reply.completions == count, f"{count} completions", str(answer.reply.completions))


def _a(engine: Subject, count: int) -> Formula:
    return samples([engine.letter("a")] * count)


_BOTH_LOGPROBS = [has_logprobs(each, 2) for each in ("logprobs", "prompt_logprobs")]
FEATURES: dict[str, Plan] = {
    "allowed_token_ids": forcing_b("allowed_token_ids", lambda token: [token]),
    "logit_bias": forcing_b("logit_bias", lambda token: {str(token): 100.0}),
    "logprob_token_ids": chosen_logprobs,
    "stop_token_ids": stop_token,
    "stop_token_ids+min_tokens": min_tokens,
    "max_tokens": asking(has_length(1, 1), max_tokens=1),
    "min_tokens": min_tokens,
    "truncate_prompt_tokens": asking(is_truncated(2), truncate_prompt_tokens=2),
    "n": asking(has_completions(3), n=3, **RANDOM),
    "top_k": narrowing(top_k=1),
    "top_p": narrowing(top_p=0.01),
    "min_p": narrowing(min_p=0.9999),
    "logprobs": logprobs(),
    "prompt_logprobs": asking(has_logprobs("prompt_logprobs", 1), prompt_logprobs=1),
    "seed": seed,
    "priority": unseen(priority=0),
    "temperature": temperature,
    **{f"{each}_penalty": penalty(f"{each}_penalty") for each in ("presence", "frequency")},
    "repetition_penalty": penalty("repetition_penalty"),
    "repetition_penalty.longer": penalty("repetition_penalty", 4),
    "stop": stop_text,
    "bad_words": bad_word,
    "cache_salt": unseen(cache_salt="salt"),
    "n-2": asking(has_completions(2), n=2, **RANDOM),
    "n+logprobs": asking(
        has_completions(2), has_logprobs("logprobs", 2), n=2, logprobs=5, **RANDOM
    ),
    "logprobs+prompt_logprobs": asking(*_BOTH_LOGPROBS, logprobs=5, prompt_logprobs=5),
    "echo+logprobs": echo,
    "best_of": unseen(best_of=2, **RANDOM),
    "beam_search+stop_token_ids": asking(
        has_completions(2), use_beam_search=True, n=2, stop_token_ids=[5]
    ),
    "choice": constraint("ab|ba", choice=["ab", "ba"]),
    "json_object": constraint(r"(?s)\s*[\[{].*", json_object=True),
    "chat.logprobs": logprobs(prompt="hello", form="chat"),
    "stream.logprobs": logprobs(stream=True),
}
# A feature's name lists the fields that it takes, but for these.
_FIELDS = {
    "repetition_penalty.longer": "repetition_penalty",
    "n-2": "n",
    "beam_search+stop_token_ids": "use_beam_search+n+stop_token_ids",
    "chat.logprobs": "logprobs",
    "stream.logprobs": "logprobs",
}
WITH_DRAFTS: dict[str, dict[str, Any]] = {
    "repetition_penalty": {"repetition_penalty": 1.1},
    "allowed_token_ids": {"allowed_token_ids": []},
    "logprobs": {"logprobs": 2},
    "json_object": {"json_object": True},
    "random": RANDOM,
}


def features(engine: Subject) -> Rows[Plan]:
    for name, plan in FEATURES.items():
        offered = engine.can(Capability.STREAMING) or not name.startswith("stream.")
        if offered and engine.knows(*_FIELDS.get(name, name).split("+")):
            yield name, plan


def with_drafts(engine: Subject) -> Rows[dict[str, Any]]:
    return (row for row in WITH_DRAFTS.items() if engine.knows(*row[1]))
