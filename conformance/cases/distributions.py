"""What sampling parameters make of a row of logits. The checks of the sampler compare with this."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Row = npt.NDArray[np.float64]
FILTERS = ("min_p", "top_k", "top_p")
_COUNTING = ("presence_penalty", "frequency_penalty")
_ROUNDING = 1e-3


class Asked(NamedTuple):
    """A request, in whichever form it is sent."""

    prompt: Sequence[int]
    rows: Sequence[Mapping[int, float]]
    """As `Request.logit_rows`."""
    params: Mapping[str, Any]
    """As for completions, but with token IDs for each bad word and each key of the bias."""
    width: int
    end: int | None
    settled: Mapping[str, Any]
    """The fields of `Reading` that the engine's documents, or its start, have settled."""
    grammar: Sequence[Sequence[int]] = ()
    """For each output token, those that its `regex` allows."""

    def logits(self, generated: int) -> Row:
        count = len(self.rows)
        row = self.rows[generated % count if generated < 0 else min(generated, count - 1)]
        logits = np.zeros(self.width)
        logits[list(row)] = list(row.values())
        return logits

    @property
    def stops(self) -> list[int]:
        return [*self.params.get("stop_token_ids", ()), *([] if self.end is None else [self.end])]


class Reading(NamedTuple):
    """One of the ways in which sound engines read the parameters. See `Description.sampling`."""

    repeats_prompt: bool = True
    counts_prompt: bool = False
    bias_first: bool = True
    repetition_first: bool = True
    temperature_first: bool = True
    filter_order: Sequence[str] = FILTERS
    logprobs: str = "raw"
    normalized: bool = True


def readings(asked: Asked) -> Iterator[Reading]:
    """All that the engine has left open, and that can matter to this request."""
    given, options = asked.params.keys(), dict[str, Sequence[Any]]()
    if "repetition_penalty" in given:
        options["repeats_prompt"] = (True, False)
        if "logit_bias" in given:
            options["bias_first"] = (True, False)
        if given & _COUNTING:
            options["repetition_first"] = (True, False)
    if given & _COUNTING:
        options["counts_prompt"] = (False, True)
    if given & FILTERS:
        options["temperature_first"] = (True, False)
    if len(given & FILTERS) > 1:
        options["filter_order"] = [*itertools.permutations(FILTERS), ()]
    if given & {"logprobs", "logprob_token_ids"}:
        options["logprobs"] = ("raw", "penalized", "tempered", "processed")
    options |= {name: [value] for name, value in asked.settled.items()}
    for values in itertools.product(*options.values()):
        yield Reading(**dict(zip(options, values, strict=True)))


class Stages(NamedTuple):
    """The logits for one token, after each part of the sampler."""

    raw: Row
    penalized: Row
    tempered: Row
    processed: Row
    chances: Row
    is_sure: bool
    """False if a tie, or rounding, decides which tokens are kept."""


def stages(asked: Asked, output: Sequence[int], reading: Reading) -> Stages:
    raw, temperature = asked.logits(len(output)), asked.params.get("temperature", 1)
    penalized = _masked(_penalized(raw, asked, output, reading), asked, output)
    tempered = penalized / (temperature or 1)
    filters = {name: asked.params[name] for name in FILTERS if name in asked.params}
    seen = tempered if reading.temperature_first else penalized
    kept, other = (
        _kept(seen, filters if temperature else {"top_k": 1}, reading.filter_order, tip)
        for tip in (1, -1)
    )
    filtered = np.where(kept, tempered, -np.inf)
    processed, chances = filtered if temperature else tempered, np.exp(log_softmax(filtered))
    return Stages(raw, penalized, tempered, processed, chances, bool((kept == other).all()))


def log_softmax(logits: Row) -> Row:
    shifted = logits - logits.max()
    logprobs: Row = shifted - np.log(np.exp(shifted).sum())
    return logprobs


def _penalized(raw: Row, asked: Asked, output: Sequence[int], reading: Reading) -> Row:
    params, bias = asked.params, np.zeros_like(raw)
    bias[list(params.get("logit_bias", {}))] = list(params.get("logit_bias", {}).values())

    def counts(with_the_prompt: bool) -> Row:
        tokens = np.array([*(asked.prompt if with_the_prompt else ()), *output], int)
        return np.bincount(tokens, minlength=len(raw)).astype(float)

    seen = counts(reading.counts_prompt)
    loss = (
        params.get("presence_penalty", 0) * (seen > 0) + params.get("frequency_penalty", 0) * seen
    )
    factor = np.where(counts(reading.repeats_prompt), params.get("repetition_penalty", 1), 1)
    # What is added before the repetition penalty is scaled by it.
    early = (bias if reading.bias_first else 0) - (0 if reading.repetition_first else loss)
    logits = raw + early
    penalized: Row = np.where(logits > 0, logits / factor, logits * factor) + bias - loss - early
    return penalized


def _masked(logits: Row, asked: Asked, output: Sequence[int]) -> Row:
    allowed = np.zeros(len(logits), bool)
    allowed[asked.params.get("allowed_token_ids") or slice(None)] = True
    if asked.grammar:
        allowed &= np.isin(np.arange(len(logits)), asked.grammar[len(output)])
    for *start, last in asked.params.get("bad_words", ()):
        if len(start) <= len(output) and list(output[len(output) - len(start) :]) == start:
            allowed[last] = False
    if len(output) < asked.params.get("min_tokens", 0):
        allowed[asked.stops] = False
    return np.where(allowed, logits, -np.inf)


def _kept(logits: Row, filters: Mapping[str, float], order: Sequence[str], tip: int) -> Any:
    """With no `order`, each filter sees all tokens. `tip` says which way ties and rounding go."""
    kept = np.ones(len(logits), bool)
    if not filters:
        return kept
    ranking = np.lexsort((tip * np.arange(len(logits)), -np.round(logits / _ROUNDING)))
    weights, slack = np.exp(logits[ranking] - logits.max()), 1 + tip * _ROUNDING
    count = len(logits)
    for name in (each for each in order or FILTERS if each in filters):
        value, seen = filters[name], weights[:count] if order else weights
        if name == "top_k" and value > 0:
            count = min(count, int(value))
        elif name == "min_p":
            count = min(count, max(1, int((seen * slack >= value).sum())))
        elif name == "top_p" and value < 1:
            count = min(count, 1 + int((seen.cumsum() < value * slack * seen.sum()).sum()))
    kept[ranking[count:]] = False
    return kept & (logits > -np.inf)
