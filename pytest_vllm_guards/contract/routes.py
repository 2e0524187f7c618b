"""The inference routes of an OpenAI-style server, each described once. None administers it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

MODEL = '"model": "$MODEL"'
"""In a raw body, the target puts its model's name in here."""
ID = "{id}"
"""In a path, the target puts the request's parameter `id` in here."""


@dataclass(frozen=True, kw_only=True)
class Route:
    paths: tuple[str, ...]
    """Where servers have it, the commonest first. One with `ID` in it is fetched with no body."""
    probe: Mapping[str, Any]
    """A legal body, less the model's name."""
    texts: tuple[str, ...] = ()
    """Where its text stands, in each spelling that servers have. A dot nests."""
    conversation: str = ""
    """The field that takes a list of messages."""
    batch: str = ""
    """The field that may hold several inputs, each of which gets a result."""
    length: str = ""
    """The field that limits the output, if the route generates."""
    results: tuple[str, ...] = ("choices",)
    """The keys of a reply, of which one holds what was asked for."""
    last_events: tuple[str, ...] = ()
    """The types of event that end a stream, where no finish reason does."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """By kind. A server's OpenAPI document adds to them."""
    extra: bool = False
    """Only the profile `exact` sends it anything."""


def kinds(**names: str) -> dict[str, str]:
    """From the names of each kind, the kind of each name."""
    return {name: kind for kind, some in names.items() for name in some.split()}


_HELLO = [{"role": "user", "content": "hello"}]
_GENERATED = {"choices": [{"index": 0, "token_ids": [70, 71], "finish_reason": "length"}]}
_SPELLINGS = ("prompt", "content", "input")

