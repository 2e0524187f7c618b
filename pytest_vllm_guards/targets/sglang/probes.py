"""Sits in SGLang's scheduler: says what runs there, tells the stand-ins whose turn it is, and
holds the scheduler for the tickets of a batch."""

from __future__ import annotations

import concurrent.futures
import json
import os
import time
from collections.abc import Sequence
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.platforms import current_platform

from ..tokens import token_facts
from ..weightless import late_imports, spy, tickets
from ..weightless.shared import shared
from .stand_ins import script


def install() -> None:
    """In the server's process, before it forks the scheduler's."""
    run = Scheduler.run_event_loop

    def watch_and_run(scheduler: Any) -> Any:
        shared("facts").write_text(json.dumps(_observed(scheduler)))
        spy.install(BaseGrammarObject)
        _Recorder(scheduler)
        return run(scheduler)

    Scheduler.run_event_loop = watch_and_run


class _Recorder:
    def __init__(self, scheduler: Any) -> None:
        self._scheduler, self._count = scheduler, 0
        self._unnoted: list[tuple[Any, int]] = []
        """The requests of the step at hand, each with the length of its output before it."""
        self._ingest, scheduler.ingest_requests = scheduler.ingest_requests, self._ingest_and_hold
        self._take, scheduler.process_input_requests = scheduler.process_input_requests, self._add
        self._run, scheduler.run_batch = scheduler.run_batch, self._run_batch
        self._finish = scheduler.process_batch_result
        scheduler.process_batch_result = self._finish_batch
        outlet = scheduler.ipc_channels.send_to_detokenizer
        self._send, outlet.send_output = outlet.send_output, self._note_and_send

    def _ingest_and_hold(self, *args: Any, **kwargs: Any) -> Any:
        received = self._ingest(*args, **kwargs)
        while tickets.any_awaited() or self._is_compiling():
            time.sleep(tickets.PAUSE_SECONDS)
            received = [*received, *self._ingest(*args, **kwargs)]
        return received

    def _is_compiling(self) -> bool:
        queue = self._scheduler.grammar_manager.grammar_queue
        grammars = (each.grammar for each in queue if script.steering_of(each).ticket)
        return any(isinstance(it, concurrent.futures.Future) and not it.done() for it in grammars)

    def _add(self, messages: Sequence[Any]) -> Any:
        for message in messages:
            for request in getattr(message, "batch", [message]):
                if hasattr(request, "sampling_params"):
                    tickets.arrived(script.steering_of(request).ticket)
        return self._take(messages)

    def _run_batch(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        late_imports.note()  # A grammar backend's helpers are imported by its first request.
        script.running[:] = batch.reqs
        return self._run(batch, *args, **kwargs)

    def _finish_batch(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        self._count += 1
        self._unnoted = [(it, len(it.output_ids)) for it in batch.reqs if not it.finished()]
        try:
            return self._finish(batch, *args, **kwargs)
        finally:
            self._note()

    def _note_and_send(self, *args: Any, **kwargs: Any) -> Any:
        self._note()  # Or a reply could be read before its last step is on record.
        return self._send(*args, **kwargs)

    def _note(self) -> None:
        while self._unnoted:
            request, before = self._unnoted.pop()
            if ticket := script.steering_of(request).ticket:
                new = len(request.output_ids) - before
                tickets.note_step(ticket, self._count, new, drafted=new - 1)


def _observed(scheduler: Any) -> dict[str, Any]:
    config, tokenizer = scheduler.model_config, scheduler.tokenizer
    runner = scheduler.tp_worker.model_runner
    parts = {
        "platform": current_platform,
        "scheduler": scheduler,
        "cache": scheduler.tree_cache,
        "runner": runner,
        "sampler": getattr(runner, "sampler", None),
        "grammars": scheduler.grammar_manager.grammar_backend,
        "speculation": scheduler.draft_worker,
    }
    added = tokenizer.get_added_vocab().values()
    return {
        "ran": {name: _class_of(each) for name, each in parts.items() if each is not None},
        "pid": os.getpid(),
        "model": _class_of(runner.model),
        "context_length": scheduler.max_req_input_len,
        "hidden_size": config.hidden_size,
        "has_experts": hasattr(config.hf_text_config, "num_experts_per_tok"),
        "has_template": bool(tokenizer.chat_template),
        "tokens": token_facts(tokenizer.get_vocab(), added, config.vocab_size),
    }


def _class_of(part: Any) -> str:
    return f"{type(part).__module__}.{type(part).__qualname__}"
