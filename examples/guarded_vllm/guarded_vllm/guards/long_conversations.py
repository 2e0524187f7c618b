"""Refuse a conversation of very many messages.

They are validated on the event loop, and no other client is answered meanwhile.
"""

from vllm.exceptions import VLLMValidationError

from ..bodies import Body, check_bodies

MOST_MESSAGES = 10_000


def install() -> None:
    check_bodies(check_length)


def check_length(body: Body) -> None:
    if isinstance(messages := body.get("messages"), list) and len(messages) > MOST_MESSAGES:
        message = f"A conversation may have {MOST_MESSAGES} messages."
        raise VLLMValidationError(message, parameter="messages")
