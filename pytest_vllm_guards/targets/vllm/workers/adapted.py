"""The adapted worker: vLLM's own GPU model runner and sampler, on the stand-in model."""

from __future__ import annotations

from typing import Any

import torch

from ..compat import runner
from ..compat.worker import DevicelessWorker
from ..probes.steps import steering_of


class AdaptedWorker(DevicelessWorker):
    def load_model(self, **_: Any) -> None:
        from . import interpreter, shortcuts  # Only a start needs Triton, not this class's import.

        interpreter.close_gaps()
        shortcuts.install()
        self.model_runner = runner.load(self.config, self.device)

    def initialize_from_config(self, cache_config: Any) -> None:
        runner.initialize_cache(self.model_runner, cache_config)

    def execute_model(self, scheduled: Any) -> Any:
        # The model has one row of logits, so the requests of a batch share the newest.
        for new in scheduled.scheduled_new_reqs:
            self.model_runner.get_model().set_logits(steering_of(new.sampling_params).logits)
        with torch.inference_mode():
            return self.model_runner.execute_model(scheduled)

    def sample_tokens(self, grammar_output: Any) -> Any:
        with torch.inference_mode():
            return self.model_runner.sample_tokens(grammar_output)
