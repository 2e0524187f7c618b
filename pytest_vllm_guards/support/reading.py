"""Reads the user's files within limits."""

from __future__ import annotations

import codecs
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import GuardsError
from .text import one_line, shortened

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MAX_BYTES = 128 * 2**20
MAX_DEPTH = 64

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b'"[{]}', b"\x00\x01\x01\xff\xff")


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Make every complaint one line that begins with its source."""
    try:
        yield
    except (GuardsError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        line = f"{shortened(str(source), 300)}: {shortened(cause, 400)}"
        raise GuardsError(one_line(line)) from None


def summary(error: BaseException) -> str:
    """A library's message on one line."""
    return " ".join(str(error).split()) or type(error).__name__


def read(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Without a byte order mark. A pipe has no size to ask for, so the reading itself is capped."""
    data = bytearray()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            data += chunk
            if len(data) > limit:
                raise GuardsError(f"the file is larger than the limit of {limit >> 20} MiB")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise GuardsError("the file is UTF-16; save it as UTF-8")
    content = bytes(data).removeprefix(codecs.BOM_UTF8)
    if not content or content.isspace():
        raise GuardsError("the file is empty")
    return content


def parse_json(data: bytes) -> Any:
    """With Python's own parser, which also takes the Infinity of a model's config."""
    check_brackets(data)
    try:
        return json.loads(data.decode())
    except ValueError as error:
        raise GuardsError(f"not valid JSON: {error}") from None


def check_format(content: Any, newest: int, what: str) -> None:
    number = content.get("format") if isinstance(content, dict) else None
    if type(number) is not int or number < 1:
        raise GuardsError(f"not a {what}: it has no format number")
    if number > newest:
        raise GuardsError(
            f"this {what} has format {number}, and this release reads up to {newest}: "
            "upgrade pytest-vllm-guards"
        )


def check_brackets(data: bytes) -> None:
    """Refuse JSON that would exhaust a parser's stack, or that stops half way."""
    depths = _depths(data)
    if depths.max(initial=0) > MAX_DEPTH:
        raise GuardsError(f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels")
    if depths.size and depths[-1] > 0:
        raise GuardsError("the JSON is truncated: a bracket or a string is never closed")


def _depths(data: bytes) -> NDArray[np.int8]:
    """The depth after each bracket or quote. It passes MAX_DEPTH before a byte can overflow."""
    import numpy as np  # Not at the top: a run reads no JSON, and would pay for it.

    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    in_string = np.logical_xor.accumulate(np.frombuffer(marks, np.uint8) == ord('"'))
    steps = np.frombuffer(marks.translate(_STEPS), np.int8)
    return np.cumsum(steps * ~in_string, dtype=np.int8)
