"""Stream the log-probabilities of tokens whose text is held back, on /v1/responses.

A step with no text makes no event, so those of half a character, or of what may begin a stop
string, are lost. Here they go with the next step that has text.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.openai.responses.serving", patch)


def patch(serving: ModuleType) -> None:
    wrap(serving.OpenAIServingResponses, "_process_simple_streaming_events", process)


def process(
    original: Original, self: object, request: Any, params: Any, steps: Any, *others: Any
) -> Any:
    if request.is_include_output_logprobs():
        steps = with_text(steps)
    return original(self, request, params, steps, *others)


async def with_text(steps: AsyncIterator[Any]) -> AsyncIterator[Any]:
    tokens: list[int] = []
    logprobs: list[Any] = []
    async for context in steps:
        if context.last_output is not None and context.last_output.outputs:
            output = context.last_output.outputs[0]
            tokens += output.token_ids
            logprobs += output.logprobs or ()
            if not output.text and output.finish_reason is None:
                continue
            context.last_output = copy.copy(context.last_output)
            joined = dataclasses.replace(output, token_ids=tokens, logprobs=logprobs)
            context.last_output.outputs, tokens, logprobs = [joined], [], []
        yield context
