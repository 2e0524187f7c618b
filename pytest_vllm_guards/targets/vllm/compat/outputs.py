"""A model runner's output, with its log-probabilities."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from . import release

Scored = Sequence[tuple[int, float]]
"""Tokens, each with its log-probability."""
Logits = Mapping[int, float]
"""By token. The rest are 0."""


def runner_output(requests: list[str], **contents: Any) -> Any:
    kind = release.module("v1.outputs").ModelRunnerOutput
    if "req_id_to_index" in release.fields(kind):
        contents["req_id_to_index"] = {request: n for n, request in enumerate(requests)}
    return kind(req_ids=requests, **contents)


def scored_output(
    requests: list[str], sampled: Sequence[Scored], prompts: Mapping[str, Scored]
) -> Any:
    source, rows = release.module("v1.outputs"), [row for each in sampled for row in each]
    starts = list(itertools.accumulate(map(len, sampled), initial=0))
    return runner_output(
        requests,
        sampled_token_ids=[[token for token, _ in each] for each in sampled],
        logprobs=source.LogprobsLists(*_columns(rows), starts) if rows else None,
        prompt_logprobs_dict={
            request: source.LogprobsTensors(*map(torch.from_numpy, _columns(each)))
            for request, each in prompts.items()
        },
    )


def _columns(rows: Scored) -> tuple[Any, Any, Any]:
    tokens, scores = zip(*rows, strict=True)
    ranks = np.ones(len(rows), np.int32)
    return np.array(tokens, np.int32)[:, None], np.array(scores, np.float32)[:, None], ranks


def steps_in_flight(config: Any) -> int:
    """How many steps the scheduler may be ahead of the outputs that it has seen."""
    depth: int = getattr(config.scheduler_config, "async_scheduling_depth", 2)
    stages: int = config.parallel_config.pipeline_parallel_size
    return stages - 1 + (depth - 1 if config.scheduler_config.async_scheduling else 0)


def sample_logprobs(steps: Sequence[tuple[Any, list[int], Sequence[Logits]]], rows: int) -> Any:
    """For each request's parameters, new tokens and their logits; None if none of them asks."""
    wanted = [getattr(params, "num_logprobs", params.logprobs) for params, _, _ in steps]
    if all(each is None for each in wanted):
        return None
    width = max(_width(each, rows) for each in wanted if each is not None)
    parts = [_scored([], {}, rows, width)]
    for params, tokens, logits in steps:
        # Beam search asks for its allowed IDs so, and ends with no beam if it gets others.
        named = getattr(params, "logprob_token_ids", None) or ()
        known = [each for each in named if 0 <= each < rows]
        for token, row in zip(tokens, logits, strict=True):
            parts.append(_scored([token], row, rows, width, known))
    starts = np.cumsum([0, *(len(tokens) for _, tokens, _ in steps)]).tolist()
    return _table(map(np.concatenate, zip(*parts, strict=True))).tolists(starts)


def prompt_logprobs(params: Any, prompt: list[int], logits: Logits, rows: int) -> Any:
    """The logits are the same after each of the prompt's tokens."""
    first = getattr(params, "prompt_logprob_start", None) or 0
    return _table(_scored(prompt[1 + first :], logits, rows, _width(params.prompt_logprobs, rows)))


def _width(count: int, rows: int) -> int:
    return rows if count == -1 else max(0, min(int(count), rows))


def _scored(
    tokens: list[int], logits: Logits, rows: int, width: int, named: Sequence[int] = ()
) -> tuple[Any, Any, Any]:
    """IDs, values and ranks. Each token comes first in its row, then the named or the likeliest."""
    values = np.zeros(rows)
    values[list(logits)] = list(logits.values())
    values = (values - np.logaddexp.reduce(values)).astype(np.float32)
    order = np.argsort(-values, kind="stable")
    ids = np.empty((len(tokens), 1 + width), np.int32)
    ids[:, 0], ids[:, 1:] = np.array(tokens).astype(np.int32), [*named, *order[:width]][:width]
    scores = values.take(ids, mode="clip")
    ranks = np.searchsorted(-values[order], -scores[:, 0], side="right").astype(np.int32)
    return ids, scores, ranks


def _table(columns: Iterable[Any]) -> Any:
    return release.module("v1.outputs").LogprobsTensors(*map(torch.from_numpy, columns))
