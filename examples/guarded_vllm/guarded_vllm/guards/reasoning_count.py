"""Count a stream's reasoning tokens anew at its end, if it has stop strings.

Their text is held back and their IDs are not, so the running count misses some.
"""

from __future__ import annotations

from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported(
        "vllm.parser.abstract_parser",
        lambda module: wrap(module.DelegatingParser, "finalize_generation", distrust_the_count),
    )


def distrust_the_count(
    finalize: Original, parser: Any, delta: Any, request: Any, state: Any
) -> Any:
    delta = finalize(parser, delta, request, state)
    if request.stop and hasattr(parser._reasoning_parser, "_streaming_count_valid"):
        parser._reasoning_parser._streaming_count_valid = False
    return delta
