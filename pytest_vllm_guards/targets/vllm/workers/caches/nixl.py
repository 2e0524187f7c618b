"""What vLLM's `NixlConnector` finds below it here: NIXL, a socket, a thread and the clock.

Both sides of the connector are the installed code, down to the addresses that it asks NIXL to read.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any
from unittest import mock

import msgspec

from .....contract.copying import Pair
from .....contract.oracle import Impossible
from ...compat import release
from .fit import Part, fitting, misfit
from .layers import WORD
from .parts import nothing

_NIXL = "distributed.kv_transfer.kv_connector.v1.nixl"
_Range = tuple[int, int]
"""An address, and so many bytes."""


def transfer_config(role: str, recompute: bool) -> dict[str, Any]:
    return {
        "kv_connector": "NixlConnector",
        "kv_role": role,
        "kv_buffer_device": "cpu",
        "kv_load_failure_policy": "recompute" if recompute else "fail",
        "engine_id": role,
    }


class Network:
    """Joins two workers. The prefiller's is made first."""

    def __init__(self) -> None:
        self.seconds = 1000.0
        self.workers: list[Any] = []
        self.prefiller_side: Any = None
        """The connector in the prefiller's worker."""
        self.agents: list[_Agent] = []
        self.unread: set[str] = set()
        """The prefiller's requests whose read has failed. NIXL tells it nothing of those."""
        self.lacking = ""
        """A call that these stand-ins could not answer."""

    def check(self) -> None:
        if self.lacking:
            raise misfit(self.lacking)

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        with contextlib.ExitStack() as patches:
            with fitting(is_proven=False):
                for module, replacements in self._replacements().items():
                    patches.enter_context(
                        mock.patch.multiple(release.module(module), **replacements)
                    )
                # It would start the listener, whose answer `_socket` gives.
                side = release.module(f"{_NIXL}.base_scheduler").NixlBaseConnectorScheduler
                patches.enter_context(
                    mock.patch.object(side, "set_xfer_handshake_metadata", nothing)
                )
            yield

    def _replacements(self) -> dict[str, dict[str, Any]]:
        clock = {"time": Part(perf_counter=lambda: self.seconds)}
        platform = Part(
            device_type="cpu",
            discover_numa_topology=list,
            get_nixl_memory_type=lambda: "DRAM",
            set_device=nothing,
            is_rocm=bool,
        )
        return {
            f"{_NIXL}.base_scheduler": clock | {"current_platform": platform},
            f"{_NIXL}.pull_scheduler": clock,
            f"{_NIXL}.pull_worker": clock,
            f"{_NIXL}.base_worker": {
                **clock,
                "current_platform": platform,
                "NixlWrapper": lambda *_: _Watched(self),
                "nixl_agent_config": None,
                "check_nixl_version": nothing,
                "ThreadPoolExecutor": lambda **_: Part(submit=_at_once, shutdown=nothing),
                "zmq_ctx": self._socket,
            },
            # As VLLM_SSM_CONV_STATE_LAYOUT=DS, which some releases ask for.
            "model_executor.layers.mamba.mamba_utils": {"get_conv_state_layout": lambda: "DS"},
        }

    def _socket(self, *_: Any) -> Any:
        """It answers as the prefiller's listener does."""
        answer = [self.prefiller_side.get_handshake_metadata(), self.seconds]
        parts = [msgspec.msgpack.encode(each) for each in answer]
        return contextlib.nullcontext(
            Part(setsockopt=nothing, send=nothing, recv_multipart=lambda: parts)
        )


@dataclasses.dataclass(eq=False)
class _Read:
    peer: _Agent
    pairs: Sequence[Pair]
    notice: bytes
    state: str = "PROC"

    @property
    def request(self) -> str:
        """The prefiller's ID for it."""
        return self.notice.decode().rpartition(":")[0]


