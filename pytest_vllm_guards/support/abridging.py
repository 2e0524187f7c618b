"""Bounds what a reply holds, so that a server's large replies cannot fill the kit's memory."""

from __future__ import annotations

import dataclasses
import hashlib
from typing import Any

from ..contract import Choice, Reply, Scored

LIMIT = 2**16
"""Of one field: its characters and its values together."""
_HEAD = 1000


def abridged(reply: Reply) -> Reply:
    """A long text becomes its head and a digest, so equal stays equal. A long list is left out."""
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(reply):
        value = getattr(reply, field.name)
        if _size(value) <= LIMIT:
            continue
        if isinstance(value, str):
            changes[field.name] = shortened(value)
            continue
        changes[field.name] = field.default
        if field.name == "choices" and len(value) <= LIMIT:
            choices = [_with_short_texts(each) for each in value]
            if _size(choices) <= LIMIT:
                changes["choices"] = choices
    if not changes:
        return reply
    if "token_ids" in changes:
        reply = dataclasses.replace(reply, output_length=len(reply.token_ids or ()))
    return dataclasses.replace(reply, **changes, abridged=[*reply.abridged, *changes])


def shortened(*pieces: str) -> str:
    """The text of these pieces. A long one is never put together, to spare the memory."""
    length = sum(map(len, pieces))
    if length <= LIMIT:
        return "".join(pieces)
    digest, head = hashlib.sha256(), ""
    for piece in pieces:
        head += piece[: _HEAD - len(head)]
        for start in range(0, len(piece), LIMIT):
            digest.update(piece[start : start + LIMIT].encode(errors="surrogatepass"))
    return f"{head}... ({length:,} characters, SHA-256 {digest.hexdigest()})"


def _with_short_texts(choice: Choice) -> Choice:
    reasoning = choice.reasoning and shortened(choice.reasoning)
    return dataclasses.replace(choice, text=shortened(choice.text), reasoning=reasoning)


def _size(value: Any) -> int:
    if isinstance(value, Choice | Scored):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return len(value) + sum(map(_size, value[:LIMIT]))
    return len(value) if isinstance(value, str) else 0
