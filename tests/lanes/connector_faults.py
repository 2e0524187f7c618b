"""vLLM with a connector and an edited function, which may be others at each start."""

import json
from pathlib import Path

from edited_target import SCHEDULER, edit

from pytest_vllm_guards.targets.vllm import VllmTarget
from pytest_vllm_guards.targets.vllm.options import Options

NIXL = "vllm.distributed.kv_transfer.kv_connector.v1.nixl"
WORKER = f"{NIXL}.base_worker:NixlBaseConnectorWorker"
FINISHED = f"{NIXL}.pull_scheduler:NixlPullConnectorScheduler.request_finished"

# The check that must catch it, the function, and what is replaced in it with what.
EDITS = {
    "frees-at-once": (
        "TRA-6.full-cache.full",
        FINISHED,
        "return (delay_free_blocks, dict(",
        "self._reqs_need_send.clear(); self._reqs_not_processed.add(request.request_id)\n"
        "    return (False, dict(",
    ),
    "deaf-to-heartbeats": (
        "TRA-6.full-cache.full",
        f"{WORKER}._handle_heartbeat",
        "= max(old, new_expiry)",
        "= old",
    ),
    "silent-abort": (
        "TRA-6.abort.queued.full",
        FINISHED,
        "self._reqs_need_recv[request.request_id] = (request, [], (), False)",
        "pass",
    ),
    "reads-the-first-blocks": (
        "TRA-6.local-hit.full",
        f"{WORKER}._apply_prefix_caching",
        "assert num_decode_blocks <= len(prefill_group)",
        "prefill_block_ids[i] = prefill_group = prefill_group[:num_decode_blocks]",
    ),
    "state-one-token-late": (
        "TRA-6.load.state",
        f"{NIXL}.base_scheduler:NixlBaseConnectorScheduler._prefill_backoff",
        "self._has_mamba or ",
        "",
    ),
    "keeps-an-invalid-block": (
        "TRA-6.failed-load.blocks.recompute",
        f"{SCHEDULER}._update_requests_with_invalid_blocks",
        "valid_prefix_tokens = idx *",
        "valid_prefix_tokens = (idx + 1) *",
    ),
    "hides-a-failure": (
        "TRA-6.failed-load.error.state",
        f"{WORKER}.get_transfer_results",
        "failed_recving=failed_recv_reqs",
        "failed_recving=set()",
    ),
    "loads-after-the-step": (
        "TRA-7.load.full",
        "vllm.v1.worker.gpu.kv_connector:ActiveKVConnector.pre_forward",
        "if self._has_sync_loads:",
        "if False:",
    ),
    "hides-the-local-hit": (
        "TRA-7.local-hit.full",
        f"{SCHEDULER}.schedule",
        "get_num_new_matched_tokens(request, block_aligned_local)",
        "get_num_new_matched_tokens(request, 0)",
    ),
}


class Changing(VllmTarget):
    def __init__(self, *, named_in):
        super().__init__()
        self._named_in = Path(named_in)

    def start(self, config):
        name, connector = json.loads(self._named_in.read_text())
        self._options.connector = Options(connector=connector).connector
        if name:
            edit(*EDITS[name][1:])
        return super().start(config)
