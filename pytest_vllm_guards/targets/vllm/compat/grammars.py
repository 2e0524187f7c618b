"""The structured-output backends, and the layout of their bitmask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from . import release


def letters_grammar(backend: str, config: Any, tokenizer: Any) -> Any:
    types = release.module("v1.structured_output.backend_types")
    base = types.StructuredOutputBackend
    source = release.module(f"v1.structured_output.backend_{backend}")
    (kind,) = (each for each in [*vars(source).values()] if base in getattr(each, "__bases__", ()))
    compiler = kind(config, tokenizer=tokenizer, vocab_size=config.model_config.get_vocab_size())
    return compiler.compile_grammar(types.StructuredOutputOptions.REGEX, "[a-z]+")


def masks_of(
    grammar_output: Any, drafts: Mapping[str, Sequence[int]], draft_length: int
) -> dict[str, Any]:
    """By request, a row of the bitmask for each token that the step may give it.

    The rows are packed, or lie at a fixed stride. Some releases also say how many of a request's
    drafts may be accepted.
    """
    if grammar_output is None:
        return {}
    requests, bitmask = grammar_output.structured_output_request_ids, grammar_output.grammar_bitmask
    strided = len(bitmask) == len(requests) * (draft_length + 1)
    drafted = [len(drafts.get(request, ())) for request in requests]
    acceptable = getattr(grammar_output, "num_acceptable_drafts", drafted) or [0] * len(requests)
    masks, row = {}, 0
    for request, count, most in zip(requests, drafted, acceptable, strict=True):
        masks[request] = bitmask[row : row + 1 + most]
        row += 1 + (draft_length if strided else count)
    return masks


def is_compiling(request: Any) -> bool:
    """Not by the public property, which takes the result and may raise its error."""
    grammar = getattr(request.structured_output_request, "_grammar", None)
    return isinstance(grammar, Future) and not grammar.done()
