"""Give the answer of a whole response the log-probabilities of its own tokens.

It gets those of the reasoning before it too, which a stream does not.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.openai.responses.serving", patch)


def patch(serving: ModuleType) -> None:
    wrap(serving.OpenAIServingResponses, "_make_response_output_items", without_the_reasoning)


def without_the_reasoning(
    make: Original, self: object, request: Any, output: Any, tokenizer: Any, parser: Any = None
) -> Any:
    items = make(self, request, output, tokenizer, parser)
    if any(each.type == "reasoning" for each in items):
        tokens = list(output.token_ids)
        reasoned = len(tokens) - len(parser._reasoning_parser.extract_content_ids(tokens))
        for part in (it for each in items if each.type == "message" for it in each.content):
            if part.logprobs:
                part.logprobs = part.logprobs[reasoned:]
    return items
