"""Decides what an answer that is no reply means: the client's error, a wait, or the server's."""

from __future__ import annotations

import contextlib
import email.utils
import functools
import json
import re
import time
from collections.abc import Iterator
from typing import Any

from ...contract import Busy, InternalError, Rejected

# These say nothing about the request's content, so they are no validation. A 403 does:
# it answers a route or a feature that is switched off, and bad credentials fail the canary.
# A 424 is about what stands behind the server: TGI answers so when a shard has failed.
_NOT_ABOUT_THE_REQUEST = (401, 408, 424)
NOT_IMPLEMENTED = 501
# Millions of short numbers would take ten times their text, if equal ones were not one object.
_FLOAT, _INT = map(functools.lru_cache(2**14), (float, int))


class BadReply(InternalError):
    """The server answered, and not as an OpenAI-style server does."""


class Refusal(Rejected):
    error_type = ""
    """As the body has it."""


class NotImplementedThere(InternalError):
    """A 501. On a route that a server need not have, that is a refusal."""


class UnexplainedError(InternalError):
    """An error in a stream, whose status says nothing: TGI writes 422 into every one, or none."""


def parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_float=_FLOAT, parse_int=_INT)
    except (ValueError, RecursionError):
        raise BadReply(f"the reply is not JSON: {text[:200]!r}") from None


def checked(part: Any) -> Any:
    """The same reply or event, unless it tells of an error."""
    if part.get("error") or part.get("object") == "error":
        raise failure(part)
    return part


@contextlib.contextmanager
def understood(text: str) -> Iterator[None]:
    """Around the reading of a reply, any part of which may have any type."""
    try:
        yield
    except (Busy, InternalError, Rejected):
        raise
    except Exception as error:
        raise BadReply(f"the reply is no completion ({error!r:.200}): {text[:200]!r}") from None


def failure(body: Any, status: int | None = None, retry_after: str | None = None) -> Exception:
    """An error inside a reply has no status but the one that it names."""
    # Servers keep the details under `error`, under `detail`, or at the top.
    details = body.get("error") or body.get("detail") or body if isinstance(body, dict) else body
    fields = details if isinstance(details, dict) else {}
    said = str(fields.get("message") or details)[:2000]
    if status is None:
        if "http_status_code" in fields or (isinstance(body, dict) and "error_type" in body):
            return UnexplainedError(f"an error in the stream: {said}")
        by_type = 400 if fields.get("type") in ("invalid_request_error", "BadRequestError") else 500
        code = str(fields.get("code"))
        status = int(code) if code.isdecimal() else by_type
    message = f"HTTP {status}: {said}"
    if status in (429, 503):
        # vLLM, SGLang and Ollama shed load with a bare 503, which a broken server answers too.
        doubtful = status == 503 and not retry_after
        return Busy(message, seconds=_seconds(retry_after or ""), doubtful=doubtful)
    if status == NOT_IMPLEMENTED:
        return NotImplementedThere(message)
    if not 400 <= status < 500 or status in _NOT_ABOUT_THE_REQUEST:
        return InternalError(message)
    refusal = Refusal(
        message, parameter=str(fields["param"])[:200] if fields.get("param") else None
    )
    refusal.error_type = str(fields.get("type"))[:200]
    return refusal


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
