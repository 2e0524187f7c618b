"""The cases of the sampler. Their logits are built so that a wrong sampler shows within few tokens.

Each logit is exact in 16 bits, and so high that the tokens left at 0 have no chance to speak of.
A comment gives the right output.
"""

from __future__ import annotations

import dataclasses
import random
import string
from collections.abc import Callable, Iterator
from typing import Any

from .recipes import END, FIRST, REST, Logits, Recipe, drawn, greedy

_LETTERS = string.ascii_lowercase
_RANKED = "mctaxhqe"  # Not in the order of their IDs.


def _ahead(by: float) -> Logits:
    return dict.fromkeys(_LETTERS, 30.0 - by) | {"m": 30.0}


def _slope(turn: int) -> Logits:
    """Each turn has another order and another steepness, so a row in the wrong place shows."""
    order = _RANKED[turn:] + _RANKED[:turn]
    return {letter: 30 - place * (turn + 3) / 8 for place, letter in enumerate(order)}


NEAR = dict.fromkeys(_LETTERS, 29.625) | {"m": 30.0, "c": 29.875, "t": 29.75}
"""Each letter has a chance of 3.7 to 5.4%, so no two runs of eight are alike in 10**11."""
SLOPES = [_slope(turn) for turn in range(6)]
LONG = "mcta" + "xhqemctaq" * 11
"""Longer than a step of 64 tokens."""
RANDOM = drawn(8, NEAR)

TEMPERATURES = {
    "zero": greedy(4, NEAR),
    "zero.changing": greedy(4, *SLOPES),
    "tiny": drawn(3, _ahead(1), temperature=0.001),
    "low": drawn(6, _ahead(2), temperature=0.125),
    "one": RANDOM,
    "high": drawn(56, _ahead(6), temperature=2.0),
}

NARROWING = {"top_k": 2, "top_p": 0.07, "min_p": 0.8}
"""Of `NEAR`, each keeps "m" and "c"."""
FILTERS = {
    **{f"{name}.two": drawn(2, NEAR, **{name: value}) for name, value in NARROWING.items()},
    "top_k.one": drawn(3, NEAR, top_k=1),
    "top_p.one": drawn(3, NEAR, top_p=0.001),
    "min_p.one": drawn(3, NEAR, min_p=0.99),
    "top_k.beyond": drawn(2, NEAR, top_k=100_000),
    "top_p.all": drawn(2, NEAR, top_p=1.0),
    "top_k.changing": drawn(2, *SLOPES, top_k=4),
    "top_p.changing": drawn(2, *SLOPES, top_p=0.8),
    "min_p.changing": drawn(2, *SLOPES, min_p=0.3),
    "top_p.dominated": drawn(1, _ahead(6), top_p=0.9),
    "top_k.negative": drawn(1, {REST: -30, "m": -1, "c": -1.5, "t": -2}, top_k=2),
    "top_k.few-allowed": drawn(1, SLOPES[0], top_k=4, allowed_token_ids="ch"),
    "top_p.few-allowed": drawn(1, SLOPES[0], top_p=0.7, allowed_token_ids="ctx"),
    "top_k+top_p": drawn(1, SLOPES[0], top_k=3, top_p=0.7),
    "top_p+temperature": drawn(1, SLOPES[0], top_p=0.7, temperature=0.5),
    "min_p+temperature": drawn(1, SLOPES[0], min_p=0.5, temperature=2.0),
}
"""To be seen in processed log-probabilities, or else in many draws."""

