"""The stand-in model: no layers, and a real output head whose logits the kit sets."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch

from ..compat import release, runner

Row = Mapping[int, float]
_BASE = 256


class StandInModel(torch.nn.Module):
    # So that the engine starts with adapters or a pipeline. The oracle's worker stands in for them.
    supports_lora = supports_pp = True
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
        self.logits_after: Callable[[Sequence[int]], list[Row]] = lambda positions: []
        """Given the positions of a step's tokens, the logits that follow each. The rest are 0."""
        self._rows: list[Row] = []

    def embed_input_ids(self, input_ids: torch.Tensor) -> torch.Tensor:
        return torch.ones(len(input_ids), self.width, dtype=self.lm_head.weight.dtype)

    def make_empty_intermediate_tensors(self, batch_size: int, dtype: Any, device: Any) -> None:
        pass

    def forward(
        self,
        input_ids: torch.Tensor,
        positions: torch.Tensor,
        intermediate_tensors: Any = None,
        **_: Any,
    ) -> torch.Tensor:
        """A token's hidden state is its place in the step, in digits that 16 bits hold exactly."""
        self._rows = self.logits_after(positions.tolist())
        hidden, places = self.embed_input_ids(positions), torch.arange(len(positions))
        hidden[:, 0], hidden[:, 1] = places // _BASE, places % _BASE
        return hidden

    def compute_logits(self, hidden_states: torch.Tensor) -> torch.Tensor:
        places = [int(high) * _BASE + int(low) for high, low in hidden_states[:, :2].tolist()]
        rows = [self._rows[each] if each < len(self._rows) else {} for each in places]
        starts = range(0, len(rows) or 1, self.width)
        logits = torch.cat([self._through_the_head(rows[at : at + self.width]) for at in starts])
        return logits.float()  # Triton's interpreter compares bfloat16 as if it were an integer.

    def _through_the_head(self, rows: Sequence[Row]) -> torch.Tensor:
        """Each row becomes a column of the head's weight, and a hidden state picks that column."""
        weight = self.lm_head.weight.data
        weight.zero_()
        for column, row in enumerate(rows):
            tokens = [token for token in row if 0 <= token < len(weight)]
            weight[tokens, column] = weight.new_tensor([row[token] for token in tokens])
        picks = torch.eye(len(rows), self.width, dtype=weight.dtype)
        return self.logits_processor(self.lm_head, picks)

    def load_weights(self, weights: Any) -> set[str]:
        return set()


runner.rename_config_argument(StandInModel.__init__)