class _Watched:
    """The connector takes any exception from NIXL for a failed transfer, and would then seem to
    fail requests for no reason. So a call that `_Agent` cannot answer is also kept."""

    def __init__(self, network: Network) -> None:
        self._network, self._agent = network, _Agent(network)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return getattr(self._agent, name)(*args, **kwargs)
            except (AttributeError, TypeError, ValueError) as error:
                self._network.lacking = f"its NixlConnector's call of {name}: {error!r}"
                raise misfit(self._network.lacking) from None

        return call


class _Agent:
    """In place of `nixl_agent`, over the kit's copier."""

    def __init__(self, network: Network) -> None:
        self._network, self._number = network, len(network.agents)
        network.agents.append(self)
        self._notices: list[bytes] = []

    def register_memory(self, descs: Any, backends: Any = None) -> None:
        pass

    deregister_memory = release_dlist_handle = release_xfer_handle = register_memory
    remove_remote_agent = register_memory

    def get_reg_descs(self, ranges: Any, mem_type: str) -> Any:
        return ranges

    def get_agent_metadata(self) -> bytes:
        return b"%d" % self._number

    def add_remote_agent(self, metadata: bytes) -> str:
        return metadata.decode()

    def check_remote_metadata(self, agent: str) -> bool:
        return True

    def prep_xfer_dlist(self, agent: str, descs: Any, mem_type: str) -> Any:
        """A row stands for so many ranges, each a stride after the last."""
        owner = self if agent == "NIXL_INIT_AGENT" else self._network.agents[int(agent)]
        ranges = [
            (address + number * stride, size)
            for address, size, _, stride, count in descs.tolist()
            for number in range(count)
        ]
        return owner, ranges

    def make_prepped_xfer(
        self, operation: str, ours: Any, our_ids: Any, theirs: Any, their_ids: Any, notif_msg: bytes
    ) -> _Read:
        if operation != "READ":
            raise ValueError(operation)
        (_, targets), (peer, sources) = ours, theirs
        wanted = [(targets[a], sources[b]) for a, b in zip(our_ids, their_ids, strict=True)]
        pairs = [(peer._at(source), self._at(target)) for target, source in _joined(wanted)]
        return _Read(peer, pairs, notif_msg)

    def transfer(self, read: _Read) -> None:
        name = self._network.workers[0].names.get(read.request, "")
        self._worker.copier.start("load", read, read.pairs, name)

    def check_xfer_state(self, read: _Read) -> str:
        for ended, has_succeeded in self._worker.copier.take_ended():
            ended.state = "DONE" if has_succeeded else "ERR"
            if has_succeeded:
                ended.peer._notices.append(ended.notice)
            else:
                self._network.unread.add(ended.request)
        return read.state

    def get_xfer_telemetry(self, read: _Read) -> None:
        pass

    def send_notif(self, agent: str, notif_msg: bytes) -> None:
        self._network.agents[int(agent)]._notices.append(notif_msg)

    def get_new_notifs(self) -> dict[str, list[bytes]]:
        notices, self._notices = self._notices, []
        return {"peer": notices}

    @property
    def _worker(self) -> Any:
        return self._network.workers[self._number]

    def _at(self, where: _Range) -> memoryview:
        words: memoryview = self._worker.memory.at(*where)
        if len(words) * WORD != where[1]:
            raise Impossible("NIXL is told to copy what is outside the cache, or part of a slot")
        return words


def _joined(pairs: Sequence[tuple[_Range, _Range]]) -> list[tuple[_Range, _Range]]:
    """A recurrent state may be read in pieces that are smaller than the copier's words."""
    found: list[tuple[_Range, _Range]] = []
    for target, source in sorted(pairs):
        if found and [sum(each) for each in found[-1]] == [target[0], source[0]]:
            (first, size), (other, _) = found.pop()
            found.append(((first, size + target[1]), (other, size + source[1])))
        else:
            found.append((target, source))
    return found


def _at_once(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """The handshake. It rests on so many stand-ins that its failure shows nothing."""
    done: Future[Any] = Future()
    with fitting(is_proven=False):
        done.set_result(function(*arguments))
    return done
