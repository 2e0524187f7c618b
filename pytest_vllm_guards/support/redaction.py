"""Finds the secrets in a run's settings, and keeps them out of all that the kit writes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

API_KEY_VARIABLE = "VLLM_GUARDS_API_KEY"
REDACTED = "REDACTED"

_NAME = (
    r"(?:api[_-]?keys?|secrets?|passw(?:or)?d|passphrase|credentials?|auth|authorization|bearer"
    r"|(?<![a-z])key|(?<![be]os_)(?<!(?:pad|unk)_)(?<![a-z])token)"
)
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
# In a command or an address: `--api-key VALUE`, `HF_TOKEN=VALUE`, `user:VALUE@host`.
_INLINE = re.compile(
    rf"""(?:--[\w-]{{0,40}}{_NAME}\s+|{_NAME}=)(?:'([^']+)'|"([^"]+)"|([^\s'"&;]+))"""
    r"|://[^/\s:@]*:([^/\s@]+)@",
    re.IGNORECASE,
)
_SHORTEST = 4  # Anything shorter would be found in ordinary words.


def secrets_in(value: Any, *, secret: bool = False) -> Iterator[str]:
    """The values under a name that sounds secret, at any depth."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from secrets_in(inner, secret=secret or bool(_SECRET_NAME.search(name)))
    elif isinstance(value, list):
        for inner in value:
            yield from secrets_in(inner, secret=secret)
    elif secret and value is not None and not isinstance(value, bool):
        yield str(value)
    elif isinstance(value, str):
        found = (match[match.lastindex or 0] for match in _INLINE.finditer(value))
        yield from (each for each in found if not each.startswith("$"))


def without_secrets(value: Any, secrets: Iterable[str] = ()) -> Any:
    """A copy of JSON data that is fit to be stored."""
    if isinstance(value, Mapping):
        return {
            name: REDACTED
            if _SECRET_NAME.search(name) and any(secrets_in(inner, secret=True))
            else without_secrets(inner, secrets)
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [without_secrets(each, secrets) for each in value]
    return redacted(value, secrets) if isinstance(value, str) else value


def redacted(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            for spelling in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]):
                text = text.replace(spelling, REDACTED)
    return text
