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


def first_mask_rows(
    grammar_output: Any, drafts: Mapping[str, Sequence[int]], draft_length: int
) -> dict[str, int]:
    """Where each request's rows of the bitmask begin: packed, or at a fixed stride."""
    requests = grammar_output.structured_output_request_ids
    strided = len(grammar_output.grammar_bitmask) == len(requests) * (draft_length + 1)
    first, row = {}, 0
    for request in requests:
        first[request] = row
        row += 1 + (draft_length if strided else len(drafts.get(request, ())))
    return first


def is_compiling(request: Any) -> bool:
    """Not by the public property, which takes the result and may raise its error."""
    grammar = getattr(request.structured_output_request, "_grammar", None)
    return isinstance(grammar, Future) and not grammar.done()
