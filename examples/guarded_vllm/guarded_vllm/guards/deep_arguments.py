"""Refuse an earlier tool call whose arguments are nested too deeply to be parsed."""

from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.renderers.chat_utils import chat_message

from ..hooks import Original, wrap


def install() -> None:
    wrap(chat_message, "_postprocess_messages", refuse_deep_nesting)


def refuse_deep_nesting(parse: Original, *args: Any) -> None:
    try:
        parse(*args)
    except RecursionError:
        message = "A tool call's arguments are nested too deeply."
        raise VLLMValidationError(message, parameter="tool_calls") from None
