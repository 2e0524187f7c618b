"""Sits in the engine's own worker: notes what it runs, and sets its model's logits on request.

A bias would not do. A real model's spare rows can lie far below its tokens, so that a biased one
still loses, and an engine with no mask would pass.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ..compat import release
from . import witness
from .steps import steering_of

# No model's own logit is this low, so such a value is a mask or a penalty. The wanted logit is
# added to it: infinity stays, and a finite penalty can be outweighed, as it can behind the model.
_MASKED_BELOW = -10_000.0


def install() -> None:
    wrapper = release.module("v1.worker.worker_base").WorkerWrapperBase
    execute = wrapper.execute_model

    @functools.wraps(execute)
    def steer_first(self: Any, scheduled: Any, *args: Any, **kwargs: Any) -> Any:
        if "_guards_tap" not in vars(self):
            model = release.model_of(self.worker)
            self._guards_tap = Tap(model, self.worker.model_config.get_vocab_size())
            witness.note_worker(self.worker, model)
        # Which row is whose differs from runner to runner, so a batch shares the newest logits.
        for new in scheduled.scheduled_new_reqs:
            self._guards_tap.wanted = steering_of(new.sampling_params).logits
        return execute(self, scheduled, *args, **kwargs)

    wrapper.execute_model = steer_first


class Tap:
    """On the place where logits leave a model. The target tries whether it has any effect."""

    def __init__(self, model: Any, vocab_size: int) -> None:
        self.wanted: Mapping[int, float] = {}
        self._vocab_size = vocab_size
        if hasattr(model, "compute_logits"):
            compute = model.compute_logits
            model.compute_logits = lambda *args, **kwargs: self._set(compute(*args, **kwargs))
        elif hasattr(model, "register_forward_hook"):
            model.register_forward_hook(self._after_forward)

    def _after_forward(self, model: Any, inputs: Any, output: Any) -> Any:
        is_logits = tuple(getattr(output, "shape", ()))[-1:] == (self._vocab_size,)
        return self._set(output) if is_logits else output

    def _set(self, logits: Any) -> Any:
        if not self.wanted or not hasattr(logits, "new_zeros"):
            return logits
        row = logits.new_zeros(logits.shape[-1])
        # A model may cut its spare rows off, which is as good as a mask.
        tokens = [token for token in self.wanted if 0 <= token < len(row)]
        row[tokens] = logits.new_tensor([self.wanted[token] for token in tokens])
        return logits.masked_fill(~(logits <= _MASKED_BELOW), 0) + row
