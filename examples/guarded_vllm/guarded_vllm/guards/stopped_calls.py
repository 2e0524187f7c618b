"""End a stream with "stop" if a stop string has cut its last tool call short.

vLLM says "tool_calls" there, and the client then runs a call whose arguments are no JSON.
"""

from __future__ import annotations

import json
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported(
        "vllm.entrypoints.openai.chat_completion.stream_processor",
        lambda module: wrap(module.ChatStreamProcessor, "step", look_at_the_last_call),
    )


def look_at_the_last_call(step: Original, processor: Any, *args: Any, **kwargs: Any) -> Any:
    result = step(processor, *args, **kwargs)
    if not processor.request.stop:
        return result
    calls = vars(processor).setdefault("guarded_arguments", {})
    for call in result.delta.tool_calls if result.delta else ():
        calls.setdefault(call.index, []).append((call.function and call.function.arguments) or "")
    if result.finish_reason == "tool_calls" and calls:
        try:
            json.loads("".join(calls[max(calls)]) or "{}")
        except (ValueError, RecursionError):
            return result._replace(finish_reason="stop")
    return result
