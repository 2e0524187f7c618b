"""Stepped cores that have a KV connector: one alone, or two behind a proxy."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....contract.stepping import Ask, Output, Schedule, Stepper
from ..compat import release
from ..workers.oracle import NAME
from .core import SteppedCore

_PREFILL = "-prefill"
"""Each engine has its own ID for a request, as each real server does."""
_TO_THE_PREFILLER = {
    "do_remote_decode": True,
    "do_remote_prefill": False,
    **dict.fromkeys(("remote_engine_id", "remote_block_ids", "remote_host", "remote_port")),
}


class ConnectedCore(SteppedCore):
    """It tells the simulation of each load that the model has gone on from."""

    def __init__(
        self, schedule: Schedule, engine_args: Mapping[str, Any], transfer: Mapping[str, Any]
    ) -> None:
        super().__init__(schedule, engine_args, transfer)
        self._state = release.module("distributed.kv_transfer.kv_transfer_state")
        self.worker, self.worker_side = self._worker, self._state.get_kv_transfer_group()
        self._hits: dict[str, int] = {}
        """The local hit of each request that the connector has offered more, until it runs."""
        side = self._core.scheduler.get_kv_connector()
        match = side.get_num_new_matched_tokens

        def match_and_note(request: Any, local: int) -> Any:
            name, answer = self._worker.names[request.request_id], match(request, local)
            self._hits.pop(name, None)
            if answer[0]:
                self._hits[name] = local
            return answer

        side.get_num_new_matched_tokens = match_and_note

    def add_as(self, name: str, ask: Ask, transfer_params: Any) -> None:
        """The engine knows it by `ask.name`, and the schedule by `name`."""
        self.add(ask, **{NAME: name}, kv_transfer_params=transfer_params)
        self._worker.names[ask.name] = name

    def step_the_core(self) -> list[Any]:
        self._state._KV_CONNECTOR_AGENT = self.worker_side  # The engine has one for a process.
        batches, events = len(self.model.batches), len(self.model.events)
        outputs = super().step_the_core()
        misread = {it.name for it in self.model.events[events:] if it.state == "misread"}
        for work in (each for batch in self.model.batches[batches:] for each in batch):
            name = work.ask.name
            if work.start > (local := self._hits.pop(name, work.start)) and name not in misread:
                self.model.note("finished load", name)
                if local:
                    self.model.note("load behind a hit", name)
        return outputs

    def before_results(self, act: Callable[[Any], None]) -> None:
        """`act` gets each output of the worker's connector, before the scheduler does."""
        update = self._core.scheduler.update_from_output

        def act_and_update(scheduled: Any, output: Any) -> Any:
            if output.kv_connector_output:
                act(output.kv_connector_output)
            return update(scheduled, output)

        self._core.scheduler.update_from_output = act_and_update

    def abort_in_the_next_step(self, ask: Ask) -> None:
        self._core.aborts_queue.put([ask.name])

    def kept(self) -> set[str]:
        """The IDs of the requests that have ended, and whose blocks the connector holds."""
        return {it.request_id for it in self._core.scheduler.requests.values() if it.is_finished()}


class Proxied(Stepper):
    """As vLLM's proxy: the prefiller is asked for one token, which is dropped, and the decoder gets
    the whole request with the `kv_transfer_params` of that reply. Both engines take each step."""

    def __init__(self, prefiller: ConnectedCore, decoder: ConnectedCore) -> None:
        self.prefiller, self.decoder, self.model = prefiller, decoder, prefiller.model
        decoder.model.batches, decoder.model.events = self.model.batches, self.model.events
        self._engines = {"prefiller": prefiller, "decoder": decoder}
        self._prefilling: dict[str, Ask] = {}
        self.handed_over: set[str] = set()
        """By the prefiller's IDs."""

    def add(self, ask: Ask) -> None:
        first = _for_the_prefiller(ask)
        self._prefilling[first.name] = ask
        self.prefiller.add_as(ask.name, first, dict(_TO_THE_PREFILLER))

    def abort(self, ask: Ask) -> None:
        engine, known = self._hang_up(ask)
        engine.abort(known)

    def step_and_abort(self, ask: Ask) -> Sequence[Output]:
        engine, known = self._hang_up(ask)
        engine.abort_in_the_next_step(known)
        outputs = self.step()
        engine.abort(known)
        return outputs

    def step(self) -> Sequence[Output]:
        outputs = list(self.decoder.step())
        for each in self.prefiller.step_the_core():
            if each.finish_reason is None or each.request_id not in self._prefilling:
                continue
            ask, reason = self._prefilling.pop(each.request_id), str(each.finish_reason)
            if reason not in ("length", "stop"):
                outputs.append(Output(name=ask.name, finish_reason=reason))
                continue
            self.model.note("handover", ask.name, f"{ask.name} goes on to the decoder")
            self.handed_over.add(each.request_id)
            self.decoder.add_as(ask.name, ask, json.loads(json.dumps(each.kv_transfer_params)))
        return outputs

    def is_idle(self) -> bool:
        return self.prefiller.is_idle() and self.decoder.is_idle()

    def held(self) -> str:
        held = {role: each.held() for role, each in self._engines.items()}
        return ", and ".join(f"{what} on the {role}" for role, what in held.items() if what)

    def preempted(self) -> set[str]:
        return self.prefiller.preempted() | self.decoder.preempted()

    def loading(self) -> set[str]:
        return self.prefiller.loading() | self.decoder.loading()

    def reset_cache(self, force: bool) -> bool:
        results = [each.reset_cache(force) for each in self._engines.values()]
        return all(results)

    def close(self) -> None:
        for each in self._engines.values():
            each.close()

    def _hang_up(self, ask: Ask) -> tuple[ConnectedCore, Ask]:
        """The engine to which the proxy has a connection open for it, and its request there."""
        first = _for_the_prefiller(ask)
        if self._prefilling.pop(first.name, None):
            return self.prefiller, first
        return self.decoder, ask


def _for_the_prefiller(ask: Ask) -> Ask:
    return dataclasses.replace(ask, name=ask.name + _PREFILL, max_tokens=1)
