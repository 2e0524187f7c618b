"""Sits in the engine core: holds it for the tickets of a batch, and notes each request's steps."""

from __future__ import annotations

import time
from typing import Any

from ...weightless import late_imports, tickets
from ...weightless.steering import Steering, steering_in
from ..compat import grammars


def steering_of(sampling_params: Any) -> Steering:
    return steering_in(getattr(sampling_params, "extra_args", None))


class Recorder:
    """Of a request with several completions, it follows the first."""

    def __init__(self, core: Any) -> None:
        self._scheduler, self._count = core.scheduler, 0
        self._tickets: dict[str, int] = {}
        self._add, core.add_request = core.add_request, self._add_request
        self._step, core._process_engine_step = core._process_engine_step, self._step_or_hold
        self._update = self._scheduler.update_from_output
        self._scheduler.update_from_output = self._update_and_note

    def arrived(self, request: Any) -> int:
        tickets.arrived(ticket := steering_of(request.sampling_params).ticket)
        return ticket

    def _add_request(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (ticket := self.arrived(request)) and ticket not in self._tickets.values():
            self._tickets[request.request_id] = ticket
        return self._add(request, *args, **kwargs)

    def _step_or_hold(self) -> Any:
        live = [each for name, each in self._scheduler.requests.items() if name in self._tickets]
        if live and (tickets.any_awaited() or any(map(grammars.is_compiling, live))):
            time.sleep(tickets.PAUSE_SECONDS)
            return False
        return self._step()

    def _update_and_note(self, scheduled: Any, sampled: Any, *args: Any, **kwargs: Any) -> Any:
        late_imports.note()  # A grammar backend, for one, is imported by its first request.
        self._count += 1
        accepted = {
            name: len(sampled.sampled_token_ids[sampled.req_ids.index(name)]) - 1
            for name in self._tickets.keys() & scheduled.scheduled_spec_decode_tokens.keys()
        }
        outputs = self._update(scheduled, sampled, *args, **kwargs)
        for name in self._tickets.keys() & scheduled.num_scheduled_tokens.keys():
            sent = (each for client in outputs.values() for each in client.outputs)
            new = sum(len(each.new_token_ids) for each in sent if each.request_id == name)
            tickets.note_step(self._tickets[name], self._count, new, accepted.get(name, 0))
        return outputs
