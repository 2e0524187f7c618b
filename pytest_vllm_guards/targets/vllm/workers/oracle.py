"""The oracle's worker: it computes what the scheduler says, in the blocks that it says.

It keeps the state that a real runner keeps, so that an order which no runner could follow shows.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ....contract.oracle import Impossible, OracleModel, Work
from ....contract.stepping import Ask
from ..compat import grammars, outputs, release
from .reading import OF_PREEMPTION, ReadingWorker

NAME = "vllm_guards_name"


@dataclasses.dataclass
class _Sequence:
    ask: Ask
    index: int
    adapter: int
    tokens: list[int]
    position: int
    blocks: list[int]
    draft: list[int] = dataclasses.field(default_factory=list)
    prompt_logprobs: list[float] = dataclasses.field(default_factory=list)
    preempted: bool = False


class OracleWorker(ReadingWorker):
    known_fields = OF_PREEMPTION
    model: OracleModel
    asks: Mapping[str, Ask]

    def load_model(self, **_: Any) -> None:
        self.sequences: dict[str, _Sequence] = {}
        self._batch: dict[str, tuple[Work, list[int]]] = {}

    def execute_model(self, scheduled: Any) -> Any:
        self.read_step(scheduled)
        self._update(scheduled)
        if not scheduled.total_num_scheduled_tokens:
            return release.module("v1.outputs").EMPTY_MODEL_RUNNER_OUTPUT
        drafts = self._drafts = scheduled.scheduled_spec_decode_tokens
        works = {
            request: self._work(self._known(request), count, len(drafts.get(request, ())))
            for request, count in scheduled.num_scheduled_tokens.items()
        }
        states = self.model.forward(list(works.values()))
        self._batch = dict(zip(works, zip(works.values(), states, strict=True), strict=True))
        return None

    def sample_tokens(self, grammar_output: Any) -> Any:
        self.read_masks(grammar_output)
        masks = grammars.masks_of(grammar_output, self._drafts, self._draft_length)
        sampled, prompts = [], {}
        for request, (work, states) in self._batch.items():
            sequence, stop = self.sequences[request], len(work.token_ids)
            known, length = len(sequence.tokens), len(work.ask.prompt)
            if work.ask.prompt_logprobs and known == length:
                scores = sequence.prompt_logprobs
                scores[work.start :] = map(self.model.logprob, states)
                if stop >= length > 1:
                    prompts[request] = [*zip(sequence.tokens[1:], scores, strict=False)]
            new = self._decode(sequence, work, states, masks.get(request)) if stop >= known else []
            sequence.position = len(sequence.tokens) - 1 if new else stop
            sampled.append(new)
        return outputs.scored_output(list(self._batch), sampled, prompts)

    def take_draft_token_ids(self) -> Any:
        every = self.scheduler_config.async_scheduling
        drafts = {
            request: list(each.draft)
            for request, each in self.sequences.items()
            if not each.preempted and (every or request in self._batch)
        }
        return release.module("v1.outputs").DraftTokenIds(list(drafts), list(drafts.values()))

    def _update(self, scheduled: Any) -> None:
        for request in scheduled.finished_req_ids:
            self.sequences.pop(request, None)
        for request in getattr(scheduled, "preempted_req_ids", None) or ():
            if request in self.sequences:
                self.sequences[request].preempted = True
        for new in scheduled.scheduled_new_reqs:
            self.sequences[new.req_id] = self._admitted(new)
        old = scheduled.scheduled_cached_reqs
        for place, request in enumerate(old.req_ids):
            sequence, position = self._known(request), old.num_computed_tokens[place]
            if request in getattr(old, "resumed_req_ids", ()):  # As the older runner is told it.
                sequence.position, sequence.preempted = position, False
                sequence.blocks, sequence.draft = [], []
                del sequence.tokens[len(sequence.ask.prompt) + old.num_output_tokens[place] :]
            sequence.blocks += (old.new_block_ids[place] or [[]])[0]
            # An async scheduler counts the drafts in flight as accepted.
            slack = self._draft_length * outputs.steps_in_flight(self.config)
            if sequence.preempted or not 0 <= position - sequence.position <= slack:
                where = "is preempted" if sequence.preempted else f"is at {sequence.position}"
                raise Impossible(f"{sequence.ask.name} is run from {position}, and {where}")

    def _admitted(self, new: Any) -> _Sequence:
        params, prompt = new.sampling_params, new.prompt_token_ids
        ask = self.asks[params.extra_args[NAME]]
        if getattr(new, "prompt_embeds", None) is not None:
            # The rows before the offset are not sent, so they can only be read from the cache.
            offset = getattr(new, "prompt_embeds_offset", 0)
            if offset > new.num_computed_tokens:
                told = f"from {new.num_computed_tokens}, and has its embeddings from {offset}"
                raise Impossible(f"{ask.name} is run {told}")
            prompt = self.model.encode(ask.prompt[:offset])
            prompt += [int(each) for each in new.prompt_embeds[:, 0]]
        generated = (getattr(new, "prefill_token_ids", None) or [])[len(prompt) :]
        return _Sequence(
            ask,
            params.seed,  # Each further completion takes the next seed.
            new.lora_request.lora_int_id if new.lora_request else 0,
            [*prompt, *generated],
            new.num_computed_tokens,
            list(new.block_ids[0]),
        )

    def _known(self, request: str) -> _Sequence:
        if request not in self.sequences:
            raise Impossible(
                "a request is run that the worker was never given, or was told to drop"
            )
        return self.sequences[request]

    def _tokens(self, sequence: _Sequence, count: int, drafted: int) -> list[int]:
        """From the first, up to the last of this step."""
        stop, end = sequence.position + count, len(sequence.tokens) + drafted
        if stop > end or (drafted and (count, stop) != (1 + drafted, end)):
            told = f"{count} tokens, {drafted} of them drafts, from {sequence.position}"
            raise Impossible(
                f"{sequence.ask.name} has {len(sequence.tokens)}, and is run for {told}"
            )
        # The scheduler's own may be placeholders.
        drafts = [*sequence.draft, *[-1] * drafted][:drafted]
        return (sequence.tokens + drafts)[:stop]

    def _work(self, sequence: _Sequence, count: int, drafted: int) -> Work:
        size = self.cache_config.block_size
        return Work(
            ask=sequence.ask,
            index=sequence.index,
            token_ids=self._tokens(sequence, count, drafted),
            start=sequence.position,
            slots=[block * size + place for block in sequence.blocks for place in range(size)],
            adapter=sequence.adapter,
            drafted=drafted,
        )

    def _decode(
        self, sequence: _Sequence, work: Work, states: Sequence[int], masks: Any
    ) -> list[tuple[int, float]]:
        guesses, new = [*work.token_ids[len(sequence.tokens) :], None], []
        for row, (state, guess) in enumerate(zip(states[-len(guesses) :], guesses, strict=True)):
            ranking = self.model.ranking(state, work.index)
            if masks is not None:
                ranking = [it for it in ranking if masks[row, it // 32] >> it % 32 & 1] or [0]
            new.append((ranking[0], self.model.logprob(state)))
            if ranking[0] != guess or (masks is not None and row == len(masks) - 1):
                break
        sequence.tokens += (token for token, _ in new)
        sequence.draft = self.model.draft(work.ask, work.index, sequence.tokens, self._draft_length)
        return new
