"""What is odd about a request: how it differs from the most alike of the legal ones before it."""

from __future__ import annotations

from typing import Any

from ..contract import Request
from ..contract.stepping import Schedule
from ..execution.judgement import Judgement
from ..simulation.schedules import traits

_INCIDENTAL = {"max_tokens", "temperature"}
_STEERING = ("drafts", "logits")


def suspects(failure: Judgement) -> dict[str, Any]:
    """By field, with their values."""
    if not failure.sent:
        return {}
    if failure.about:
        return dict(failure.about)
    call, controls = failure.sent[0], failure.controls
    if isinstance(call, Schedule):
        return dict.fromkeys(traits(call), True)
    if not isinstance(call, Request):
        return dict([next(iter(vars(call).items()))])
    ours = values_of(call, *_STEERING)
    if failure.send and failure.send.role == "bystander":  # The logits only make the harm show.
        ours.pop("logits", None)
    others = [values_of(each, *_STEERING) for each in controls if isinstance(each, Request)]
    differences = [[k for k in ours if repr(ours[k]) != repr(each.get(k))] for each in others]
    names = min(
        filter(None, differences),
        key=lambda some: (len({*some} - _INCIDENTAL), len(some)),
        default=["drafts"] * bool(call.drafts and not others),  # Even a control is odd in that.
    )
    if call.hang_up:  # Whatever else is odd about it only makes the moment come.
        return {"hang_up": call.hang_up}
    steering = [each for each in _STEERING if each in names][:1]
    return {k: ours[k] for k in sorted(steering or {*names} - _INCIDENTAL or names)}


def kind_of(name: str, value: Any) -> str:
    """A field can be at fault by its size or by its content, and those are two faults."""
    if name in ("generator", "backend"):
        return str(value)
    if name in _STEERING or not isinstance(value, list | dict | str):
        return name
    ordinary = 200 if isinstance(value, str) else 64 if name == "prompt" else 2
    return f"long-{name}" if len(value) > ordinary else name if value else f"empty-{name}"


def values_of(request: Request, *more: str) -> dict[str, Any]:
    """Its prompt, its parameters, and whatever is unusual in how it is sent."""
    how = {
        it: getattr(request, it) for it in (*more, "stream", "route", "adapter", "hang_up", "says")
    }
    how["form"] = request.form in ("chat", "embeddings") and request.form
    prompt = {"json": {}, "raw": {"body": request.prompt}}.get(
        request.form, {"prompt": request.prompt}
    )
    return {**prompt, **request.params, **{k: v for k, v in how.items() if v}}
