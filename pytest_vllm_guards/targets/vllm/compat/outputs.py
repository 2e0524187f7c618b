"""A model runner's output. Unless they are given, its log-probabilities are made up."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from . import release

Scored = Sequence[tuple[int, float]]
"""Tokens, each with its log-probability."""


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


def steps_in_flight(scheduler_config: Any) -> int:
    """How many steps the scheduler may be ahead of the outputs that it has seen."""
    depth: int = getattr(scheduler_config, "async_scheduling_depth", 2)
    return depth - 1 if scheduler_config.async_scheduling else 0


def sample_logprobs(steps: Iterable[tuple[Any, list[int]]], rows: int) -> Any:
    """For each request's parameters and new tokens; None if none of them asks."""
    steps = list(steps)
    wanted = [getattr(params, "num_logprobs", params.logprobs) for params, _ in steps]
    if all(each is None for each in wanted):
        return None
    width = max(_width(each, rows) for each in wanted if each is not None)
    tokens = [token for _, sampled in steps for token in sampled]
    starts = np.cumsum([0, *(len(sampled) for _, sampled in steps)]).tolist()
    table = _table(tokens, width)
    for (params, _), start, end in zip(steps, starts, starts[1:], strict=False):
        # Beam search asks for its allowed IDs so, and ends with no beam if it gets others.
        named = getattr(params, "logprob_token_ids", None) or ()
        if known := [each for each in named if 0 <= each < rows][:width]:
            table.logprob_token_ids[start:end, 1 : 1 + len(known)] = torch.tensor(known)
    return table.tolists(starts)


def prompt_logprobs(params: Any, prompt: list[int], rows: int) -> Any:
    first = getattr(params, "prompt_logprob_start", None) or 0
    return _table(prompt[1 + first :], _width(params.prompt_logprobs, rows))


def _width(count: int, rows: int) -> int:
    return rows if count == -1 else max(0, min(int(count), rows))


def _table(tokens: list[int], width: int) -> Any:
    """Each token comes first in its row, before the likeliest ones."""
    ids = torch.arange(-1, width, dtype=torch.int32).repeat(len(tokens), 1)
    ids[:, 0] = torch.from_numpy(np.array(tokens).astype(np.int32))
    ranks = torch.ones(len(tokens), dtype=torch.int32)
    return release.module("v1.outputs").LogprobsTensors(ids, -torch.ones(ids.shape), ranks)
