"""Makes the requests of a batch meet in the engine core, and notes the steps that each ran in.

A step costs almost nothing without weights, so a request could finish before the next arrives.
The core therefore takes no step while a ticket, which is a file, awaits its request.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
import time
from collections.abc import Sequence
from typing import Any

from ....contract import Reply, Request
from ..compat import grammars
from . import shared
from .steering import steering_of

_PAUSE_SECONDS = 0.001
_numbers = itertools.count(1)


def issue_tickets(requests: Sequence[Request]) -> list[int]:
    if len(requests) == 1:
        return [next(_numbers) if requests[0].drafts else 0]
    tickets = [next(_numbers) for _ in requests]
    for ticket in tickets:
        shared(f"awaited/{ticket}").touch()
    return tickets


def withdraw(ticket: int) -> None:
    """For a request that has its answer, and may never have reached the core."""
    shared(f"awaited/{ticket}").unlink(missing_ok=True)


def release(tickets: Sequence[int]) -> None:
    """Let the core run, because the next request is sent only when one has got further."""
    for ticket in tickets:
        withdraw(ticket)


def wait_for_arrival(ticket: int) -> None:
    while shared(f"awaited/{ticket}").exists():
        time.sleep(_PAUSE_SECONDS)


def with_evidence(reply: Reply, ticket: int) -> Reply:
    log = shared(f"steps-{ticket}")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    if not lines:
        return dataclasses.replace(reply, span=None)
    steps, drafted = zip(*map(json.loads, lines), strict=True)
    # The core runs on past a stop string, until the front end has seen it.
    length = reply.output_length if reply.token_ids is None else len(reply.token_ids)
    accepted = sum([*itertools.chain(*drafted)][:length])
    return dataclasses.replace(reply, span=(steps[0], steps[-1]), drafts_accepted=accepted)


class Recorder:
    """The core's side. Of a request with several completions, it follows the first."""

    def __init__(self, core: Any) -> None:
        self._scheduler, self._count, self._awaited = core.scheduler, 0, shared("awaited")
        self._awaited.mkdir(exist_ok=True)
        self._tickets: dict[str, int] = {}
        self._add, core.add_request = core.add_request, self._add_request
        self._step, core._process_engine_step = core._process_engine_step, self._step_or_hold
        self._update = self._scheduler.update_from_output
        self._scheduler.update_from_output = self._update_and_note

    def arrived(self, request: Any) -> int:
        """A request that lost its ticket on the way ends the wait, or it would wait for itself."""
        ticket = steering_of(request.sampling_params).ticket
        for file in self._awaited.glob(str(ticket or "*")):
            file.unlink(missing_ok=True)
        return ticket

    def _add_request(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (ticket := self.arrived(request)) and ticket not in self._tickets.values():
            self._tickets[request.request_id] = ticket
        return self._add(request, *args, **kwargs)

    def _step_or_hold(self) -> Any:
        live = [each for name, each in self._scheduler.requests.items() if name in self._tickets]
        if live and (any(self._awaited.iterdir()) or any(map(grammars.is_compiling, live))):
            time.sleep(_PAUSE_SECONDS)
            return False
        return self._step()

    def _update_and_note(self, scheduled: Any, sampled: Any, *args: Any, **kwargs: Any) -> Any:
        self._count += 1
        accepted = {
            name: len(sampled.sampled_token_ids[sampled.req_ids.index(name)]) - 1
            for name in self._tickets.keys() & scheduled.scheduled_spec_decode_tokens.keys()
        }
        outputs = self._update(scheduled, sampled, *args, **kwargs)
        for name in self._tickets.keys() & scheduled.num_scheduled_tokens.keys():
            sent = (each for client in outputs.values() for each in client.outputs)
            new = sum(len(each.new_token_ids) for each in sent if each.request_id == name)
            drafted = [index < accepted.get(name, 0) for index in range(new)]
            with open(shared(f"steps-{self._tickets[name]}"), "a") as log:
                log.write(json.dumps([self._count, drafted]) + "\n")
        return outputs
