"""Images go through vLLM's own encoder cache, and its code that gathers them for a step."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .....contract.oracle import Impossible, OracleModel
from ...compat import release
from .fit import Part


class Images:
    def __init__(self, model: OracleModel, capacity: int) -> None:
        self._model, self._capacity = model, capacity
        self.encoder_cache = release.module("v1.worker.gpu.mm.encoder_cache").EncoderCache()
        self.encoder_runner = release.module("v1.worker.gpu.mm.encoder_runner").EncoderRunner(
            torch.nn.Module(), 1, 1, self.encoder_cache, torch.int64, torch.device("cpu")
        )
        self.encoder_runner.execute_mm_encoder = self._encoded
        self._state = release.module("v1.worker.gpu.model_states.interface").ModelState
        self._seen: set[str] = set()

    def encode(self, scheduled: Mapping[str, Sequence[int]]) -> None:
        if scheduled:
            self._state.execute_mm_encoder(self, scheduled)
        held = sum(map(len, self.encoder_cache.encoder_outputs.values()))
        if held > self._capacity:
            raise Impossible(f"the encoder cache for {self._capacity} tokens is given {held}")

    def fill_in(self, request: str, name: str, tokens: list[int], start: int, prompt: int) -> None:
        """Put the embeddings in place of the placeholders, from `start` on."""
        images, count = self.encoder_cache.mm_features[request], len(tokens) - start
        if not any(start < it.mm_position.offset + it.mm_position.length for it in images):
            return
        batch = Part(
            req_ids=[request],
            num_tokens=count,
            num_scheduled_tokens=np.array([count]),
            query_start_loc_np=np.array([0, count]),
            prefill_len_np=np.array([prompt]),
            num_computed_tokens_np=np.array([start]),
        )
        embeddings, is_image = self._state.gather_mm_embeddings(self, batch)
        values = itertools.chain.from_iterable(each[:, 0].tolist() for each in embeddings)
        for position in itertools.compress(itertools.count(start), is_image.tolist()):
            tokens[position] = next(values)
        if embeddings:
            self._model.note("image", name)

    def _encoded(self, items: Sequence[tuple[str, Any]]) -> list[torch.Tensor]:
        images = [data["letters"] for _, data in items]
        for image in images:
            state = "image encoded again" if image in self._seen else "image encoded"
            self._model.note(state, words=f"the image {image} is encoded")
            self._seen.add(image)
        return [torch.tensor(self._model.embed(each))[:, None] for each in images]
