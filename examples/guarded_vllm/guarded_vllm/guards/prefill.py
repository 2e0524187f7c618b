"""Let the model go on from an assistant's message that ends a request to /v1/messages.

Anthropic's API continues it. vLLM closes that turn and opens another, so the prefill binds nothing.
"""

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.anthropic.serving", _patch)


def _patch(serving: ModuleType) -> None:
    wrap(serving.AnthropicServingMessages, "_handle_streaming_options", _continue_a_prefill)


def _continue_a_prefill(handle: Original, chat: Any, given: Any) -> None:
    """The method is one of those that finish the chat request, for counting and rendering too."""
    handle(chat, given)
    last = chat.messages[-1] if chat.messages else {}
    if last.get("role") == "assistant" and last.get("content") and not last.get("tool_calls"):
        chat.continue_final_message, chat.add_generation_prompt = True, False
