"""What a dialect can say of a server."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ....contract import Capability

OFFSET = "routed_experts_prompt_start"
BASICS = frozenset({Capability.TEXT, Capability.CHAT, Capability.STREAMING, Capability.BATCH})
BASICS |= {Capability.HANG_UP, Capability.ROUTES}
ON_ANY_ROUTE = ("model", "priority", "cache_salt", "stream", "stream_options")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TokenRoute:
    """A route with validation of its own, which takes a prompt and `sampling_params`."""

    path: str
    token_ids: str
    text: str = ""
    """With `token_ids`, the fields for the two forms of prompt."""
    beside: Sequence[str]
    """The fields that stand outside `sampling_params`."""
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Its name for a field of the completions route, where that differs."""
    with_logprobs: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Dialect:
    features: frozenset[Capability] = BASICS
    """Token prompts, steering and routing rows are found by trying them."""
    fields: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By kind. A server's OpenAPI document adds to them."""
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The server's name for a parameter, where it differs. A dot nests, and a 0 makes a list."""
    companions: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    """Fields without which the server does not read a parameter."""
    embedded: Collection[str] = ("tool_schema",)
    """Parameters whose text is JSON, and goes into the body as it stands."""
    chat_only: Collection[str] = ()
    routed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Parameters that only one of `token_routes` takes as the kit writes them."""
    on_chat: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The attributes of this dialect that are different on chat."""
    also_legal: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    row_bytes: int = 0
    """Not 0 if routing rows come as bare bytes. How many a row has is measured on the server."""
    extras: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Sent with every request, to make the sampled IDs visible."""
    ascii_only: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Fields that keep the output to ASCII without a `logit_bias`."""
    about: Sequence[str] = ()
    """Routes that tell the server's version and context length."""
    running: str = ""
    """A route that lists the loaded models, each with the context length that it was given."""
    model_card: str = ""
    """A route that lists a model's `capabilities`, on a server that passes over other media."""
    token_routes: Mapping[str, TokenRoute] = dataclasses.field(default_factory=dict)
    truncates: bool = False
    """It cuts a prompt that is too long, by design."""
    catch_alls: Collection[str] = ()
    """The types of 4xx error with which it answers any exception, its own faults too."""
    read: Callable[[Any, Dialect], Any] | None = None
    """Puts what is peculiar in a reply or an event where `choices.py` looks for it."""


def rows_in(data: bytes, size: int) -> list[str]:
    """Routing rows are only compared, so they stay bytes, in hex."""
    return [data[start : start + size].hex() for start in range(0, len(data), size)]
