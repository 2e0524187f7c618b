"""A prefiller and a decoder, joined by vLLM's own `NixlConnector`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from ....contract.stepping import Output, Schedule
from ..workers.caches import nixl
from .connected import ConnectedCore, Proxied

_STEPS_TO_LET_GO = 6
"""More than a notice takes to pass through the steps that the prefiller has in flight."""
_LEASE_SECONDS = 60


class NixlHandover(Proxied):
    """A step takes a second, so a prompt that waits long is kept only by the decoder's heartbeats.

    When its lease runs out the prefiller frees any prompt. That would hide a lost notice.
    """

    def __init__(self, schedule: Schedule, engine_args: Mapping[str, Any]) -> None:
        network = self._network = nixl.Network()
        with contextlib.ExitStack() as patches:
            patches.enter_context(network.in_place())
            prefiller, decoder = (
                ConnectedCore(
                    schedule, engine_args, nixl.transfer_config(role, schedule.setup.recompute)
                )
                for role in ("kv_producer", "kv_consumer")
            )
            self._patches = patches.pop_all()
        super().__init__(prefiller, decoder)
        network.workers = [prefiller.worker, decoder.worker]
        network.prefiller_side = prefiller.worker_side
        if schedule.setup.failed_blocks:
            decoder.before_results(_only_by_blocks)
        self._idle_steps = 0
        self._overdue: set[str] = set()

    def step(self) -> Sequence[Output]:
        self._network.seconds += 1
        outputs = super().step()
        self._network.check()
        self._idle_steps = self._idle_steps + 1 if self.decoder.is_idle() else 0
        if self._idle_steps >= _STEPS_TO_LET_GO and (kept := self.prefiller.kept()):
            self._overdue |= kept & self.handed_over - self._network.unread
            self._network.seconds += _LEASE_SECONDS  # Nothing else is left to wait for.
        return outputs

    def held(self) -> str:
        names = ", ".join(sorted(self.prefiller.worker.names[each] for each in self._overdue))
        late = f"the prompt of {names} on the prefiller until its lease runs out" if names else ""
        return super().held() or late

    def close(self) -> None:
        with self._patches:
            super().close()


def _only_by_blocks(results: Any) -> None:
    """`NixlConnector` also names the request, and the scheduler then drops all of its blocks."""
    if results.invalid_block_ids:
        results.failed_recving = set()
