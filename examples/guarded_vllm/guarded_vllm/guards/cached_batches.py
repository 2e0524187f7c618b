"""Count the cached tokens of every prompt in a batch of completions.

vLLM reports those of the last prompt alone, beside the prompt tokens of all.
"""

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.openai.completion.serving", _patch)


def _patch(serving: ModuleType) -> None:
    wrap(serving.OpenAIServingCompletion, "request_output_to_completion_response", _count_all)


def _count_all(write: Original, server: Any, outputs: list[Any], *more: Any, **how: Any) -> Any:
    reply = write(server, outputs, *more, **how)
    if details := reply.usage.prompt_tokens_details:
        details.cached_tokens = sum(each.num_cached_tokens or 0 for each in outputs)
    return reply
