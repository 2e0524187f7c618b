"""Refuse a schema with bounds on a number, where the backend is outlines.

outlines passes over them, so the reply would silently break the schema.
"""

from __future__ import annotations

from types import ModuleType

from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError

from ..hooks import Original, when_imported, wrap
from .array_bounds import objects_in

BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


def install() -> None:
    def patch(backend: ModuleType) -> None:
        wrap(backend, "validate_structured_output_request_outlines", refuse_bounds)

    when_imported("vllm.v1.structured_output.backend_outlines", patch)


def refuse_bounds(validate: Original, params: SamplingParams) -> None:
    constraint = params.structured_outputs
    for schema in objects_in(constraint and constraint.json):
        if any(isinstance(schema.get(each), int | float) for each in BOUNDS):
            message = "The outlines backend cannot hold a number to its bounds."
            raise VLLMValidationError(message, parameter="structured_outputs")
    validate(params)
