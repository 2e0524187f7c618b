"""The worker of the tiny models: vLLM's own runner and model, all but the attention kernel."""

from __future__ import annotations

import copy
from typing import Any
from unittest import mock

import torch

from ..compat import release, runner
from .adapted import AdaptedWorker
from .reading import passed_on


class _NoAttention(torch.nn.Module):
    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def forward(self, query: torch.Tensor, *_: Any) -> torch.Tensor:
        return query


class TinyModelWorker(AdaptedWorker):
    has_cache = True  # For the scheduler alone, which then chunks prompts and reuses them.

    def load_model(self, **_: Any) -> None:
        llama = release.module("model_executor.models.llama")
        with mock.patch.object(llama, "Attention", _NoAttention):
            super().load_model()

    def get_supported_tasks(self) -> tuple[str, ...]:
        return tuple(self.model_runner.get_supported_tasks())

    def initialize_from_config(self, cache_config: Any) -> None:
        runner.initialize_without_cache(self.model_runner, self.config, cache_config)

    def execute_model(self, scheduled: Any) -> Any:
        with torch.inference_mode(), passed_on(scheduled):
            output = self.model_runner.execute_model(_without_blocks(scheduled))
            if output is None and self.model_runner.is_pooling_model:
                return self.model_runner.pool()
            return output


def _without_blocks(scheduled: Any) -> Any:
    step = copy.copy(scheduled)
    step.scheduled_new_reqs = runner.without_blocks(scheduled.scheduled_new_reqs)
    old = step.scheduled_cached_reqs = copy.copy(scheduled.scheduled_cached_reqs)
    old.new_block_ids = [None] * len(old.req_ids)
    return step
