"""Give gpt-oss the instructions, tools and effort of this request, not those of a previous one.

With `previous_response_id`, vLLM keeps the earlier Harmony preamble and builds no new one.
"""

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.renderers.online_renderer", _patch)


def _patch(source: ModuleType) -> None:
    wrap(source.OnlineRenderer, "_render_responses_with_harmony", _with_a_new_preamble)


def _with_a_new_preamble(
    render: Original, renderer: Any, request: Any, *, previous_messages: Any, **how: Any
) -> Any:
    if previous_messages:
        alone = request.model_copy(update={"input": "", "previous_input_messages": None})
        first_turn = render(renderer, alone, previous_messages=None, **how)
        if not hasattr(first_turn, "messages"):  # It is an error.
            return first_turn
        roles = [each.author.role for each in previous_messages[:2]]
        old = 2 if roles == ["system", "developer"] else 1
        previous_messages = [*first_turn.messages[:-1], *previous_messages[old:]]
    return render(renderer, request, previous_messages=previous_messages, **how)
