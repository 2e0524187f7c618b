"""Refuse a malformed request to /v1/messages in the shape of Anthropic's errors.

vLLM's handler of validation errors writes OpenAI's shape on every route.
"""

import json
from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported

_HANDLERS = ("validation_exception_handler", "vllm_error_handler")


def install() -> None:
    when_imported("vllm.entrypoints.serve.exception_handling.register", _patch)


def _patch(register: ModuleType) -> None:
    for name in _HANDLERS:
        setattr(register, name, _in_its_routes_shape(getattr(register, name)))


def _in_its_routes_shape(handle: Original) -> Original:
    async def handler(request: Any, error: Exception) -> Any:
        response = await handle(request, error)
        if "/v1/messages" not in request.url.path:
            return response
        from vllm.entrypoints.anthropic import api_router

        details = api_router.ErrorResponse(**json.loads(response.body))
        return api_router.translate_error_response(details)

    return handler
