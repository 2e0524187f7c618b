"""Drop a bad word that ends in a token which the logits lack.

vLLM bounds such IDs by the tokenizer, which may be larger than the model's output. The kernel then
writes past the request's row, and bans a token of its neighbour. The model can never say such a
word, so the request is served without it.
"""

from __future__ import annotations

from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor

from ..hooks import check_requests


def install() -> None:
    check_requests(drop_unsayable_words)


def drop_unsayable_words(request: EngineCoreRequest, processor: InputProcessor) -> None:
    params = request.sampling_params
    if params is not None and params.bad_words_token_ids:
        width = processor.model_config.get_vocab_size()
        params._bad_words_token_ids = [ids for ids in params.bad_words_token_ids if ids[-1] < width]
