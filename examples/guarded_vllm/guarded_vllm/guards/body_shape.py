"""Refuse an HTTP body whose `structured_outputs` is no object.

A validator of vLLM's looks into it before pydantic has checked its type, and the answer is a 500.
"""

from vllm.exceptions import VLLMValidationError

from ..bodies import Body, check_bodies


def install() -> None:
    check_bodies(check_shape)


def check_shape(body: Body) -> None:
    if not isinstance(body.get("structured_outputs"), dict | None):
        message = "structured_outputs must be an object."
        raise VLLMValidationError(message, parameter="structured_outputs")
