"""The made-up model, as one that chats: it has roles, calls tools, and reasons."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...contract.syntaxes import MARKERS
from . import model

CONTEXT_LENGTH = 1024  # A letter is a token, so one tool and a long reply take half of it.
CALL_PARSER, REASONING_PARSER = "hermes", "qwen3"
"""As engines name the parsers of what the template writes."""
PARSER_ARGUMENTS = {"call": "tool_call_parser", "reasoning": "reasoning_parser"}
OPENING = "vllm_guards_opening"
"""In the model's configuration: the tokens with which it begins every reply."""

_TURN = ("<|im_start|>", "<|im_end|>")
# It takes any role and any content, so that each refusal and each error is the engine's.
_TEMPLATE = """\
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
  {%- if enable_thinking is false %}<think></think>{% endif %}
{%- endif %}"""


def write_chat_model(architecture: str, *, reasons: bool) -> Path:
    """One that `reasons` ends its reasoning at once, or no grammar would ever apply."""
    end = model.added_id([*_TURN, *MARKERS].index("</think>"))
    opening: dict[str, Any] = {OPENING: [end] if reasons else []}
    return model.write_model(
        architecture,
        experts=False,
        special=_TURN,
        markers=MARKERS,
        template=_TEMPLATE,
        max_position_embeddings=CONTEXT_LENGTH,
        **opening,
    )


def only_parser(parser: str) -> dict[str, str | None]:
    """As arguments. Two parsers of different families may not fit together, so the other is off."""
    part, _, name = parser.partition(".")
    return {**dict.fromkeys(PARSER_ARGUMENTS.values()), PARSER_ARGUMENTS[part]: name}
