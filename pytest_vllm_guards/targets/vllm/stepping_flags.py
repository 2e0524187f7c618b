"""What a stepped vLLM offers, and its settings as flags of `vllm serve`."""

from __future__ import annotations

from ...contract import Capability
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
    "stages": "--pipeline-parallel-size {stages}",
    "async_depth": "--async-scheduling-depth {async_depth}",
    "offload_bytes": f"{_TRANSFER}.kv_connector OffloadingConnector {_TRANSFER}.kv_role kv_both "
    f"{_EXTRA}.cpu_bytes_to_use {{offload_bytes}}",
    "offload_chunk": f"{_EXTRA}.blocks_per_chunk {{offload_chunk}}",
    "offload_output": f"{_EXTRA}.offload_prompt_only false",
    "offload_policy": f"{_EXTRA}.eviction_policy {{offload_policy}}",
    "sync_loads": f"{_EXTRA}.sync_load_budget_bytes 1048576",
    "loads_at_once": "--max-num-inflight-kv-loads {loads_at_once}",
    "recompute": f"{_TRANSFER}.kv_load_failure_policy recompute",
}

COPIES = {
    "state": "which columns of its block table a Mamba layer reads and writes",
    "checkpoints": "that a Mamba layer writes its checkpoint after its running state",
    "drafter_cache": "which slots EAGLE reads and writes",
    "offload_bytes": "the copy engine between the device and the host",
}


def capabilities() -> set[Capability]:
    """A release that the kit's worker does not fit has them all the same, and stays unproven."""
    found = {
        Capability.WINDOWS,
        Capability.RECURRENT_STATE,
        Capability.IMAGES,
        Capability.DRAFTER_CACHE,
        Capability.PIPELINE,
    }
    factory = release.find("KVConnectorFactory", "distributed.kv_transfer.kv_connector.factory")
    if "OffloadingConnector" in getattr(factory, "_registry", ["OffloadingConnector"]):
        found.add(Capability.OFFLOADING)
    return found
