"""Escape half a surrogate pair in a tool call that the model wrote.

A parser decodes the model's escape, and writes the arguments out without it. The reply can then not
be encoded, and the client is told that its request was bad.
"""

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.generate.base.protocol", patch)


def patch(protocol: ModuleType) -> None:
    wrap(protocol.FunctionCall, "__init__", escape)


def escape(initialize: Original, call: object, /, **fields: Any) -> None:
    if isinstance(arguments := fields.get("arguments"), str):
        fields["arguments"] = arguments.encode(errors="backslashreplace").decode()
    initialize(call, **fields)