_ABC, _FAR = {"a": 30, "b": 29, "c": 28.25}, {"a": 30, "b": 26, "c": 22}
PENALTIES = {
    "presence": greedy(4, _ABC, presence_penalty=1.5),  # abaa
    "presence.small": greedy(2, _ABC, presence_penalty=0.75),  # aa
    "presence.negative": greedy(2, {"b": 30}, _ABC, presence_penalty=-1.5),  # bb
    "presence.prompt": greedy(2, _ABC, presence_penalty=1.5).after("aac"),
    "frequency": greedy(5, {"a": 30, "b": 28.75}, frequency_penalty=0.5),  # aaaba
    "frequency.negative": greedy(3, {"b": 30}, {"b": 30}, _ABC, frequency_penalty=-0.75),  # bbb
    "frequency.prompt": greedy(2, _ABC, frequency_penalty=0.75).after("aac"),
    "repetition": greedy(4, _FAR, repetition_penalty=1.25),  # abaa
    "repetition.below-one": greedy(2, {"b": 30}, _FAR, repetition_penalty=0.8),  # bb
    "repetition.negative-logits": greedy(3, {REST: -30, "a": -4, "b": -4.5}, repetition_penalty=2),
    "repetition.prompt": greedy(2, _FAR, repetition_penalty=1.25).after("xax"),
    "repetition.prompt.last": greedy(1, _FAR, repetition_penalty=1.25).after("xxa"),
    "repetition.prompt.long": greedy(1, _FAR, repetition_penalty=1.25).after("a" + "x" * 99),
    "repetition.prompt.later": greedy(1, _FAR, repetition_penalty=1.25).after("x" * 99 + "a"),
    "repetition.id-0": greedy(2, {FIRST: 30, "b": 26}, repetition_penalty=1.25),
    "all": greedy(5, _ABC, presence_penalty=0.5, frequency_penalty=0.375, repetition_penalty=1.02),
}

_A, _B, _C = ({letter: 30, "z": 29} for letter in "abc")
MASKS = {
    "logit_bias.forces": greedy(2, _A, logit_bias={"q": 100}),
    "logit_bias.bans": greedy(2, _A, logit_bias={"a": -100}),
    "logit_bias.adds": greedy(
        3, {"a": 30, "b": 29.25}, {"a": 30, "b": 29.75}, {"a": 30, "b": 29}, logit_bias={"b": 0.5}
    ),  # aba
    "logit_bias.several": greedy(1, _ABC, logit_bias={"c": 1.5, "a": -0.5, "b": 0.25}),  # c
    "logit_bias.id-0": greedy(1, _A, logit_bias={FIRST: 100, "b": 1}),
    "logit_bias.end": greedy(3, _A, logit_bias={END: 100}),
    "logit_bias.drawn": drawn(3, NEAR, logit_bias={"q": 40}),
    "allowed_token_ids": greedy(2, _ABC, allowed_token_ids="qcb"),
    "allowed_token_ids.drawn": drawn(4, NEAR, allowed_token_ids="qh"),
    "allowed_token_ids.not-id-0": greedy(1, {FIRST: 30, "b": 29}, allowed_token_ids="cbc"),
    "allowed_token_ids+logit_bias": greedy(1, _ABC, allowed_token_ids="bc", logit_bias={"a": 100}),
    "bad_words": greedy(2, _ABC, bad_words=["b", "a"]),
    "bad_words.two-tokens": greedy(5, _B, _A, _B, _B, bad_words=["ab"]),  # bazbb
    "bad_words.at-the-start": greedy(2, _A, _B, bad_words=["ab"]),
    "bad_words.three-tokens": greedy(6, _B, _C, _A, _B, _C, bad_words=["abc"]),  # bcabzc
    "bad_words.overlapping": greedy(4, _A, _A, _A, _B, bad_words=["aab"]),  # aaaz
    "bad_words.several": greedy(4, _A, _B, _C, _A, bad_words=["qqq", "bc", "y", "za"]),  # abzz
    "bad_words+logit_bias": greedy(1, _ABC, bad_words=["c"], logit_bias={"c": 100}),
}

_ENDING = {END: 30, "a": 29}
MINIMUMS = {
    "end": greedy(5, _ENDING, min_tokens=3),
    "one": greedy(3, _ENDING, min_tokens=1),
    "limit": greedy(2, _ENDING, min_tokens=2),
    "long-prompt": greedy(4, _ENDING, min_tokens=2).after(LONG),
    "drawn": drawn(4, {END: 30, "a": 5, REST: -30}, min_tokens=2),
    "stop_token_ids": greedy(4, _ABC, min_tokens=2, stop_token_ids="ab"),  # cca
    "both": greedy(4, {END: 30, "b": 29, "c": 28}, min_tokens=2, stop_token_ids="b"),
    "logit_bias": greedy(4, _A, min_tokens=2, logit_bias={END: 100}),
}

