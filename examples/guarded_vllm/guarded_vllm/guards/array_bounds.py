"""Refuse a schema whose arrays a backend would unroll until memory runs out.

xgrammar counts items, so it is left to take what it can. llguidance and outlines write each item
out, and they get whatever xgrammar refuses: a `minItems` of 2**31, for one.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.v1.structured_output import backend_guidance

from ..hooks import Original, when_imported, wrap

# For a whole schema. At either limit llguidance takes seconds, and up to 500 MB.
MOST_REQUIRED_ITEMS = 5_000_000
MOST_OPTIONAL_ITEMS = 250_000


def install() -> None:
    def patch_outlines(backend: ModuleType) -> None:
        wrap(backend, "validate_structured_output_request_outlines", check_bounds_first)

    wrap(backend_guidance, "validate_guidance_grammar", check_bounds_first)
    when_imported("vllm.v1.structured_output.backend_outlines", patch_outlines)


def check_bounds_first(validate: Original, params: SamplingParams, **kwargs: Any) -> None:
    constraint = params.structured_outputs
    required = optional = 0
    for schema in objects_in(constraint and (constraint.json or constraint.structural_tag)):
        least, most = (count(schema.get(each)) for each in ("minItems", "maxItems"))
        required += least
        optional += max(0, most - least)
    if required > MOST_REQUIRED_ITEMS or optional > MOST_OPTIONAL_ITEMS:
        raise VLLMValidationError(
            f"The arrays of this schema may require {MOST_REQUIRED_ITEMS} items in all, and "
            f"allow {MOST_OPTIONAL_ITEMS} more. Lower minItems, or leave maxItems out.",
            parameter="structured_outputs",
        )
    validate(params, **kwargs)


def count(bound: object) -> int:
    return max(0, bound) if isinstance(bound, int) else 0


def objects_in(document: object) -> Iterator[dict[str, Any]]:
    try:
        pending = [json.loads(document) if isinstance(document, str) else document]
    except ValueError:
        return  # The backend will say what is wrong with it.
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
