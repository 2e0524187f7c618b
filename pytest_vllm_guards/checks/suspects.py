"""The fields of a failed call that its fault is likely to be about."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from ..contract import Request
from .calls import STEERING, suspect_in
from .judgement import Judgement
from .scenario import Words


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
    if name in STEERING or isinstance(value, Words) or not isinstance(value, list | dict | str):
        return name
    if len(value) > (200 if isinstance(value, str) else 64 if name == "prompt" else 2):
        return f"long-{name}"
    return name if value else f"empty-{name}"


def oddity_of(value: Any) -> str:
    """What Python's JSON lets through in it, and strict JSON does not."""
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        return "lone-surrogate"
    except ValueError:
        return "not-finite"
    return ""
