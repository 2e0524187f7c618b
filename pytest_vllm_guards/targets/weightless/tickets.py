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

from ...contract import Reply, Request
from .shared import shared

PAUSE_SECONDS = 0.001
_numbers = itertools.count(1)


def issue(requests: Sequence[Request]) -> list[int]:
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
        time.sleep(PAUSE_SECONDS)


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


# The core's side.


def arrived(ticket: int) -> None:
    """A request that lost its ticket on the way ends the wait, or it would wait for itself."""
    for file in shared("awaited").glob(str(ticket or "*")):
        file.unlink(missing_ok=True)


def any_awaited() -> bool:
    return any(shared("awaited").iterdir())


def note_step(ticket: int, step: int, tokens: int, drafted: int) -> None:
    """The request ran in this step, and got so many tokens. The first `drafted` were drafts."""
    with open(shared(f"steps-{ticket}"), "a") as log:
        log.write(json.dumps([step, [index < drafted for index in range(tokens)]]) + "\n")
