"""Refuse NaN as a logit bias.

`LLM` hands it to the sampler. The server's clamp turns it into -100, and so bans the token.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor

from ..hooks import Original, check_requests, wrap


def install() -> None:
    check_requests(check_request)
    wrap(SamplingParams, "from_optional", check_before_the_clamp)


def check_request(request: EngineCoreRequest, processor: InputProcessor) -> None:
    if request.sampling_params is not None:
        refuse_nan(request.sampling_params.logit_bias)


def check_before_the_clamp(build: Original, *args: Any, **kwargs: Any) -> SamplingParams:
    refuse_nan(kwargs.get("logit_bias"))
    return build(*args, **kwargs)


def refuse_nan(biases: Mapping[Any, object] | None) -> None:
    if biases and any(isinstance(each, float) and math.isnan(each) for each in biases.values()):
        raise VLLMValidationError("logit_bias must not hold NaN.", parameter="logit_bias")
