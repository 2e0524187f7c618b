"""How one server is spoken to, as discovery found it out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...contract import Request, Unsupported
from .api import Api
from .client import Client
from .dialects.base import Dialect

BIAS_LIMIT = 100.0  # OpenAI's, which most servers keep.


@dataclass(frozen=True)
class Conventions:
    """From outside, `logit_bias` is the only way to steer a model."""

    dialect: Dialect
    model: str
    chat_only: bool = False
    strict: bool = False
    """It refuses the dialect's extra fields."""
    row_bytes: int = 1
    """Of a routing row, in a dialect whose rows are bare bytes. 0 if none come."""
    pin: int | None = None
    """A letter for the model to say, on a server that fails on what the model says by itself."""
    strong: bool = False
    """The server takes a bias far beyond what any model adds to it."""
    babbles: bool = False
    letter: int | None = None
    """One that the model can be told to say."""
    paths: dict[str, str] = field(default_factory=dict)
    base: str = "/v1"

    def api(self, client: Client) -> Api:
        client.base = self.base
        extras = {} if self.strict else self.dialect.extras
        row_bytes = self.row_bytes if self.dialect.row_bytes else 0
        dialect = replace(self.dialect, extras=extras, row_bytes=row_bytes)
        babbles = self.babbles or self.pin is not None
        return Api(client, dialect, self.model, self.steer, self.chat_only, self.paths, babbles)

    def steer(self, request: Request) -> Mapping[str, Any]:
        if request.drafts or request.form == "embeddings":
            raise Unsupported("drafts and embeddings cannot be given from outside")
        # A server's parsers of chat and tools are more delicate than its completions.
        pin = self.letter if self.pin is None and self.babbles and request.is_body else self.pin
        if "logit_bias" in request.params:  # It goes out as it was written, so it cannot pin.
            return {} if pin is None else self.dialect.ascii_only
        logits = request.logits or ({} if pin is None else {pin: BIAS_LIMIT})
        bias = {str(token): self._scaled(logit) for token, logit in logits.items()}
        return {"logit_bias": bias} if bias else {}

    def _scaled(self, logit: float) -> float:
        """Only the tens, so that a near-tie stays one."""
        return 1000 * (logit // 10 * 10) + logit % 10 if self.strong else min(logit, BIAS_LIMIT)
