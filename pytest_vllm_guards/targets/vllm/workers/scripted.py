"""The scripted worker: it stands in for the model, the drafter and the sampler, at no cost.

It takes the likeliest token that the engine's bitmask allows, and accepts the drafts that agree.
It reads no sampling parameter but the counts of log-probabilities, which are those of the logits
before any mask. So it shows nothing about a sampler: checks of one ask for `Config.sampler`. Each
request first goes through the real runner's admission code.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from ...weightless import chat_model
from ...weightless.steering import Steering
from ..compat import grammars, outputs, release, routing
from ..probes import witness
from ..probes.steps import steering_of
from .admission import Admission
from .reading import OF_CACHE_CONTENTS, OF_ROUTING, ReadingWorker


@dataclasses.dataclass
class _Sequence:
    prompt: list[int]
    params: Any
    position: int
    blocks: list[int]
    steering: Steering
    generated: int = 0
    proposed: Sequence[int] = ()


@dataclasses.dataclass
class _Step:
    """What one step did for one request."""

    sequence: _Sequence
    positions: range
    sampled: list[int]
    logits: list[dict[int, float]]
    rejected: int


class ScriptedWorker(ReadingWorker):
    # The engine's own connector gets the first. Neither a cache nor an embedding is read here.
    known_fields: ClassVar[Iterable[str]] = (
        *OF_ROUTING,
        *OF_CACHE_CONTENTS,
        "NewRequestData.prompt_is_token_ids",
    )

    def init_device(self) -> None:
        super().init_device()
        self._sequences: dict[str, _Sequence] = {}
        self._drafts: dict[str, list[int]] = {}

    def load_model(self, **_: Any) -> None:
        self._rows = self.model_config.get_vocab_size()
        self._opening = getattr(self.model_config.hf_config, chat_model.OPENING, ())

    def initialize_from_config(self, cache_config: Any) -> None:
        super().initialize_from_config(cache_config)
        self._admission = Admission(self.config, self.device, cache_config)
        self._routing = routing.for_config(self.config, cache_config)

    def execute_model(self, scheduled: Any) -> Any:
        self._admission.admit(scheduled)
        self.read_step(scheduled)
        for request in scheduled.finished_req_ids:
            self._sequences.pop(request, None)
            self._drafts.pop(request, None)
        for new in scheduled.scheduled_new_reqs:
            self._sequences[new.req_id] = _Sequence(
                [0] * (getattr(new, "prompt_embeds_offset", 0) + len(new.prompt_embeds))
                if new.prompt_token_ids is None
                else new.prompt_token_ids,
                new.sampling_params,
                new.num_computed_tokens,
                list(new.block_ids[0]),
                steering_of(new.sampling_params),
            )
        cached = scheduled.scheduled_cached_reqs
        for request, blocks in zip(cached.req_ids, cached.new_block_ids, strict=True):
            self._sequences[request].blocks += blocks[0] if blocks else []
        if self._routing:
            self._routing.begin_step(scheduled)
        if not scheduled.total_num_scheduled_tokens:
            return release.module("v1.outputs").EMPTY_MODEL_RUNNER_OUTPUT
        self._scheduled = scheduled
        return None

    def sample_tokens(self, grammar_output: Any) -> Any:
        self.read_masks(grammar_output)
        drafts = self._scheduled.scheduled_spec_decode_tokens
        masks = grammars.masks_of(grammar_output, drafts, self._draft_length)
        steps = {
            request: self._step(request, count, drafts.get(request, ()), masks.get(request))
            for request, count in self._scheduled.num_scheduled_tokens.items()
        }
        return outputs.runner_output(
            list(steps),
            sampled_token_ids=[step.sampled for step in steps.values()],
            logprobs=outputs.sample_logprobs(
                [(it.sequence.params, it.sampled, it.logits) for it in steps.values()], self._rows
            ),
            prompt_logprobs_dict={
                request: outputs.prompt_logprobs(
                    each.params, each.prompt, self._logits(each, 0), self._rows
                )
                for request, step in steps.items()
                if (each := step.sequence).params.prompt_logprobs is not None
                and len(each.prompt) - 1 in step.positions
            },
            **(self._routing.output(self._routing_rows(steps), steps) if self._routing else {}),
        )

    def take_draft_token_ids(self) -> Any:
        witness.note_drafts_taken()
        drafts, self._drafts = self._drafts, {}
        return release.module("v1.outputs").DraftTokenIds(list(drafts), list(drafts.values()))

    def _step(self, request: str, count: int, draft: Sequence[int], masks: Any) -> _Step:
        sequence = self._sequences[request]
        positions = range(sequence.position, sequence.position + count)
        if masks is None and self.scheduler_config.async_scheduling:
            # The scheduler only keeps room, and asks for the drafts only on a grammar's behalf.
            draft = [*sequence.proposed, *draft][: len(draft)]
        sampled: list[int] = []
        logits: list[dict[int, float]] = []
        if positions.stop >= len(sequence.prompt):
            acceptable = draft if masks is None else draft[: len(masks) - 1]
            for index, proposed in enumerate([*acceptable, None]):
                logits.append(self._logits(sequence, sequence.generated))
                sampled.append(self._choose(logits[-1], None if masks is None else masks[index]))
                sequence.generated += 1
                if sampled[-1] != proposed:
                    break
        rejected = len(draft) + 1 - len(sampled) if sampled else 0
        sequence.position += count - rejected
        sequence.proposed = sequence.steering.draft(sequence.generated, self._draft_length)
        self._drafts[request] = list(sequence.proposed)
        return _Step(sequence, positions, sampled, logits, rejected)

    def _logits(self, sequence: _Sequence, generated: int) -> dict[int, float]:
        given = sequence.steering.wanted(generated, self._opening)
        return {token: logit for token, logit in given.items() if 0 <= token < self._rows}

    def _choose(self, wanted: dict[int, float], mask: npt.NDArray[np.int32] | None) -> int:
        if mask is None:  # With no row to fill, a big vocabulary does not stir the caches.
            return max(sorted({0, *wanted}), key=lambda token: wanted.get(token, 0.0))
        logits = np.zeros(self._rows)
        logits[list(wanted)] = list(wanted.values())
        allowed = np.unpackbits(mask.view(np.uint8), count=self._rows, bitorder="little")
        return int(np.where(allowed, logits, -np.inf).argmax())

    def _routing_rows(self, steps: dict[str, _Step]) -> npt.NDArray[np.uint8]:
        """Each row holds its own position, so that a slice that starts elsewhere shows."""
        places = [at % 256 for step in steps.values() for at in step.positions]
        model = self.model_config.hf_text_config
        rows = np.empty((len(places), model.num_hidden_layers, model.num_experts_per_tok), np.uint8)
        rows[:] = np.array(places)[:, None, None]
        return rows
