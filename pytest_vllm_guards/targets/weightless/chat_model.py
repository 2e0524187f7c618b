"""The made-up model, as one that chats: it has roles, calls tools, and reasons."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ...contract import Config
from ...contract.syntaxes import ANY_PARSER, MARKERS, Learnt
from . import model
from .options import Options

CONTEXT_LENGTH = 1024  # A letter is a token, so one tool and a long reply take half of it.
CALL_PARSER, REASONING_PARSER = "hermes", "qwen3"
"""As engines name the parsers of what the template writes."""
PARSER_ARGUMENTS = {"call": "tool_call_parser", "reasoning": "reasoning_parser"}
OPENING = "vllm_guards_opening"
"""In the model's configuration: the tokens with which it begins every reply."""

_OF_EVERY_MODEL = ("<|end|>", "<|tool|>", "<note>")
_TURN = ("<|im_start|>", "<|im_end|>")
# It takes any role and any content, so that each refusal and each error is the engine's.
_TEMPLATE = """\
{{- note or '' }}{{- reasoning_effort or '' }}
{%- for each in documents or [] %}{{ each | tojson }}{% endfor %}
{%- if tools %}{{ '<|im_start|>system\\nYou may call these:' }}
  {%- for tool in tools %}{{ '\\n' ~ tool | tojson }}{% endfor %}{{ '<|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}{{ '<|im_start|>' ~ message.role ~ '\\n' }}
  {%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] if call.function %}
    {{- '<tool_call>\\n{"name": "' ~ call.function.name ~ '", "arguments": ' }}
    {{- (call.function.arguments or {}) | tojson ~ '}\\n</tool_call>' }}
  {%- endfor %}{{ '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}
  {%- if reply_begins is defined %}{{ reply_begins }}
  {%- elif enable_thinking is false %}<think></think>{% endif %}
{%- endif %}"""
# How to read what the template writes, for the parsers that take this from the tokenizer.
_RESPONSE_TEMPLATE = {
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "thinking": {"open": "<think>", "close": "</think>", "content": "text"},
        "tool_calls": {
            "open": "<tool_call>",
            "close": "</tool_call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<|im_end|>", "content": "text"},
    },
}


def write_chat_model(architecture: str, *, reasons: bool, markers: Iterable[str] = ()) -> Path:
    """One that `reasons` ends its reasoning at once, or no grammar would ever apply.

    `markers` are those that its parsers look for, beside the common ones.
    """
    more = sorted(set(markers) - {*_TURN, *MARKERS, *_OF_EVERY_MODEL})
    end = model.added_id([*_TURN, *MARKERS].index("</think>"))
    opening: dict[str, Any] = {OPENING: [end] if reasons else []}
    return model.write_model(
        architecture,
        experts=False,
        special=_TURN,
        markers=[*MARKERS, *more],
        template=_TEMPLATE,
        max_position_embeddings=CONTEXT_LENGTH,
        **opening,
    )


def write_for(
    config: Config, architecture: str, parsers: Iterable[Learnt], *, reasons: bool
) -> Path:
    """With all that these parsers need of a tokenizer."""
    markers = [marker for each in parsers for marker in each.get("markers", ())]
    folder = write_chat_model(architecture, reasons=reasons, markers=markers)
    if config.parser:
        settings = json.loads((folder / "tokenizer_config.json").read_text())
        settings["response_template"] = _RESPONSE_TEMPLATE
        model.write_files(folder, {"tokenizer_config.json": settings})
    return folder


def to_learn(
    config: Config, options: Options, arguments: Mapping[str, Any], listed: Callable[[], list[str]]
) -> dict[str, str]:
    """The parsers that a start can run, by their keys in `Description.syntaxes`."""
    if config.task and config.parser != ANY_PARSER:
        arguments = only_parser(config.parser) if config.parser else arguments
        named = {part: arguments.get(argument) for part, argument in PARSER_ARGUMENTS.items()}
        return {part: f"{part}.{name}" for part, name in named.items() if name}
    # A real tokenizer has the markers of only a few, so there the user says which.
    is_made_up = not (options.model or {"tokenizer", "tokenizer_path"} & {*options.engine_args})
    return {each: each for each in (listed() if is_made_up else options.matching_parsers(listed))}


def only_parser(parser: str) -> dict[str, str | None]:
    """As arguments. Two parsers of different families may not fit together, so the other is off."""
    named = dict(each.split(".", 1) for each in parser.split("+") if "." in each)
    return {argument: named.get(part) for part, argument in PARSER_ARGUMENTS.items()}
