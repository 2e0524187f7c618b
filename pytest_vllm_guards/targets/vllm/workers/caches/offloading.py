"""The worker's side of vLLM's `OffloadingConnector`, with only its copy engine replaced."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .....contract.copying import Copier, Pair
from ...compat import release
from .memory import Memory

_base = release.module("v1.kv_offload.base")
_pointers = release.module("v1.kv_offload.pointer_utils")


class CopyEngine(_base.OffloadingWorker):  # type: ignore[name-defined]
    """`names` has the schedule's name for each of the engine's requests."""

    def __init__(self, side: Any, copier: Copier, memory: Memory, names: Mapping[str, str]) -> None:
        self._side, self._copier, self._memory, self._names = side, copier, memory, names
        self._host: dict[tuple[int, int, int], bytearray] = collections.defaultdict(bytearray)
        self._loads: Mapping[int, Any] = {}
        side.spec.get_worker = lambda caches: self
        start = side.start_kv_transfers

        def start_and_note(metadata: Any) -> None:
            self._loads = metadata.load_jobs
            start(metadata)

        side.start_kv_transfers = start_and_note
        report, stages = side.build_connector_worker_meta, side.spec.config.parallel.world_size

        def report_for_each_stage() -> Any:
            """The scheduler waits to hear of a job from every worker."""
            return (one := report()) and functools.reduce(type(one).aggregate, [one] * stages)

        side.build_connector_worker_meta = report_for_each_stage

    def submit_store(self, job_id: int, device_ptrs: Any, dst_spec: Any) -> bool:
        self._copier.start("store", job_id, list(self._pairs(device_ptrs, dst_spec)))
        return True

    def submit_load(
        self, job_id: int, src_spec: Any, device_ptrs: Any, expedited: bool = False
    ) -> bool:
        pairs = [(host, device) for device, host in self._pairs(device_ptrs, src_spec)]
        name = self._names.get(self._loads[job_id].req_id, "")
        self._copier.start("sync load" if expedited else "load", job_id, pairs, name)
        return True

    def get_finished(self) -> list[Any]:
        return [_base.TransferResult(*each) for each in self._copier.take_ended()]

    def wait(self, job_ids: Collection[int]) -> None:
        self._copier.wait(job_ids)

    make_compute_wait = wait

    def _pairs(self, device: Any, host: Any) -> Iterator[Pair]:
        """Each block on the device, with its place in a chunk on the host."""
        per_chunk, chunks = self._side.spec.blocks_per_chunk, host.block_ids.tolist()
        addresses, sizes = device.ptrs.tolist(), device.sizes.tolist()
        for group in _pointers.iter_pointer_groups(device, per_chunk):
            own, chunks = chunks[: group.n_chunks], chunks[group.n_chunks :]
            for tensor in range(group.n_data_refs):
                for block in range(group.group_size):
                    number = group.dev_ptr_offset + tensor * group.group_size + block
                    chunk, place = divmod(group.skip + block, per_chunk)
                    page = self._host[own[chunk], place, tensor]
                    if not page:
                        page += bytes(self._side._kv_caches.tensors[0].page_size_bytes)
                    on_host = memoryview(page)[: sizes[number]].cast("q")
                    yield self._memory.at(addresses[number], sizes[number]), on_host
