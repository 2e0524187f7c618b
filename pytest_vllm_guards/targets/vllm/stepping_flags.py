"""What a stepped vLLM offers, and its settings as flags of `vllm serve`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...contract import Capability
from ...errors import GuardsError
from .compat import release

_TRANSFER = "--kv-transfer-config"
_EXTRA = f"{_TRANSFER}.kv_connector_extra_config"

# compat/in_process.py and frontends/core.py pass the same settings to the library.
FLAGS = {
    "context": "--max-model-len {context}",
    "block_size": "--block-size {block_size}",
    "cache_tokens": "--num-gpu-blocks-override {blocks}",
    "seats": "--max-num-seqs {seats}",
    "step_tokens": "--max-num-batched-tokens {step_tokens}",
    "chunk": "--long-prefill-token-threshold {chunk}",
    "draft_length": "--speculative-config "
    """'{{"method": "ngram_gpu", "num_speculative_tokens": {draft_length}}}'""",
    "prefix_caching": "--enable-prefix-caching",
    "sync_scheduling": "--no-async-scheduling",
    "async_scheduling": "--async-scheduling",
    "priorities": "--scheduling-policy priority",
    "overcommit": "--no-scheduler-reserve-full-isl",
    "grammar_backend": "--structured-outputs-config.backend {grammar_backend}",
    "shared_checkpoints": "--enable-mamba-shared-prefix-checkpoint",
    "match_unit": "--prefix-match-unit {match_unit}",
    "retention": "--prefix-cache-retention-interval {retention}",
    "encoder_cache": "--encoder-cache-size {encoder_cache}",
    "drafter_cache": "--speculative-config "
    """'{{"method": "eagle", "model": "DRAFTER", "num_speculative_tokens": {draft_length}}}'""",
    "drafter_window": "--speculative-config "
    """'{{"method": "dflash", "model": "DRAFTER", "num_speculative_tokens": {draft_length}}}'""",
    "stages": "--pipeline-parallel-size {stages}",
    "async_depth": "--async-scheduling-depth {async_depth}",
    "offload_bytes": f"{_TRANSFER}.kv_connector OffloadingConnector {_TRANSFER}.kv_role kv_both "
    f"{_EXTRA}.cpu_bytes_to_use {{offload_bytes}}",
    "offload_chunk": f"{_EXTRA}.blocks_per_chunk {{offload_chunk}}",
    "offload_output": f"{_EXTRA}.offload_prompt_only false",
    "offload_policy": f"{_EXTRA}.eviction_policy {{offload_policy}}",
    "sync_loads": f"{_EXTRA}.sync_load_budget_bytes 1048576",
    "handover": f"{_TRANSFER}.kv_connector NixlConnector {_TRANSFER}.kv_role PRODUCER_OR_CONSUMER",
    "own_connector": f"{_TRANSFER} CONNECTOR",
    "loads_at_once": "--max-num-inflight-kv-loads {loads_at_once}",
    "recompute": f"{_TRANSFER}.kv_load_failure_policy recompute",
}

COPIES = {
    "state": "that a Mamba layer reads and writes a state for each token that it verifies",
    "checkpoints": "that a Mamba layer writes its checkpoint after its running state",
    "drafter_cache": "which slots EAGLE reads and writes",
    "offload_bytes": "the copy engine between the device and the host",
    "handover": "the NIXL library, the handshake's socket, and the proxy between the engines",
    "failed_blocks": "a connector that reports invalid_block_ids, and no failed_recving",
    "own_connector": "when an attention layer calls the connector, and its metadata",
}


def capabilities(has_own_connector: bool) -> set[Capability]:
    """A release that the kit's worker does not fit has them all the same, and stays unproven."""
    found = {
        Capability.WINDOWS,
        Capability.RECURRENT_STATE,
        Capability.IMAGES,
        Capability.DRAFTER_CACHE,
        Capability.PIPELINE,
    }
    shipped = {"OffloadingConnector": Capability.OFFLOADING, "NixlConnector": Capability.HANDOVER}
    registered = getattr(_factory(), "_registry", shipped)
    found |= {capability for name, capability in shipped.items() if name in registered}
    return found | {Capability.OWN_CONNECTOR} if has_own_connector else found


def check_connector(settings: Mapping[str, Any]) -> None:
    """A wrong one is the user's error, and no check's."""
    kind = release.module("config").KVTransferConfig
    if unknown := sorted(set(settings) - release.fields(kind)):
        raise GuardsError(f"connector has fields that the engine lacks: {', '.join(unknown)}")
    try:
        config = kind(**settings)
    except ValueError as error:  # Its own text quotes a part of each value, which may be a secret.
        fields = {str(it["loc"][0]) for it in getattr(error, "errors", list)() if it["loc"]}
        raise GuardsError(f"connector has a wrong {', '.join(sorted(fields)) or 'value'}") from None
    release.module("plugins").load_general_plugins()  # One of them may register it.
    try:
        _factory().get_connector_class(config)
    except Exception as error:
        raise GuardsError(
            f"the engine cannot find the option connector's class: {error!r}. One of your own "
            "needs kv_connector_module_path, and its module on PYTHONPATH"
        ) from None


def _factory() -> Any:
    return release.find("KVConnectorFactory", "distributed.kv_transfer.kv_connector.factory")
