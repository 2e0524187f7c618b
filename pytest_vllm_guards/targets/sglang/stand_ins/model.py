"""A model of hashes between SGLang's own embedding and its own logits processor.

Each token's slot in the KV cache gets a hash of the token and of all slots before it, and an
unsteered request says a letter that follows from that hash. So a stale or shared slot shows.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import torch
from sglang.srt.layers.logits_processor import LogitsProcessor
from sglang.srt.layers.moe.topk import TopK
from sglang.srt.layers.vocab_parallel_embedding import VocabParallelEmbedding
from sglang.srt.model_executor.forward_context import get_req_to_token_pool, get_token_to_kv_pool

from ...weightless import chat_model, messages
from . import reading, script

Tensor = Any
_PRIME = 2**31 - 1
_FREE_LOGIT = 20.0


class StandIn(torch.nn.Module):
    def __init__(self, config: Any, **_: object) -> None:
        super().__init__()
        self.config, self._reader = config, messages.Reader(reading.KNOWN)
        self.embed_tokens = VocabParallelEmbedding(config.vocab_size, 1)
        self.logits_processor = LogitsProcessor(config)
        routed = range(config.num_hidden_layers if hasattr(config, "num_experts_per_tok") else 0)
        self.routers = torch.nn.ModuleList(
            TopK(top_k=config.num_experts_per_tok, layer_id=layer) for layer in routed
        )

    def load_weights(self, weights: object) -> None:
        pass

    def forward(
        self, input_ids: Tensor, positions: Tensor, forward_batch: Any, **given: Any
    ) -> Any:
        self._reader.receive("ForwardBatch", forward_batch)
        self._reader.receive("forward", SimpleNamespace(**given))
        self._reader.work()
        batch, tokens = forward_batch, input_ids
        if batch.forward_mode.is_target_verify():
            tokens = input_ids.clamp(min=0)  # A drafter that pads must keep that from the model.
        if given.get("input_embeds") is None:
            self.embed_tokens(tokens)  # An ID outside the vocabulary ends here, as in any model.
        else:
            tokens = torch.zeros_like(positions)
        hashes, wanted = self._attend(tokens.tolist(), positions.tolist(), batch)
        hidden = torch.zeros(len(hashes), self.config.hidden_size)
        hidden[:, 0] = torch.arange(len(hashes))
        for layer, router in enumerate(self.routers):
            experts = range(self._experts())
            scores = [[hash((each, layer, n)) % 1021 for n in experts] for each in hashes]
            router(hidden, torch.tensor(scores) / 1021)
        head = _Head(wanted, self.config.vocab_size)
        return self.logits_processor(input_ids, hidden, head, batch)

    def _attend(
        self, tokens: list[int], positions: list[int], batch: Any
    ) -> tuple[list[int], list[Mapping[int, float]]]:
        """For each token its hash, and the logits that follow it."""
        keys = get_token_to_kv_pool().get_key_buffer(0)
        cache = keys.flatten(1).view(torch.int32).numpy()[:, 0]
        table, slots = get_req_to_token_pool().req_to_token.numpy(), batch.out_cache_loc.tolist()
        evenly = [len(tokens) // batch.batch_size] * batch.batch_size
        counts = evenly if batch.forward_mode.is_target_verify() else batch.extend_seq_lens_cpu
        spans = itertools.pairwise([0, *itertools.accumulate(counts or evenly)])
        opening = getattr(self.config, chat_model.OPENING, ())
        hashes, wanted = [], []
        rows = batch.req_pool_indices.tolist()
        for request, row, (start, stop) in zip(script.running, rows, spans, strict=True):
            if start == stop:  # SGLang admits an empty row, of which a model computes nothing.
                continue
            seen = int(cache[table[row, : positions[start]]].sum())
            steering, letters = script.steering_of(request), script.letters(request.tokenizer)
            for at in range(start, stop):
                own = cache[slots[at]] = hash((seen, tokens[at], positions[at])) % _PRIME
                seen += own
                generated = positions[at] + 1 - len(request.origin_input_ids)
                free = {letters[own % len(letters)]: _FREE_LOGIT}
                hashes.append(own)
                wanted.append(steering.wanted(generated, opening) or free)
        return hashes, wanted

    def _experts(self) -> int:
        names = ("num_local_experts", "num_experts", "n_routed_experts")
        return next(filter(None, (getattr(self.config, each, 0) for each in names)))


class _Head:
    """SGLang asks a head with no weight for its logits, and then applies its own masks."""

    def __init__(self, wanted: list[Mapping[int, float]], width: int) -> None:
        self.quant_method, self._wanted, self._width = self, wanted, width

    def apply(self, _: object, hidden: Tensor, bias: object = None) -> Tensor:
        logits = torch.zeros(len(hidden), self._width)
        for row, place in zip(logits.numpy(), hidden[:, 0].tolist(), strict=True):
            wanted = {k: v for k, v in self._wanted[int(place)].items() if 0 <= k < self._width}
            row[list(wanted)] = list(wanted.values())
        return logits
