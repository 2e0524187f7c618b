"""The requirements of the guard `calls`."""

from __future__ import annotations

from .requirement import Requirement

_SCHEMAS = "The published types of the `openai` and `anthropic` packages"

ALL: tuple[Requirement, ...] = (
    Requirement(
        "CAL-1",
        "calls",
        "valid",
        text="Each call that the model makes comes back, whole and streamed: in order, with its "
        "name, its arguments, its index and an ID of its own. The finish reason says so.",
        source=f"{_SCHEMAS}: a call's arguments are those that the model generated. The parser's "
        "own grammar or markers say what is a call.",
    ),
    Requirement(
        "CAL-2",
        "calls",
        "valid",
        text="With tools on offer, the model's other text is the reply's content, with none of "
        "it lost and no marker in it. White space at its ends is open.",
        source=f"{_SCHEMAS}: the content is the model's text. Text after a call counts where the "
        "engine's own grammar lets the model write it.",
    ),
    Requirement(
        "CAL-3",
        "calls",
        "valid",
        text="Reasoning comes apart from the answer and from the calls that follow it, with "
        "nothing lost and no marker left. With `include_reasoning` off, only it is left out.",
        source="The docs of vLLM and SGLang on reasoning outputs, and the parser's own markers.",
    ),
    Requirement(
        "CAL-4",
        "calls",
        "valid",
        text="Output that the limit of tokens cuts has that finish reason. Its text and reasoning "
        "so far are kept, and it has no call that the model had not begun.",
        source=f"{_SCHEMAS}: `length`, `incomplete` and `max_tokens` mean that the limit was "
        "reached.",
    ),
    Requirement(
        "CAL-5",
        "calls",
        "either",
        text="`tool_choice` is obeyed or refused: no call, at least one, or only the named tools. "
        "The arguments of a strict tool fit its schema.",
        source=f"{_SCHEMAS}: `tool_choice` and `strict`.",
    ),
    Requirement(
        "CAL-6",
        "calls",
        "either",
        text="A request that forbids parallel calls gets one call at most, or is refused.",
        source=f"{_SCHEMAS}: `parallel_tool_calls` and `disable_parallel_tool_use`.",
    ),
    Requirement(
        "CAL-7",
        "calls",
        "either",
        text="A finished answer fits the demanded JSON format, also after reasoning, or the "
        "request is refused. An answer that fits comes back unchanged.",
        source=f"{_SCHEMAS}: `response_format`, `text.format` and `output_config.format`. JSON "
        "Schema says what fits.",
    ),
)
