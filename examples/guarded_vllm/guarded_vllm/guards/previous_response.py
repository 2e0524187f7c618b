"""Go on from all of a previous response: its calls, and the system messages of its input.

vLLM keeps only the text of its output, so the model gets a tool's result without the call. And it
drops every system message, although only the instructions are not to be carried over.
"""

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.openai.responses.serving", _patch_the_server)
    when_imported("vllm.renderers.online_renderer", _patch_the_renderer)


def _patch_the_server(serving: ModuleType) -> None:
    wrap(serving.OpenAIServingResponses, "_render_resolved_response_inputs", _drop_instructions)


def _patch_the_renderer(renderer: ModuleType) -> None:
    wrap(renderer, "construct_input_messages", _keep_the_rest)


def _drop_instructions(
    render: Original, server: Any, request: Any, previous: Any, **how: Any
) -> Any:
    if previous and previous.instructions and not server.use_harmony:
        stored = server.msg_store.get(previous.id, [])
        if stored[:1] == [{"role": "system", "content": previous.instructions}]:
            del stored[0]
    return render(server, request, previous, **how)


def _keep_the_rest(
    construct: Original,
    *,
    request_instructions: str | None = None,
    prev_msg: list[Any] | None = None,
    prev_response_output: list[Any] | None = None,
    **own: Any,
) -> list[Any]:
    output = [each for each in prev_response_output or () if each.type != "reasoning"]
    return [
        *construct(request_instructions=request_instructions, request_input=[]),
        *(prev_msg or ()),
        *construct(request_input=output),
        *construct(**own),
    ]
