"""Refuse a seed that does not fit the worker's int64, where it would kill the core."""

from __future__ import annotations

from vllm.exceptions import VLLMValidationError
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor

from ..hooks import check_requests


def install() -> None:
    check_requests(check_seed)


def check_seed(request: EngineCoreRequest, processor: InputProcessor) -> None:
    params = request.sampling_params
    if params is None or params.seed is None:
        return
    largest = 2**63 - params.n  # Each further completion takes the next seed.
    if not -(2**63) <= params.seed <= largest:
        raise VLLMValidationError(f"seed must be from {-(2**63)} to {largest}.", parameter="seed")
