"""An engine's own HTTP server, forked from the process that has imported it, and steered."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import http.client
import json
import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...contract import Reply, Request
from ..http.api import Api
from ..http.client import Client
from ..http.dialects import Dialect
from . import late_imports, tickets
from .steering import extra_arguments, on_file, tokens_of
from .target import FrontEnd

MODEL = "guards"


class ForkedServer(FrontEnd):
    def __init__(self, name: str, dialect: Dialect, port: int, run: Callable[[], None]) -> None:
        """Returns once `run`, in a process of its own, answers on that port."""
        self.process = multiprocessing.get_context("fork").Process(target=run)
        self.process.start()
        self.client, self.dialect = Client(f"http://127.0.0.1:{port}"), dialect
        self._paths: dict[str, str] = {}
        while not self._answers():
            if not self.process.is_alive():
                raise RuntimeError(f"`{name}` exited with code {self.process.exitcode}")
            time.sleep(0.02)

    @abc.abstractmethod
    def steering_fields(self, request: Request, extra: Mapping[str, str]) -> dict[str, Any]:
        """What to add to a body, so that the engine hands these extra arguments to its model."""

    def serve(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        """In order: each has reached the core, or has its answer, before the next is sent."""
        if len(requests) > 1 and all(each.is_body for each in requests):  # No route for tickets.
            # With a model that takes no time, a stream that has begun would starve the next one.
            at_once = not any(each.hang_up for each in requests)
            return self.api().generate_batch(requests, at_once=at_once)
        alone = self._extra(requests[0], 0) if len(requests) == 1 else {}
        with on_file(alone), ThreadPoolExecutor(len(requests)) as threads:
            answers, issued = [], tickets.issue(requests)
            for request, ticket in zip(requests, issued, strict=True):
                answers.append(threads.submit(self._answer, request, ticket))
                tickets.wait_for_arrival(ticket)
                if request.hang_up:
                    tickets.release(issued)
                    answers[-1].result()
        return [each.result() for each in answers]

    def api(self, ticket_of: Callable[[Request], int] = lambda sent: 0) -> Api:
        def steer(sent: Request) -> dict[str, Any]:
            return self.steering_fields(sent, self._extra(sent, ticket_of(sent)))

        return Api(self.client, self.dialect, MODEL, steer, paths=self._paths)

    def has_answered_at(self, route: str) -> bool:
        return route in self._paths

    def close(self) -> None:
        self.process.terminate()
        self.process.join()

    def _answer(self, request: Request, ticket: int) -> Reply | Exception:
        api = self.api(lambda sent: ticket if sent is request else 0)
        try:
            return tickets.with_evidence(api.generate(request), ticket)
        except Exception as error:
            return error
        finally:
            tickets.withdraw(ticket)

    def _extra(self, request: Request, ticket: int) -> dict[str, str]:
        says = tokens_of(request, self.own_tokenizer) if request.says or request.emits else []
        return extra_arguments(request, ticket, says)

    def _answers(self) -> bool:
        # A server may listen long before it reads, and its children inherit the socket.
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self.client.call("/v1/models", seconds=1).status == 200
        return False


def cpu_seconds(processes: Sequence[int]) -> float:
    """Linux names the CPU clock of a process by its ID. /proc counts only in 10 ms ticks."""
    seconds = 0.0
    for pid in processes:
        with contextlib.suppress(OSError):  # It has died, and the request will say so.
            seconds += time.clock_gettime((~pid << 3) | 2)
    return seconds


def pace(owner: type, method: str, turns: int) -> None:
    """Lets the event loop make so many turns before each call of the method that takes outputs.

    A server merges the outputs that a stream has not yet read. With a real model there are none,
    and without one it would be chance which tokens a parser is handed together. So each output
    needs the time to pass every task between queue and socket.
    """
    take = getattr(owner, method)

    async def take_in_turn(*args: Any) -> Any:
        late_imports.note()  # A server imports its routes only as it starts.
        for _ in range(turns):
            await asyncio.sleep(0)
        return await take(*args)

    setattr(owner, method, take_in_turn)


def flags(arguments: Mapping[str, Any], *, negatable: bool) -> Iterator[str]:
    """Keyword arguments, as a command line. False is `--no-x` if `negatable`, or else no flag."""
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if value is None or (value is False and not negatable):
            continue
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif isinstance(value, list):
            yield from (f"--{flag}", *map(str, value))
        else:
            yield from (f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value))
