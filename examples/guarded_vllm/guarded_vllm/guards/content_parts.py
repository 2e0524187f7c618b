"""Refuse a part of a message whose `type` is no text, or whose `input_audio` is no object.

pydantic lets any object pass as a custom part, and vLLM then reads these two unchecked.
"""

from vllm.exceptions import VLLMValidationError

from ..bodies import Body, check_bodies, objects_in


def install() -> None:
    check_bodies(check_parts)


def check_parts(body: Body) -> None:
    for message in objects_in(body.get("messages")):
        for part in objects_in(message.get("content")):
            if not isinstance(part.get("type", ""), str):
                raise VLLMValidationError("A part's type must be text.", parameter="messages")
            if not isinstance(part.get("input_audio") or {}, dict):
                raise VLLMValidationError("input_audio must be an object.", parameter="messages")