_SCORED = greedy(3, *SLOPES, logprobs=3)
LOGPROBS = {
    "greedy": _SCORED,
    "steady": greedy(2, SLOPES[0], logprobs=5),
    "none-else": _SCORED.also(logprobs=0),
    "one": _SCORED.also(logprobs=1),
    "unlikely": drawn(4, NEAR, logprobs=2),
    "temperature": _SCORED.also(temperature=0.5),
    "filters": _SCORED.also(max_tokens=2, temperature=2.0, top_k=2, min_p=0.1),
    "penalties": _SCORED.also(presence_penalty=2, repetition_penalty=1.25),
    "logit_bias": _SCORED.also(max_tokens=2, logit_bias={"e": 8}),
    "bad_words": _SCORED.also(max_tokens=2, bad_words=["m"]),
    "choices": _SCORED.also(temperature=1.0, n=2),
    "chosen": greedy(2, *SLOPES, logprob_token_ids="eqc"),
    "flat": _SCORED.also(flat_logprobs=True),
}
IN_EACH_MODE = drawn(
    2, *SLOPES, logprobs=4, prompt_logprobs=1, temperature=0.5, top_k=3, logit_bias={"x": 1.25}
).after("mctq")

_PROMPTED = greedy(1, *SLOPES[:5], prompt_logprobs=2).after("mctaeqz")
PROMPTS = {
    "short": _PROMPTED,
    "none-else": _PROMPTED.also(prompt_logprobs=0),
    "chunks": _PROMPTED.after(LONG),
    "one-over": _PROMPTED.after(LONG[:65]),
    "whole-step": _PROMPTED.after(LONG[:64]),
    "later-start": _PROMPTED.also(prompt_logprob_start=70).after(LONG),
    "parameters": _PROMPTED.also(
        logprobs=4, temperature=0.5, repetition_penalty=1.5, logit_bias={"c": 3}
    ),
}

_PATTERN = "[cx][cx][mq][cx][aeh][mq][cx][z]"
CONSTRAINED = {
    "regex+top_k": drawn(3, SLOPES[0], top_k=1, regex=_PATTERN),
    "regex+penalties": greedy(4, SLOPES[0], presence_penalty=2, regex=_PATTERN),  # cxmc
    "regex+logit_bias": greedy(3, SLOPES[0], logit_bias={"m": 100, "x": 4}, regex=_PATTERN),
}
"""What a grammar rules out is gone before any parameter sees the logits."""

_VALUES: dict[str, Callable[[random.Random], Any]] = {
    "top_k": lambda it: it.randint(2, 5),
    "top_p": lambda it: it.choice([0.55, 0.75, 0.9]),
    "min_p": lambda it: it.choice([0.1, 0.3]),
    "presence_penalty": lambda it: it.choice([-0.7, 1.1]),
    "frequency_penalty": lambda it: it.choice([-0.3, 0.9]),
    "repetition_penalty": lambda it: it.choice([0.97, 1.06]),
    "logit_bias": lambda it: {each: it.choice([-1.3, 0.7, 2.1]) for each in it.sample(_RANKED, 2)},
    "allowed_token_ids": lambda it: [*it.sample(_RANKED, 6), END],
    "bad_words": lambda it: [it.choice(_RANKED), "".join(it.sample(_RANKED, 2))],
    "min_tokens": lambda it: 2,
}


def crossed(knows: Callable[[str], bool], count: int) -> Iterator[Recipe]:
    """The first has every parameter, and each of the others about half of them."""
    for number in range(count):
        chance = random.Random(number)
        params = {name: make(chance) for name, make in _VALUES.items()}
        chosen = [name for name in params if (not number or chance.random() < 0.5) and knows(name)]
        rows = [{**row, END: 29.125} for row in chance.sample(SLOPES, 3)]
        given = {name: params[name] for name in chosen}
        temperature = chance.choice([0, 0.5, 1.0, 1.5]) if number else 0.75
        recipe = drawn(4, *rows, temperature=temperature, logprobs=chance.randint(3, 5), **given)
        yield recipe.after("".join(chance.choices(_RANKED, k=chance.randint(1, 4))))


