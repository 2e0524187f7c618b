"""The fields of a failed call that its fault is likely to be about."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..contract import Request
from .calls import STEERING, suspect_in
from .judgement import Judgement


def suspects(failure: Judgement) -> dict[str, Any]:
    """By field, with their values."""
    if not failure.sent:
        return {}
    call = failure.sent[0]
    if failure.send and failure.send.role == "bystander" and isinstance(call, Request):
        call = dataclasses.replace(call, logits={})  # They only make the harm show.
    return dict(failure.about or suspect_in(call, failure.controls))


def kind_of(name: str, value: Any) -> str:
    """A field can be at fault by its size or by its content, and those are two faults."""
    if name in ("generator", "backend"):
        return str(value)
    if name in STEERING or not isinstance(value, list | dict | str):
        return name
    ordinary = 200 if isinstance(value, str) else 64 if name == "prompt" else 2
    return f"long-{name}" if len(value) > ordinary else name if value else f"empty-{name}"
