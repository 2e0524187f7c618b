"""Reads the user's files within limits."""

from __future__ import annotations

import codecs
import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..errors import GuardsError
from .text import one_line, shortened

MAX_BYTES = 128 * 2**20
MAX_DEPTH = 64


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Make every complaint one line that begins with its source."""
    try:
        yield
    except (GuardsError, OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, UnicodeDecodeError):
            number = error.object.count(b"\n", 0, error.start) + 1
            cause = f"line {number} is not UTF-8; save the file as UTF-8"
        line = f"{shortened(str(source), 300)}: {shortened(cause, 400)}"
        raise GuardsError(one_line(line)) from None


def read(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Without a byte order mark. A pipe has no size to ask for, so the reading itself is capped."""
    data = bytearray()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            data += chunk
            if len(data) > limit:
                raise GuardsError(f"the file is larger than the limit of {limit >> 20} MiB")
    if data.startswith(b"version https://git-lfs"):
        raise GuardsError("this is a Git LFS pointer, and not the file: run `git lfs pull`")
    content = bytes(data).removeprefix(codecs.BOM_UTF8)
    if not content or content.isspace():
        raise GuardsError("the file is empty")
    return content


def parse_json(data: bytes, loads: Callable[[str], Any] = json.loads) -> Any:
    """By default with Python's own parser, which also takes the Infinity of a model's config."""
    too_deep = GuardsError(f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels")
    text = data.decode()
    try:
        content = loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise GuardsError(f"not valid JSON, or truncated: {error}") from None
    level: list[Any] = [[content]]
    for _ in range(MAX_DEPTH + 1):  # Each round keeps the lists and objects one level further in.
        members = (each.values() if type(each) is dict else each for each in level)
        level = [each for some in members for each in some if type(each) in (dict, list)]
    if level:
        raise too_deep
    return content


def check_format(content: Any, newest: int, what: str) -> None:
    if not isinstance(content, dict) or "format" not in content:
        raise GuardsError(f"not a {what}: it has no format number")
    number = content["format"]
    if type(number) is not int or number < 1:
        raise GuardsError(
            f"the {what}'s format is {number!r}: write a whole number such as {newest}, "
            "with no quotes and no decimal point"
        )
    if number > newest:
        raise GuardsError(
            f"this {what} has format {number}, and this release reads up to {newest}: "
            "upgrade pytest-vllm-guards"
        )