_WIDER = {"top_k": 3, "top_p": 0.7, "min_p": 0.3}
_SIX = {"max_tokens": 6}
DRAFTED = {
    "plain": greedy(6, *SLOPES),
    "presence": greedy(6, _C, _ABC, presence_penalty=1.5),  # cabaaa
    "frequency": PENALTIES["frequency"].also(**_SIX),
    "repetition": greedy(6, _C, _FAR, repetition_penalty=1.25),
    "logit_bias": MASKS["logit_bias.adds"].also(**_SIX),
    "allowed_token_ids": greedy(6, *SLOPES, allowed_token_ids="mtxq"),
    "bad_words": greedy(6, _A, _B, _A, _B, _B, _B, bad_words=["ab"]),
    "bad_words.three-tokens": greedy(6, _A, _B, _C, _A, _B, _C, bad_words=["abc"]),
    "min_tokens": MINIMUMS["end"].also(**_SIX),
    "min_tokens.stop_token_ids": MINIMUMS["stop_token_ids"].also(**_SIX),
    "regex": CONSTRAINED["regex+penalties"].also(**_SIX),
    "logprobs": greedy(6, *SLOPES, logprobs=3),
    "logprobs+penalties": greedy(6, *SLOPES, logprobs=2, frequency_penalty=2, logit_bias={"e": 1}),
    "logprob_token_ids": greedy(6, *SLOPES, logprob_token_ids="eqc"),
}
DRAWN_WITH_DRAFTS = {
    "temperature": drawn(12, NEAR),
    "temperature.low": TEMPERATURES["low"],
    **{name: drawn(6, NEAR, **{name: value}) for name, value in NARROWING.items()},
    "allowed_token_ids": drawn(6, NEAR, allowed_token_ids="qh"),
}


def _each_with_a_bare_twin(*recipes: Recipe) -> list[Recipe]:
    """The twin has the same logits, and so shows a parameter that leaks, or stays in its seat."""
    return [it for each in recipes for it in (each, each.without_its_parameters)]


def _preempted(recipe: Recipe) -> list[Recipe]:
    """Two requests hold 14 of the 16 blocks, and the third must give way after four tokens."""
    slow = dataclasses.replace(greedy(10, _A), drafts=[[0]])
    return [slow.after("v" * 105), slow.after("w" * 97), recipe.after("xhqe" * 7)]