ROUTES = {
    "completions": Route(
        paths=("/v1/completions",),
        probe={"prompt": "hello", "max_tokens": 2, "temperature": 0},
        texts=("prompt",),
        batch="prompt",
        length="max_tokens",
        fields=kinds(text="suffix user"),  # The hardened guards have the others.
    ),
    "chat": Route(
        paths=("/v1/chat/completions",),
        probe={"messages": _HELLO, "max_tokens": 2, "temperature": 0},
        texts=("messages.0.content",),
        conversation="messages",
        length="max_tokens",
        fields=kinds(
            length="max_tokens max_completion_tokens",
            count="n top_logprobs",
            integer="seed",
            float="temperature top_p",
            texts="stop",
            text="user",
            token_map="logit_bias",
        ),
    ),
    "responses": Route(
        paths=("/v1/responses",),
        probe={"input": "hello", "max_output_tokens": 16, "temperature": 0},  # OpenAI's least.
        texts=("input",),
        conversation="input",
        length="max_output_tokens",
        results=("output",),
        last_events=("response.completed", "response.incomplete"),
        fields=kinds(
            length="max_output_tokens",
            count="top_logprobs",
            integer="seed",
            float="temperature top_p",
            text="instructions previous_response_id",
            boolean="store",
        ),
    ),
    "messages": Route(
        paths=("/v1/messages",),
        probe={"messages": _HELLO, "max_tokens": 2, "temperature": 0},
        texts=("messages.0.content",),
        conversation="messages",
        length="max_tokens",
        results=("content",),
        last_events=("message_stop",),
        fields=kinds(
            length="max_tokens",
            count="top_k",
            float="temperature top_p",
            texts="stop_sequences",
            text="system",
        ),
    ),
    "tokenize": Route(
        paths=("/tokenize", "/v1/tokenize", "/extras/tokenize"),
        probe=dict.fromkeys(_SPELLINGS, "hello"),
        texts=_SPELLINGS,
        conversation="messages",
        results=("tokens",),
        fields=kinds(boolean="add_special_tokens return_token_strs with_pieces"),
    ),
    "detokenize": Route(
        paths=("/detokenize", "/v1/detokenize", "/extras/detokenize"),
        probe={"tokens": [70, 71]},
        results=("prompt", "content", "text"),
        fields=kinds(token_ids="tokens"),
    ),
    "embeddings": Route(
        paths=("/v1/embeddings",),
        probe={"input": "hello"},
        texts=("input",),
        batch="input",
        results=("data",),
        fields=kinds(count="dimensions", length="truncate_prompt_tokens", text="encoding_format"),
    ),
    "score": Route(
        paths=("/v1/score", "/score"),
        probe={"text_1": "hello", "text_2": ["a b"]},
        texts=("text_1",),
        batch="text_2",
        results=("data", "scores"),
        fields=kinds(length="truncate_prompt_tokens"),
    ),
    "rerank": Route(
        paths=("/v1/rerank", "/rerank"),
        probe={"query": "hello", "documents": ["a b", "c"]},
        texts=("query",),
        batch="documents",
        results=("results", "data"),
        fields=kinds(count="top_n", length="truncate_prompt_tokens"),
    ),
    "count_tokens": Route(
        paths=("/v1/messages/count_tokens",),
        probe={"messages": _HELLO},
        results=("input_tokens",),
        extra=True,
    ),
    "chat_batch": Route(
        paths=("/v1/chat/completions/batch",),
        probe={"messages": [_HELLO], "max_tokens": 2, "temperature": 0},
        batch="messages",
        length="max_tokens",
        extra=True,
    ),
    "render_chat": Route(
        paths=("/v1/chat/completions/render",),
        probe={"messages": _HELLO},
        results=("token_ids",),
        extra=True,
    ),
    "render_messages": Route(
        paths=("/v1/messages/render",),
        probe={"messages": _HELLO, "max_tokens": 2},
        results=("token_ids",),
        extra=True,
    ),
    "render_responses": Route(
        paths=("/v1/responses/render",),
        probe={"input": "hello"},
        results=("token_ids",),
        extra=True,
    ),
    "render_completions": Route(
        paths=("/v1/completions/render",),
        probe={"prompt": "hello"},
        results=("token_ids",),
        extra=True,
    ),
    "generate_text": Route(
        paths=("/inference/v1/generate",),
        probe={"token_ids": [70, 71], "output_mode": "text", "sampling_params": {"max_tokens": 2}},
        length="sampling_params.max_tokens",
        extra=True,
    ),
    "derender_chat": Route(
        paths=("/v1/chat/completions/derender",),
        probe={"generate_response": _GENERATED},
        length="chat_request.max_tokens",
        extra=True,
    ),
    "derender_completions": Route(
        paths=("/v1/completions/derender",),
        probe={"generate_responses": [_GENERATED]},
        length="completion_request.max_tokens",
        extra=True,
    ),
    "cohere_embed": Route(
        paths=("/v2/embed",),
        probe={"texts": ["hello"]},
        batch="texts",
        results=("embeddings",),
        extra=True,
    ),
    "stored_response": Route(
        paths=(f"/v1/responses/{ID}",),
        probe={"id": "resp_0"},
        length="max_output_tokens",
        results=("output",),
        last_events=("response.completed", "response.incomplete"),
        extra=True,
    ),
    "decisions": Route(
        paths=("/v1/decisions",),
        probe={"input": "hello", "questions": [{"type": "predicate", "instructions": "a"}]},
        results=("answers",),
        extra=True,
    ),
    "systemone": Route(
        paths=("/v1/systemone",),
        probe={"state": "hello", "questions": {"q": {"type": "noul", "instructions": "a"}}},
        results=("answers",),
        extra=True,
    ),
    "pooling": Route(
        paths=("/pooling",),
        probe={"input": "hello"},
        batch="input",
        results=("data",),
        extra=True,
    ),
    "classify": Route(
        paths=("/classify", "/v1/classify"),
        probe={"input": "hello"},
        batch="input",
        results=("data",),
        extra=True,
    ),
}
USUAL_ROUTES = {name: route for name, route in ROUTES.items() if not route.extra}
POOLING = ("embeddings", "score", "rerank")
