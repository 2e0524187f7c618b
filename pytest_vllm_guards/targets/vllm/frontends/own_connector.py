"""The connector that the user has named. Both of its sides run as they are."""

from __future__ import annotations

import contextlib
import re
import secrets
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....checks.scenario import Misfit
from ....contract import Unsupported
from ....contract.oracle import END, LETTERS
from ....contract.stepping import Ask, Move, Schedule, Setup, Stepper
from ....simulation.playing import simulate
from ..workers.caches import attention
from .connected import ConnectedCore, Proxied

_Settings = Mapping[str, Any]
_PROMPT = "abcdefabc"
_PLAINEST = Schedule(
    (
        Move("send", Ask("A", _PROMPT)),
        Move("wait", name="A"),
        Move("step", count=12),
        Move("reset"),
        Move("send", Ask("B", _PROMPT)),
    ),
    Setup(core_only=True, own_connector=True),
)
_PAUSE = 0.00025
"""Times the steps since the model last ran. A stall is then five seconds, for real transfers."""
_OF_A_DEVICE = re.compile(r"cuda|nvidia|triton|accelerator|'CPU' backend", re.IGNORECASE)
_obstacles: dict[str, str] = {}
"""By a connector's settings, why it cannot run here, if it cannot."""


def stepper(schedule: Schedule, engine_args: _Settings, connector: Sequence[_Settings]) -> Stepper:
    if not connector:
        raise Unsupported("name one with --vllm-guards-option=connector=JSON")
    if (key := repr(connector)) not in _obstacles:
        _obstacles[key] = _obstacle(engine_args, connector)
    if _obstacles[key]:
        raise Misfit(f"the connector does not run on the kit's CPU tensors: {_obstacles[key]}")
    return _stepper(schedule, engine_args, connector)


def _obstacle(engine_args: _Settings, connector: Sequence[_Settings]) -> str:
    """Until it has served one prompt twice, no exception is held against it."""
    try:
        simulate(_PLAINEST, _stepper(_PLAINEST, engine_args, connector))
    except Exception as error:
        cause = error.__cause__ or error
        if isinstance(cause, Misfit):  # It may only have put the connector's exception in words.
            cause = cause.__context__ or cause
        return str(cause) if isinstance(cause, Unsupported) else repr(cause)
    return ""


def _stepper(schedule: Schedule, engine_args: _Settings, connector: Sequence[_Settings]) -> Stepper:
    """The letters get new IDs, as its store may outlive this schedule and this run."""
    token_ids = {it: new for new, it in enumerate(LETTERS + END, 10 + secrets.randbelow(2**30))}
    cores = [_OwnCore(schedule, engine_args, each, token_ids) for each in connector]
    return Proxied(*cores) if cores[1:] else cores[0]


class _OwnCore(ConnectedCore):
    def __init__(
        self,
        schedule: Schedule,
        engine_args: _Settings,
        transfer: _Settings,
        token_ids: dict[str, int],
    ) -> None:
        self.token_ids = token_ids
        super().__init__(schedule, engine_args, transfer)
        attention.Hooks(self.worker, self.worker_side)
        self._sides = (self.worker_side, self._core.scheduler.get_kv_connector())
        if (handshake := self.worker_side.get_handshake_metadata()) is not None:
            self._sides[1].set_xfer_handshake_metadata_pp_aware({(0, 0): handshake})
        self.before_results(self._note_failures)
        self._waits = 0

    def step_the_core(self) -> list[Any]:
        before = len(self.model.batches)
        with _without_a_device():
            outputs = super().step_the_core()
        self._waits = 0 if len(self.model.batches) > before else self._waits + 1
        time.sleep(0 if self.is_idle() else self._waits * _PAUSE)
        return outputs

    def close(self) -> None:
        for each in self._sides:
            each.shutdown()
        super().close()

    def _note_failures(self, results: Any) -> None:
        scheduler = self._core.scheduler
        for request in scheduler.requests:
            blocks = scheduler.kv_cache_manager.get_block_ids(request)[0]
            if request in results.failed_recving or results.invalid_block_ids.intersection(blocks):
                name = self.worker.names[request]
                self.model.note("failed load", name, f"the connector fails to load for {name}")


@contextlib.contextmanager
def _without_a_device() -> Iterator[None]:
    """Some of its paths may need one, though the plainest does not."""
    try:
        yield
    except Unsupported:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1].filename.rpartition("site-packages")
        is_below = "/torch/" in place[2] or "/triton/" in place[2]
        if _OF_A_DEVICE.search(f"{error} {place[2] if is_below else ''}"):
            raise Misfit(f"the connector needs a device: {error!r}") from None
        raise
