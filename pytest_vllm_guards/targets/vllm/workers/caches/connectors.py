"""The KV connector of a schedule: its settings, and its worker's side over the kit's copier."""

from __future__ import annotations

from typing import Any

from .....contract.stepping import Setup
from ...compat import release
from . import attention


def transfer_config(setup: Setup) -> dict[str, Any] | None:
    """The value of `--kv-transfer-config`."""
    if not setup.offload_bytes:
        return None
    extra = {
        "cpu_bytes_to_use": setup.offload_bytes,
        "blocks_per_chunk": setup.offload_chunk,
        "offload_prompt_only": not setup.offload_output,
        "eviction_policy": setup.offload_policy,
    }
    if setup.sync_loads:
        extra["sync_load_budget_bytes"] = 2**20
    return {
        "kv_connector": "OffloadingConnector",
        "kv_role": "kv_both",
        "kv_load_failure_policy": "recompute" if setup.recompute else "fail",
        "kv_connector_extra_config": extra,
    }


def worker_side(worker: Any) -> Any:
    if worker.config.kv_transfer_config is None:
        return None
    if not worker.setup.offload_bytes:
        attention.show_layers(worker)
    source = release.module("distributed.kv_transfer.kv_connector.factory")
    role = source.KVConnectorRole.WORKER
    connector = source.KVConnectorFactory.create_connector(worker.config, role, worker.cache)
    if worker.setup.offload_bytes:
        from .offloading import CopyEngine  # A fork may be without that connector.

        CopyEngine(connector.connector_worker, worker.copier, worker.memory, worker.names)
    return connector
