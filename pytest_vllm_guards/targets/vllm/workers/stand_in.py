"""The stand-in model: no layers, and a real output head whose logits the kit sets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from ..compat import release, runner


class StandInModel(torch.nn.Module):
    # So that the engine starts with adapters on. The oracle's worker stands in for them.
    supports_lora = True
    packed_modules_mapping: ClassVar[dict[str, list[str]]] = {}
    embedding_modules: ClassVar[dict[str, str]] = {}

    def __init__(self, *, vllm_config: Any = None, prefix: str = "", **renamed: Any) -> None:
        super().__init__()
        config = (vllm_config or next(iter(renamed.values()))).model_config
        self.width, rows = config.get_hidden_size(), config.get_vocab_size()
        embedding = release.module("model_executor.layers.vocab_parallel_embedding")
        self.lm_head = embedding.ParallelLMHead(rows, self.width)
        # A fork may mask here, so the logits pass through the engine's own layer.
        layer = release.module("model_executor.layers.logits_processor").LogitsProcessor
        self.logits_processor = layer(rows)

    def set_logits(self, logits: Mapping[int, float]) -> None:
        weight = self.lm_head.weight.data
        weight.zero_()
        for token, logit in logits.items():
            if 0 <= token < len(weight):
                weight[token, 0] = logit

    def embed_input_ids(self, input_ids: torch.Tensor) -> torch.Tensor:
        return torch.ones(len(input_ids), self.width, dtype=self.lm_head.weight.dtype)

    def forward(self, input_ids: torch.Tensor, positions: torch.Tensor, **_: Any) -> torch.Tensor:
        return self.embed_input_ids(positions)

    def compute_logits(self, hidden_states: torch.Tensor) -> torch.Tensor:
        return self.logits_processor(self.lm_head, hidden_states)

    def load_weights(self, weights: Any) -> set[str]:
        return set()


runner.rename_config_argument(StandInModel.__init__)
