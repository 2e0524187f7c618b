"""List the likeliest tokens in `top_logprobs`, whichever one was sampled.

vLLM keeps the sampled token first and the likeliest after it, and chat and responses cut that list
to the count that was asked for. So an unlikely sampled token takes the place of a likelier one.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.openai.chat_completion.serving", patch_chat)
    when_imported("vllm.entrypoints.openai.responses.serving", patch_responses)


def patch_chat(serving: ModuleType) -> None:
    wrap(serving.OpenAIServingChat, "_get_top_logprobs", likeliest_first)


def patch_responses(serving: ModuleType) -> None:
    wrap(serving.OpenAIServingResponses, "_topk_logprobs", likeliest_first)


def likeliest_first(
    cut: Original, serving: Any, logprobs: dict[int, Any], *args: Any, **kwargs: Any
) -> Any:
    ordered = sorted(logprobs.items(), key=lambda each: -each[1].logprob)
    return cut(serving, dict(ordered), *args, **kwargs)
