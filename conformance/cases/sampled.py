"""Rules that hold a reply against the logits that a check has set."""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pytest_vllm_guards.checks.scenario import Answer, Unmet, expect, rule
from pytest_vllm_guards.contract import Choice, Request, Scored, Unsupported

from .distributions import Asked, Reading, Row, log_softmax, readings, stages

RISK = 1e-8
"""The most that a sound sampler's chance can be of failing the test of one reply's draws."""
_TOLERANCE = 0.01  # Logits are exact in 16 bits, so this is only for the sampler's own rounding.
_IMPOSSIBLE = -80.0  # Below this 32 bits hold no chance, and servers write -9999, -inf or null.
_FOREIGN = -1


@rule
def follows_the_logits(answer: Answer, asked: Asked) -> None:
    """Each token is one that the parameters leave, and the draws are as likely as they say."""
    choices = _choices(answer)
    outputs = [_output(answer, each, asked) for each in choices]
    count, longest = asked.params.get("n", 1), max(map(len, outputs), default=0)
    expect(len(choices) == count, f"{count} choices", str(len(choices)))
    limit = asked.params.get("max_tokens", longest)
    expect(longest <= limit, f"at most {limit} tokens", str(longest))

    def steps(reading: Reading) -> Iterator[None]:
        evidence, drawn = np.zeros(len(_OTHER_SAMPLERS)), ""
        for output in outputs:
            drawn = _spelt(answer, output)
            for place, token in enumerate(output):
                step = stages(asked, output[:place], reading)
                is_possible = token != _FOREIGN and (step.chances[token] > 0 or not step.is_sure)
                if not is_possible:
                    best = _spelt(answer, _likeliest(step.chances, 4))
                    got = f"{drawn}, though token {place + 1} must be one of {best}"
                    raise Unmet("only tokens that its parameters leave", got)
                if step.is_sure and asked.params.get("temperature", 1):
                    evidence += _evidence(step.chances, output[:place], token)
                yield None
            _expect_its_end(asked, output, drawn)
        # Each term's mean is at most 1 under a sound sampler, so Markov's inequality bounds this.
        odds = float(np.logaddexp.reduce(evidence)) - math.log(len(evidence))
        other = [*_OTHER_SAMPLERS][int(evidence.argmax())]
        got = f"{drawn}, which is 10**{odds / math.log(10):.0f} times as likely if {other}"
        expect(odds < -math.log(RISK), "tokens that are drawn by their chances", got)

    _by_some_reading(asked, steps)


@rule
def has_the_logprobs_of_the_logits(answer: Answer, asked: Asked) -> None:
    choices, scored = _choices(answer), _scored(answer)
    outputs = [_output(answer, each, asked) for each in choices]
    others = asked.params.get("logprob_token_ids") or asked.params["logprobs"]

    def steps(reading: Reading) -> Iterator[None]:
        for output, entries in itertools.zip_longest(outputs, scored, fillvalue=()):
            least = len(output) - (output[-1] in asked.stops if output else 0)
            got = f"{len(entries)} for {len(output)} tokens"
            expect(least <= len(entries) <= len(output), "a log-probability for each token", got)
            for place, entry in enumerate(entries):
                step = stages(asked, output[:place], reading)
                if step.is_sure or reading.logprobs != "processed":
                    scores = _scores(getattr(step, reading.logprobs), reading)
                    _expect_entry(answer, entry, output[place], scores, others, place)
                yield None

    _by_some_reading(asked, steps)


@rule
def ranks_the_chosen_tokens(answer: Answer, asked: Asked) -> None:
    """For a request whose parameters leave the logits as they are."""
    entries = [each for choice in _scored(answer)[:1] for each in choice]
    if not any(rank for each in entries for rank in each.ranks):
        raise Unsupported("the reply has no ranks")
    for place, entry in enumerate(entries):
        _expect_ranks(answer, entry, asked.logits(place))


@rule
def scores_its_prompt(answer: Answer, asked: Asked) -> None:
    """No parameter touches the prompt's logits. Its first token has none before it."""
    reply, count = answer.reply, len(asked.prompt)
    if reply.scored is None or {"scored", "prompt_scored"} & {*reply.abridged}:
        raise Unsupported("the target does not show the values of log-probabilities")
    if "echo" in asked.params:
        entries, others = reply.scored[0][: -answer.length or None], asked.params["logprobs"]
    else:
        entries, others = reply.prompt_scored or (), asked.params["prompt_logprobs"]
    got = f"{len(entries)} for {count} tokens"
    expect(len(entries) == count, "a log-probability for each token of the prompt", got)
    reading = next(readings(asked))
    for place in range(1 + asked.params.get("prompt_logprob_start", 0), count):
        token, entry = asked.prompt[place], entries[place]
        if entry.token is None:  # It is among the others.
            entry = dataclasses.replace(entry, token=token, logprob=dict(entry.top).get(token))
        scores = _scores(asked.logits(place - count), reading)
        _expect_entry(answer, entry, token, scores, others, place)