_PREEMPTED = {
    "preempted.penalties": _preempted(
        greedy(8, {"a": 30, "b": 27.25, "x": 30.25}, frequency_penalty=0.5, repetition_penalty=1.03)
    ),
    "preempted.masks": _preempted(
        greedy(8, *[_ENDING] * 5, _B, _ENDING, min_tokens=7, bad_words=["aaaaab"])
    ),
    "preempted.logprobs": _preempted(greedy(7, *SLOPES, logprobs=2, prompt_logprobs=1)),
}
BATCHES = {
    "penalties": _each_with_a_bare_twin(
        *(
            PENALTIES[it]
            for it in ("frequency", "repetition.id-0", "presence", "repetition.prompt")
        ),
        PENALTIES["repetition.prompt.long"],
        PENALTIES["presence.small"],
    ),
    "masks": _each_with_a_bare_twin(
        *(MASKS[it] for it in ("bad_words.two-tokens", "logit_bias.adds", "allowed_token_ids")),
        MINIMUMS["end"],
        CONSTRAINED["regex+penalties"],
        MINIMUMS["stop_token_ids"],
    ),
    "drawn": [
        drawn(3, NEAR, top_k=1),
        RANDOM,
        greedy(5, NEAR),
        TEMPERATURES["low"],
        drawn(2, NEAR, min_p=0.8),
        drawn(3, NEAR, top_p=0.07),
        RANDOM,
    ],
    "logprobs": [
        LOGPROBS["one"].also(max_tokens=2),
        greedy(1, *SLOPES),
        PROMPTS["short"].also(prompt_logprobs=1),
        LOGPROBS["greedy"].also(logprobs=5, max_tokens=4),
        LOGPROBS["chosen"],
        PROMPTS["chunks"].also(prompt_logprobs=4),
        LOGPROBS["none-else"],
        LOGPROBS["chosen"].also(logprob_token_ids="t"),
        PROMPTS["parameters"],
        LOGPROBS["unlikely"],
    ],
    **_PREEMPTED,
}
"""Requests that differ, of unequal lengths. Some have more than an engine has seats for."""
FILTERED = {
    "": [
        *(drawn(3, *SLOPES, logprobs=5, **{name: it}) for name, it in _WIDER.items()),
        drawn(2, *SLOPES, logprobs=5, temperature=0.5, frequency_penalty=1, bad_words=["cm"]),
        drawn(3, *SLOPES, logprobs=5),
        _SCORED.also(max_tokens=4),
    ]
}
DRAFTED_TOGETHER = {
    "": [
        *(DRAFTED[it] for it in ("frequency", "logprobs", "bad_words", "regex", "min_tokens")),
        DRAFTED["logprobs"].also(logprobs=1, max_tokens=3),
        PROMPTS["chunks"].also(max_tokens=3),
        DRAFTED["logprob_token_ids"],
        DRAFTED["presence"],
        DRAFTED["plain"],
    ],
    "drawn": [
        *(DRAWN_WITH_DRAFTS[it].also(max_tokens=3) for it in ("min_p", "temperature.low")),
        DRAFTED["plain"],
    ],
    "preempted": _PREEMPTED["preempted.masks"],
}

_BEAMS = greedy(2, {"m": 30, END: 29, "c": 28.5, "t": 27}, use_beam_search=True, n=2).after(
    LONG[:16]
)
BEAMS = {
    "mean": (_BEAMS, ["mm", "m"]),
    "sum": (_BEAMS.also(length_penalty=0), ["mm", ""]),
    "hot": (_BEAMS.also(temperature=1.0, max_tokens=1, n=3), ["m", "", "c"]),
    "allowed": (_BEAMS.also(allowed_token_ids="ct", max_tokens=1), ["c", "t"]),
}
"""Each with its best beams. The chances are 61, 22, 14 and 3%."""

ON_ROUTES = {
    "temperature.zero": greedy(3, NEAR),
    "temperature.low": TEMPERATURES["low"].also(max_tokens=5),
    "temperature.default": RANDOM.only("max_tokens"),
    **{name: drawn(4, NEAR, **{name: value}) for name, value in NARROWING.items()},
    # With characters that no chat template writes.
    "presence_penalty": greedy(4, {"~": 30, "^": 29, "`": 28.25}, presence_penalty=1.5),
    "frequency_penalty": greedy(4, {"~": 30, "^": 28.75}, frequency_penalty=0.5),
    "repetition_penalty": greedy(2, {"~": 30, "^": 26}, repetition_penalty=1.25),
    "logit_bias": MASKS["logit_bias.adds"].also(max_tokens=2),
    "allowed_token_ids": greedy(1, _ABC, allowed_token_ids="qcb"),
    "bad_words": greedy(1, _ABC, bad_words=["b", "a"]),
    "min_tokens": greedy(3, _ENDING, min_tokens=2),
    "logprobs": _SCORED.also(max_tokens=2),
    "logprobs.unlikely": LOGPROBS["unlikely"].also(max_tokens=6),
    "logprobs.none-else": greedy(1, SLOPES[0], logprobs=0),
    "logprobs.choices": drawn(2, _ABC, logprobs=3, n=2),
    "logprob_token_ids": LOGPROBS["chosen"].also(logprobs=3),
    "prompt_logprobs": _PROMPTED,
    "echo": greedy(1, *SLOPES[:5], echo=True, logprobs=2).after("mctaeqh"),
}
