"""Never sample an ID that no token owns.

A model's output is often wider than its tokenizer, and a tokenizer may have holes. vLLM samples
from all of it. The package's entry point makes vLLM load the mask.
"""

from __future__ import annotations

import torch
from vllm import SamplingParams
from vllm.config import VllmConfig
from vllm.exceptions import VLLMValidationError
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.worker.gpu.sample.logits_processor import (
    LogitsContext,
    LogitsProcessor,
    LogitsProcRequestState,
)

from ..hooks import check_requests
from ..vocabulary import assigned_ids


def install() -> None:
    check_requests(require_an_assigned_choice)


def require_an_assigned_choice(request: EngineCoreRequest, processor: InputProcessor) -> None:
    params = request.sampling_params
    if params is None or not params.allowed_token_ids or processor.tokenizer is None:
        return
    if assigned_ids(processor.tokenizer).isdisjoint(params.allowed_token_ids):
        message = "allowed_token_ids holds no ID that the tokenizer assigns."
        raise VLLMValidationError(message, parameter="allowed_token_ids")


class MaskUnassignedIds(LogitsProcessor):
    def __init__(self, vllm_config: VllmConfig, req_states: LogitsProcRequestState) -> None:
        model = vllm_config.model_config
        ids: list[int] = []
        if not model.skip_tokenizer_init:
            assigned = assigned_ids(cached_tokenizer_from_config(model))
            ids = [each for each in range(model.get_vocab_size()) if each not in assigned]
        self._ids = torch.tensor(ids, dtype=torch.long, device=req_states.device)

    def add_request(self, req_idx: int, sampling_params: SamplingParams) -> bool:
        return len(self._ids) > 0

    def apply(self, logits: torch.Tensor, ctx: LogitsContext) -> torch.Tensor:
        if len(self._ids) == 0:
            return logits
        before = logits.index_select(-1, self._ids)
        logits.index_fill_(-1, self._ids, -torch.inf)
        # `bad_words` or `min_tokens` may have banned the only assigned ID that was allowed. From a
        # row with nothing left the sampler picks any ID, so such a row stays as it was.
        emptied = logits.amax(-1, keepdim=True) == -torch.inf
        return logits.index_copy_(-1, self._ids, before.masked_fill_(~emptied, -torch.inf))