@rule
def repeats(answer: Answer, other: Answer) -> None:
    got, wanted = _texts(answer), _texts(other)
    expect(got == wanted, "the output that it got before", f"{got} in place of {wanted}")


@rule
def has_the_texts(answer: Answer, wanted: Sequence[str]) -> None:
    got = [each.text for each in _choices(answer)]
    expect(got == list(wanted), f"the choices {wanted}", str(got))


@rule
def reasons(answer: Answer, *wanted: str) -> None:
    got = answer.reply.reasoning
    expect(got in wanted, f"the reasoning {wanted[0]!r}", repr(got))


@rule
def draws_anew(answer: Answer, *others: Answer) -> None:
    """For outputs that are so long, among so many tokens, that no two are alike by chance."""
    texts = [text for each in (answer, *others) for text in _texts(each)]
    expect(len(set(texts)) == len(texts), "draws of its own", f"the outputs {texts}")


def _by_some_reading(asked: Asked, steps: Callable[[Reading], Iterator[None]]) -> None:
    """`steps` yields for each token that is right. If all fail, the one that got furthest tells."""
    failures: list[tuple[int, Unmet]] = []
    for reading in readings(asked):
        passed = 0
        try:
            for _ in steps(reading):
                passed += 1
            return
        except Unmet as unmet:
            failures.append((passed, unmet))
    raise max(failures, key=lambda each: each[0])[1]


def _among_the_first(chances: Row, count: int) -> Row:
    return np.where(chances >= np.partition(chances, -count)[-count], chances, 0)


def _only(chances: Row, tokens: Sequence[int]) -> Row:
    return np.bincount(tokens, minlength=len(chances)).astype(float) if tokens else chances


_OTHER_SAMPLERS: dict[str, Callable[[Row, Sequence[int]], Row]] = {
    "the logits do not count": lambda chances, _: np.sign(chances),
    "the temperature is 8 times as high": lambda chances, _: chances ** (1 / 8),
    "the temperature is twice as high": lambda chances, _: chances**0.5,
    "the temperature is half as high": lambda chances, _: chances**2,
    "only the likeliest token is kept": lambda chances, _: _among_the_first(chances, 1),
    "only two tokens are kept": lambda chances, _: _among_the_first(chances, 2),
    "only three tokens are kept": lambda chances, _: _among_the_first(chances, 3),
    "each token repeats the last": lambda chances, before: _only(chances, before[-1:]),
}
"""Faulty samplers, each as the weights that it would draw by."""


def _evidence(chances: Row, before: Sequence[int], token: int) -> Row:
    """For each faulty sampler, the logarithm of how much likelier it makes this draw."""
    weights = [other(chances, before) for other in _OTHER_SAMPLERS.values()]
    with np.errstate(divide="ignore"):
        odds: Row = np.log([each[token] / each.sum() / chances[token] for each in weights])
    return odds


def _expect_its_end(asked: Asked, output: Sequence[int], drawn: str) -> None:
    ends = (place + 1 for place, token in enumerate(output) if token in asked.stops)
    most = asked.params["max_tokens"]
    wanted = "an output that ends at its first stop token, or at its limit"
    expect(len(output) == min(next(ends, most), most), wanted, drawn)


def _scores(logits: Row, reading: Reading) -> Row:
    return np.maximum(log_softmax(logits) if reading.normalized else logits, _IMPOSSIBLE)


def _expect_entry(
    answer: Answer, entry: Scored, own: int, scores: Row, others: int | Sequence[int], place: int
) -> None:
    """`others` are the IDs that were asked for, or how many of the likeliest."""
    at, ids = f"at token {place + 1}", _ids_by_text(answer)
    named = [(_id_of(token, ids), value) for token, value in entry.top]
    expect(_id_of(entry.token, ids) in (own, _FOREIGN), "its own tokens' entries", f"{entry} {at}")
    for token, value in [(own, entry.logprob), *named]:
        got = _IMPOSSIBLE if value is None else max(value, _IMPOSSIBLE)
        right = scores[token] if 0 <= token < len(scores) else _nearest(scores, got)
        said = f"{value} for {_spelt(answer, [token])} {at}, in place of {right:.4f}"
        expect(abs(got - right) <= _TOLERANCE, "the log-probabilities of the logits", said)
    listed = [token for token, _ in named]
    if isinstance(others, int):
        most, beyond = others + 1, np.sort(scores)[-others - 1]
        wanted = np.flatnonzero(scores > beyond + _TOLERANCE).tolist()
    else:
        most, wanted = len(others) + 1, list(others)
    said = f"{_spelt(answer, listed)} {at}, in place of {_spelt(answer, wanted)}"
    # One that is no letter, such as the end token, may be there under any spelling.
    unnamed = [value for token, value in named if token == _FOREIGN and value is not None]
    missing = [
        each
        for each in set(wanted) - {own, *listed}
        if each in answer.engine.characters
        or not any(abs(value - scores[each]) <= _TOLERANCE for value in unnamed)
    ]
    is_whole = not missing and len(listed) <= most
    expect(is_whole, "the log-probabilities of the tokens that it asked for", said)
    if isinstance(others, int):  # Chosen tokens have a rule of their own, which hides no other.
        _expect_ranks(answer, entry, scores)


