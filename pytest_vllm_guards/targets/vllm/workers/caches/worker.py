"""The oracle's worker under vLLM's own runner, for any layout of the cache and any connector."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from .....contract.copying import Copier
from .....contract.layers import DRAFTER
from .....contract.oracle import Impossible, OracleModel, Slots, Work
from .....contract.stepping import CONTEXT, Ask, Setup
from ....weightless.messages import named
from ... import switches
from ..oracle import OracleWorker
from . import connectors, layers, recurrent, runner
from .fit import fitting
from .images import Images
from .memory import Memory


class CacheWorker(OracleWorker):
    """`OracleWorker` keeps each request's tokens. The runner keeps its blocks, and the order."""

    setup: Setup
    """Of the engine that is being made. `renew` then gives each worker its own."""
    _has_sampled = False
    known_fields = (
        named("NewRequestData", "mm_features")
        | named("CachedRequestData", "new_token_ids")  # For the first stages of a pipeline.
        | named("SchedulerOutput", "mamba_prefill_checkpoints")
        | named("KVCacheConfig", "needs_kv_cache_zeroing")
    )

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        if self.setup.state:  # As the configuration of a real hybrid model has it.
            self.cache_config.mamba_block_size = self.setup.block_size
        return layers.layer_configs(self.setup, self.config)

    def get_supported_kv_cache_layouts(self) -> list[str]:
        """On a device, the attention backend says this."""
        return ["BLHNC" if self.setup.switch == switches.PACKED else "LBHNC"]

    def determine_available_memory(self) -> int:
        return 2**24

    def update_max_model_len(self, length: int) -> None:
        """The worker shares the core's configuration, which has it already."""

    def notify_kv_cache_ready(self) -> None:
        pass

    def initialize_from_config(self, cache: Any) -> None:
        super().initialize_from_config(cache)
        self.cache = cache
        self.cache_config.hash_block_size = cache.hash_block_size
        self.cache_config.cache_hit_alignment_tokens = cache.cache_hit_alignment_tokens
        self.memory = Memory(self.config, cache)
        with fitting(is_proven=False):
            self.runner = runner.Runner(self.config, cache, self.memory, self)
        self.reader.learn(f"SchedulerOutput.{each}" for each in runner.fields_read())
        self._attention = {name: it for name, it in self.memory.homes.items() if name != "state"}
        self._drafter = self._attention.pop(DRAFTER.name, None)
        self._state = self.memory.homes.get("state")
        self._mover, self._checkpoints = None, None
        if self._state:
            (self._spec,) = cache.kv_cache_groups[self._state.group].kv_cache_specs.values()
            self._mover = recurrent.mover_for(self.config)
        if self._state and self.setup.checkpoints:
            self._checkpoints = recurrent.Checkpoints(self.config, self._spec, self._state.group)

    def renew(self, setup: Setup, model: OracleModel, asks: Mapping[str, Ask], images: int) -> None:
        """As if it had just started. `images` is the size of the encoder cache."""
        self.setup, self.model, self.asks = setup, model, asks
        self.names: dict[str, str] = {}
        """The schedule's name for each of the engine's requests."""
        self.copier = Copier(setup, model)
        self.memory.clear()
        model.memory |= self.memory.views()
        model.block_sizes = {name: home.slots for name, home in self.memory.homes.items()}
        self._places: dict[str, recurrent.Place] = {}
        self._images = Images(model, images) if images else None
        encoder_cache = self._images.encoder_cache if self._images else None
        with fitting(is_proven=False):
            self.runner.renew(encoder_cache, connectors.worker_side(self))

    def execute_model(self, scheduled: Any) -> Any:
        self.read_step(scheduled)
        self._update(scheduled)
        self._scheduled, self._counts = scheduled, scheduled.num_scheduled_tokens
        for source, target in scheduled.kv_cache_block_copies or ():
            self.model.note("copy on write", words=f"block {source} is copied to block {target}")
        with fitting(is_proven=CacheWorker._has_sampled):
            return self.runner.execute_model(scheduled)

    def sample_tokens(self, grammar_output: Any) -> Any:
        with fitting(is_proven=CacheWorker._has_sampled):
            output = self.runner.sample_tokens(grammar_output)
        CacheWorker._has_sampled = True
        return output

    def take_draft_token_ids(self) -> Any:
        return self.runner.take_draft_token_ids()

    def held(self) -> int:
        return max(len(self.sequences), self.runner.req_states.num_reqs)

    # The runner calls the rest, in place of its kernels.

    def arrive(self, new: Any) -> None:
        if self._mover:
            self._places[new.req_id] = self._mover.on_arrival(new)

    def move_states_in(self) -> None:
        if not self._mover:
            return
        for request, count in self._counts.items():
            start = self._known(request).position
            self._move(
                request, *self._mover.before_a_step(self._places[request], start, start + count)
            )

    def encode(self, inputs: Any) -> None:
        assert self._images is not None
        self._images.encode(inputs)

    def forward(self) -> None:
        drafts = self._scheduled.scheduled_spec_decode_tokens
        works = {
            request: self._work_of(request, count, len(drafts.get(request, ())))
            for request, count in self._counts.items()
        }
        states = self.model.forward(list(works.values()))
        self._batch = dict(zip(works, zip(works.values(), states, strict=True), strict=True))

    def sample(self) -> list[list[int]]:
        self._sampled = {}
        for request, (work, states) in self._batch.items():
            sequence, stop = self.sequences[request], len(work.token_ids)
            new = self._decode(sequence, work, states, None) if stop >= len(sequence.tokens) else []
            sequence.position = len(sequence.tokens) - 1 if new else stop
            self._sampled[request] = [token for token, _ in new]
        return list(self._sampled.values())

    def move_states_back(self) -> None:
        if not self._mover:
            return
        for request, new in self._sampled.items():
            computed = self.sequences[request].position
            self._move(
                request, *self._mover.after_a_step(self._places[request], len(new), computed)
            )

    def draft(self) -> None:
        if self._scheduled.skip_drafts:
            for request in self._batch:
                self.sequences[request].draft = []
        if self._drafter:
            self.model.forward_drafter([self._drafters_work(each) for each in self._batch])

    def _work_of(self, request: str, count: int, drafted: int) -> Work:
        sequence = self._known(request)
        tokens, start = self._tokens(sequence, count, drafted), sequence.position
        if self._images:
            prompt = len(sequence.ask.prompt)
            self._images.fill_in(request, sequence.ask.name, tokens, start, prompt)
        slots = {name: self._slots(request, home) for name, home in self._attention.items()}
        if self._state:
            slots["state"] = self._state_slots(request, range(start, len(tokens)), drafted)
        return Work(
            ask=sequence.ask,
            index=sequence.index,
            token_ids=tokens,
            start=start,
            slots=slots.pop("full", ()),
            layer_slots=slots,
            adapter=sequence.adapter,
            drafted=drafted,
        )

    def _drafters_work(self, request: str) -> Work:
        """EAGLE runs over all that the model did, and then over each guess but the last."""
        sequence, (work, _) = self.sequences[request], self._batch[request]
        kept = sequence.position
        end = max(len(work.token_ids), kept + len(sequence.draft) - 1)
        if self.setup.drafter_window:  # Only the last token and its guesses, all in one pass.
            drafts = self._sampled[request] and sequence.draft
            end = kept + 1 + len(sequence.draft) if drafts else kept
        return dataclasses.replace(
            work,
            token_ids=sequence.tokens[: kept + 1],
            layer_slots={DRAFTER.name: self._slots(request, self._drafter)},
            drafted=max(0, min(end, CONTEXT) - kept),
        )

    def _blocks(self, request: str, home: Any) -> list[int]:
        tables, seat = self.runner.block_tables, self.runner.req_states.req_id_to_index[request]
        count = tables.num_blocks.np[home.group, seat]
        return tables.rows[home.group][seat, :count].tolist()  # type: ignore[no-any-return]

    def _slots(self, request: str, home: Any) -> Slots:
        return layers.slots_of(self._blocks(request, home), home.slots)

    def _state_slots(self, request: str, span: range, drafted: int) -> Slots:
        """The layer reads the last accepted token's column, and writes one for each new token."""
        blocks = self._blocks(request, self._state)
        slots: list[int | None] = [None] * span.stop
        if self._checkpoints and not drafted and len(span) > 1:
            saved = self._checkpoints.of(self._scheduled, request, span, blocks)
            for position, block in saved.items():
                if position not in span:
                    name = self.sequences[request].ask.name
                    raise Impossible(f"{name} has a checkpoint outside its step")
                slots[position] = block
                self.model.note("checkpoint", self.sequences[request].ask.name)
        columns = recurrent.columns_for(self._spec, span.stop, self._draft_length)
        own = [(blocks[each] or None) if each < len(blocks) else None for each in columns]
        if span.start:
            accepted = self._places[request].accepted
            slots[span.start - 1] = own[accepted - 1] if accepted <= len(own) else None
        slots[-1 - drafted :] = own[: 1 + drafted]
        return slots

    def _move(self, request: str, place: recurrent.Place, moves: recurrent.Moves) -> None:
        self._places[request] = place
        for source, target in moves:
            blocks, name = self._blocks(request, self._state), self.sequences[request].ask.name
            if max(source, target) >= len(blocks) or not blocks[target]:
                raise Impossible(f"{name} has no block to move its recurrent state to")
            states = self.model.memory["state"]
            states[blocks[target]] = states[blocks[source]]
            words = f"{name}'s state moves from block {blocks[source]} to block {blocks[target]}"
            self.model.note("state moved", name, words)
