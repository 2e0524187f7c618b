"""The adapted worker: vLLM's own GPU model runner and sampler, on the stand-in model."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ...weightless.steering import Steering
from ..compat import runner
from ..compat.worker import DevicelessWorker
from ..probes import witness
from ..probes.steps import steering_of


class _Steered(NamedTuple):
    steering: Steering
    prompt_length: int


class AdaptedWorker(DevicelessWorker):
    def init_device(self) -> None:
        super().init_device()
        # For the scheduler alone, which then chunks prompts and reuses them.
        self.has_cache = self.has_cache or bool(self.cache_config.enable_prefix_caching)
        self._requests: dict[str, _Steered] = {}
        self._counts: Mapping[str, int] = {}

    def load_model(self, **_: Any) -> None:
        from . import interpreter, shortcuts  # Only a start needs Triton, not this class's import.

        interpreter.close_gaps()
        shortcuts.install()
        self.model_runner = runner.load(self.config, self.device, propose=self._drafts)
        self._order = runner.watch_the_order(self.model_runner)

    def initialize_from_config(self, cache_config: Any) -> None:
        if self.has_cache:
            runner.initialize_without_cache(self.model_runner, self.config, cache_config)
            runner.pass_over_blocks(self.model_runner)
        else:
            runner.initialize_cache(self.model_runner, cache_config)

    def execute_model(self, scheduled: Any) -> Any:
        for name in scheduled.finished_req_ids:
            self._requests.pop(name, None)
        for new in scheduled.scheduled_new_reqs:
            prompt = new.prompt_embeds if new.prompt_token_ids is None else new.prompt_token_ids
            self._requests[new.req_id] = _Steered(steering_of(new.sampling_params), len(prompt))
        self._counts = scheduled.num_scheduled_tokens
        self.model_runner.get_model().logits_after = self._logits_after
        with torch.inference_mode():
            return self.model_runner.execute_model(scheduled)

    def sample_tokens(self, grammar_output: Any) -> Any:
        with torch.inference_mode():
            return self.model_runner.sample_tokens(grammar_output)

    def take_draft_token_ids(self) -> Any:
        witness.note_drafts_taken()
        return self.model_runner.take_draft_token_ids()

    def _logits_after(self, positions: Sequence[int]) -> list[Mapping[int, float]]:
        """For each token of the step, by the position that the runner gave it."""
        rows, remaining = [], iter(positions)
        for name in self._order():
            steering, prompt_length = self._requests[name]
            for position in itertools.islice(remaining, self._counts[name]):
                rows.append(steering.wanted(position + 1 - prompt_length))
        return rows

    def _drafts(self, name: str, length: int) -> Sequence[int]:
        steering, prompt_length = self._requests[name]
        return steering.draft(max(0, length - prompt_length))
