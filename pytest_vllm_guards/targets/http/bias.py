"""From outside, `logit_bias` is the only way to steer a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ...contract import Request, Unsupported

LIMIT = 100.0  # OpenAI's, which most servers keep.


@dataclasses.dataclass(frozen=True)
class Bias:
    pin: int | None = None
    """A letter for the model to say, on a server that fails on what the model says by itself."""
    ascii_only: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """What serves as the pin beside a case's own `logit_bias`, which goes out as it was written."""
    strong: bool = False
    """The server takes a bias far beyond what any model adds to it."""

    def fields(self, request: Request, batch_size: int) -> Mapping[str, Any]:
        if request.drafts or request.form == "embeddings":
            raise Unsupported("drafts and embeddings cannot be given from outside")
        if "logit_bias" in request.params:
            return self.ascii_only
        logits = request.logits or ({} if self.pin is None else {self.pin: LIMIT})
        bias = {str(token): self._scaled(logit) for token, logit in logits.items()}
        return {"logit_bias": bias} if bias else {}

    def _scaled(self, logit: float) -> float:
        """Only the tens, so that a near-tie stays one."""
        return 1000 * (logit // 10 * 10) + logit % 10 if self.strong else min(logit, LIMIT)
