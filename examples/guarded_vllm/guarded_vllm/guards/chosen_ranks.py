"""Give no false rank to the tokens of `logprob_token_ids`.

vLLM numbers them as they are listed, as if they were the likeliest. It has worked out only the
rank of the sampled token, so the others get none.
"""

from __future__ import annotations

from typing import Any

from vllm.v1.engine.logprobs import LogprobsProcessor

from ..hooks import Original, wrap


class OfChosenTokens(list[Any]):
    """Marks the log-probabilities of such a request."""


def install() -> None:
    wrap(LogprobsProcessor, "from_new_request", note_the_choice)
    wrap(LogprobsProcessor, "_update_sample_logprobs", keep_the_known_rank)


def note_the_choice(make: Original, tokenizer: Any, request: Any) -> Any:
    processor = make(tokenizer, request)
    if request.sampling_params.logprob_token_ids and isinstance(processor.logprobs, list):
        processor.logprobs = OfChosenTokens()
    return processor


def keep_the_known_rank(update: Original, processor: Any, rows: Any) -> None:
    known = len(processor.logprobs)
    update(processor, rows)
    if isinstance(processor.logprobs, OfChosenTokens):
        token_ids, _, ranks, *_ = rows
        for entries, ids, rank in zip(processor.logprobs[known:], token_ids, ranks, strict=True):
            for token, entry in entries.items():
                entry.rank = int(rank) if token == ids[0] else None
