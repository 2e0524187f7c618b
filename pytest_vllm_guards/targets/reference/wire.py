"""The serialization step between the front end and the core. Its integers have 64 bits."""

from __future__ import annotations

import msgspec


class CoreRequest(msgspec.Struct, kw_only=True):
    prompt_token_ids: list[int] | None
    prompt_embeddings: list[list[float]] | None = None
    images: list[tuple[int, str]] = []
    """Where each begins, and what it shows: a letter for each of its tokens."""
    name: str = ""
    max_tokens: int = 16
    min_tokens: int = 0
    n: int = 1
    index: int = 0
    """Which of the `n` completions it is."""
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    bad_words: list[list[int]] = []
    seed: int | None = None
    logprobs: int | None = None
    logprob_token_ids: list[int] = []
    regex: str | None = None
    logit_bias: dict[int, float] = {}
    allowed_token_ids: list[int] = []
    stop_token_ids: list[int] = []
    stop: list[str] = []
    ignore_eos: bool = False
    include_stop_str_in_output: bool = False
    skip_special_tokens: bool = True
    routed_experts_prompt_start: int = 0
    salt: str = ""
    adapter: int = 0
    priority: int = 0
    prompt_logprobs: bool = False
    prompt_alternatives: int = 0
    # For the stand-in model and drafter.
    logits: dict[int, float] = {}
    logit_rows: list[dict[int, float]] = []
    drafts: list[list[int]] = []
    says: list[int] = []
    pace: list[int] = []

    @property
    def prompt_length(self) -> int:
        return len(self.prompt_token_ids or self.prompt_embeddings or ())


def encode(request: CoreRequest) -> bytes:
    return msgspec.msgpack.encode(request)


def decode(message: bytes) -> CoreRequest:
    return msgspec.msgpack.decode(message, type=CoreRequest)