def _expect_ranks(answer: Answer, entry: Scored, scores: Row) -> None:
    ids = _ids_by_text(answer)
    for (name, _), rank in zip(entry.top, entry.ranks, strict=False):
        token = _id_of(name, ids)
        if rank is not None and token != _FOREIGN and scores[token] > _IMPOSSIBLE:
            ahead, level = ((scores > scores[token] + by).sum() for by in (_TOLERANCE, -_TOLERANCE))
            said = f"rank {rank} for {_spelt(answer, [token])}, in place of {ahead + 1}"
            expect(ahead < rank <= level, "the ranks of the logits", said)


def _nearest(scores: Row, value: float) -> float:
    """For a token that is not known by its spelling."""
    return float(scores[np.abs(scores - value).argmin()])


def _likeliest(chances: Row, count: int) -> list[int]:
    return [each for each in np.argsort(-chances)[:count].tolist() if chances[each]]


def _choices(answer: Answer) -> Sequence[Choice]:
    reply = answer.reply
    if reply.token_ids is None and reply.text is None:
        raise Unsupported("the target shows neither the text nor the IDs of a reply")
    if reply.choices:
        return reply.choices
    if (reply.completions or 1) > 1:
        raise Unsupported("the target shows only the first of a reply's completions")
    text, ids = reply.text or "", reply.token_ids
    return [Choice(index=0, text=text, token_ids=ids, finish_reason=reply.finish_reason)]


def _scored(answer: Answer) -> Sequence[Sequence[Scored]]:
    reply, request = answer.reply, answer.request
    if reply.scored is None or {"scored", "body"} & {*reply.abridged}:
        raise Unsupported("the target does not show the values of log-probabilities")
    if not isinstance(request, Request) or request.route != "responses":
        return reply.scored
    if reply.reasoning:
        raise Unsupported("the model reasoned, and a response scores only its answer")
    items = json.loads(reply.body or "")["output"]
    parts = (part for item in items for part in item.get("content") or ())
    entries = [entry for part in parts for entry in part.get("logprobs") or ()]
    lists = (each.get("top_logprobs") or () for each in entries)
    tops = [[(it["token"], it["logprob"]) for it in each] for each in lists]
    return [
        [Scored(it["token"], it["logprob"], top) for it, top in zip(entries, tops, strict=True)]
    ]


def _texts(answer: Answer) -> list[str]:
    return [each.text or str(each.token_ids) for each in _choices(answer)]


def _output(answer: Answer, choice: Choice, asked: Asked) -> list[int]:
    """Its IDs, or else those of its text. The token that ended it is put in, if it is not shown."""
    if choice.token_ids is not None:
        output = [each if 0 <= each < asked.width else _FOREIGN for each in choice.token_ids]
    else:
        ids = _ids_by_text(answer)
        output = [ids.get(each, _FOREIGN) for each in choice.text]
    is_short = len(output) < asked.params["max_tokens"] and choice.finish_reason != "length"
    if is_short and not set(output[-1:]) & set(asked.stops):
        raised = asked.logits(len(output))
        output += sorted(asked.stops, key=lambda each: -raised[each])[:1]
    return output


def _ids_by_text(answer: Answer) -> dict[str, int]:
    return {text: token for token, text in answer.engine.characters.items()}


def _id_of(token: Any, ids: dict[str, int]) -> int:
    if isinstance(token, str):
        number = token.removeprefix("token_id:")
        return int(number) if number != token and number.isdigit() else ids.get(token, _FOREIGN)
    return _FOREIGN if token is None else int(token)


def _spelt(answer: Answer, tokens: Sequence[int]) -> str:
    names = {**answer.engine.characters, _FOREIGN: "<other>"}
    if answer.engine.end_token is not None:
        names[answer.engine.end_token] = "<end>"
    return repr("".join(names.get(each, f"<{each}>") for each in tokens))
