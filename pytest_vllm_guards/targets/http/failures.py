"""Decides what an answer that is no reply means: the client's error, a wait, or the server's."""

from __future__ import annotations

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Iterator
from typing import Any

from ...contract import Busy, InternalError, Rejected

# These say nothing about the request's content, so they are no validation. A 403 does:
# it answers a route or a feature that is switched off, and bad credentials fail the canary.
_NOT_ABOUT_THE_REQUEST = (401, 408)


class BadReply(InternalError):
    """The server answered, and not as an OpenAI-style server does."""


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BadReply(f"the reply is not JSON: {text[:200]!r}") from None


@contextlib.contextmanager
def understood(text: str) -> Iterator[None]:
    """Around the reading of a reply, any part of which may have any type."""
    try:
        yield
    except (Busy, InternalError, Rejected):
        raise
    except Exception as error:
        raise BadReply(f"the reply is no completion ({error!r}): {text[:200]!r}") from None


def failure(body: Any, status: int | None = None, retry_after: str | None = None) -> Exception:
    """An error inside a reply has no status but the one that it names."""
    # Servers keep the details under `error`, under `detail`, or at the top.
    details = body.get("error") or body.get("detail") or body if isinstance(body, dict) else body
    fields = details if isinstance(details, dict) else {}
    if status is None:
        by_type = 400 if fields.get("type") in ("invalid_request_error", "BadRequestError") else 500
        code = str(fields.get("code") or fields.get("http_status_code"))
        status = int(code) if code.isdecimal() else by_type
    message = f"HTTP {status}: {str(fields.get('message') or details)[:2000]}"
    if status == 429 or (status == 503 and retry_after):
        return Busy(message, seconds=_seconds(retry_after or ""))
    if 400 <= status < 500 and status not in _NOT_ABOUT_THE_REQUEST:
        return Rejected(message, parameter=str(fields["param"]) if fields.get("param") else None)
    return InternalError(message)


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
