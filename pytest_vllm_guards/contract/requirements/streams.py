"""The requirements of the guard `streams`."""

from __future__ import annotations

from .requirement import Requirement

_ONLY_HOW = "The package openai, on `stream`: it changes only how the reply is sent"

ALL: tuple[Requirement, ...] = (
    Requirement(
        "STR-1",
        "streams",
        "valid",
        main=True,
        text="The official client reads a stream, and its helper puts together what was sent.",
        source="The stream helpers and the event types of the packages openai and anthropic",
    ),
    Requirement(
        "STR-2",
        "streams",
        "valid",
        main=True,
        text="A stream is server-sent events of one reply, and ends with its closing event.",
        source="The package openai, on `stream` and `ChatCompletionChunk.id`; the package "
        "anthropic, which picks events by their names",
    ),
    Requirement(
        "STR-3",
        "streams",
        "valid",
        main=True,
        text="Each choice, item or block of a stream begins, is written and ends, once and in "
        "that order, and what ends it agrees with what was written.",
        source="The chunk and event types of the packages openai and anthropic",
    ),
    Requirement(
        "STR-4",
        "streams",
        "valid",
        text="A stream has a usage chunk if it was asked for, and a running usage rises to it.",
        source="The package openai, on `stream_options.include_usage`; arithmetic",
    ),
    Requirement(
        "STR-5",
        "streams",
        "valid",
        main=True,
        text="A stream, put together, has the whole reply's text, reasoning and tool calls.",
        source=_ONLY_HOW,
    ),
    Requirement(
        "STR-6",
        "streams",
        "valid",
        main=True,
        text="It has the whole reply's finish reason, stop reason, usage and settings.",
        source=_ONLY_HOW,
    ),
    Requirement(
        "STR-7",
        "streams",
        "valid",
        text="It has the whole reply's token IDs, log-probabilities and text offsets.",
        source=_ONLY_HOW,
    ),
    Requirement(
        "STR-8",
        "streams",
        "invalid",
        text="A request that is refused is also refused when streamed, so that the client raises.",
        source="The packages openai and anthropic, which raise for a status or an error event",
    ),
)
