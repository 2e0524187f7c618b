"""Let the outlines backend take a padded draft, as the other two do.

vLLM's scheduler strips padding first, so this is a second line of defence.
"""

from __future__ import annotations

from types import ModuleType

from vllm.v1.structured_output.backend_types import StructuredOutputGrammar
from vllm.v1.structured_output.utils import strip_speculative_padding

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.v1.structured_output.backend_outlines", patch)


def patch(backend: ModuleType) -> None:
    wrap(backend.OutlinesGrammar, "validate_tokens", strip_padding_first)


def strip_padding_first(
    validate: Original, grammar: StructuredOutputGrammar, tokens: list[int]
) -> list[int]:
    accepted: list[int] = validate(grammar, strip_speculative_padding(tokens))
    return accepted
