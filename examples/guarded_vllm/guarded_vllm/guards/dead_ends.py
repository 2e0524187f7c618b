"""End a request whose constraint has run into a dead end as the client's error.

When a constraint, with `allowed_token_ids` and `bad_words`, leaves no token, the sampler still
picks one. The grammar rejects it, and vLLM reports an internal error. No check in the front end can
foresee this, as it may depend on what the model says first. So the request gets the error that vLLM
gives to a constraint that does not compile.

The sampler is masked by the same grammar, so a rejection has no other cause in a sound engine.
vLLM still logs each one.
"""

from __future__ import annotations

from typing import Any

from vllm.outputs import RequestError
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreOutputs
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from ..hooks import Original, wrap

DEAD_END = RequestError(
    code="validation_error",
    message="Invalid structured outputs: the request's constraints allow no next token.",
)

_stuck: set[str] = set()  # The IDs of this step's requests whose token was rejected.


def install() -> None:
    wrap(StructuredOutputManager, "accept_tokens", note_a_rejection)
    wrap(Scheduler, "update_from_output", blame_the_client)


def note_a_rejection(
    accept: Original, manager: StructuredOutputManager, request: Request, token_ids: list[int]
) -> bool:
    if accept(manager, request, token_ids):
        return True
    _stuck.add(request.request_id)
    return False


def blame_the_client(update: Original, *args: Any, **kwargs: Any) -> dict[int, EngineCoreOutputs]:
    by_client: dict[int, EngineCoreOutputs] = update(*args, **kwargs)
    if _stuck:
        for batch in by_client.values():
            for output in batch.outputs:
                if output.request_id in _stuck:
                    output.error = DEAD_END
                    output.new_token_ids = []
        _stuck.clear()
    return by_client
