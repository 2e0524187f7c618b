"""Forks of vLLM as edits: broken ones, ones that mend a fault, and sound ones that have drifted."""

from edited_target import HASHES, POOL, SCHEDULER

MANAGERS = "vllm.v1.core.single_type_kv_cache_manager"
ANY = f"{MANAGERS}:SingleTypeKVCacheManager"
FULL = f"{MANAGERS}:FullAttentionManager"
WINDOW = f"{MANAGERS}:SlidingWindowManager"
LOCAL = f"{MANAGERS}:ChunkedLocalAttentionManager"
MAMBA = f"{MANAGERS}:MambaManager"
DFLASH = f"{MANAGERS}:DFlashSlidingWindowManager"
MANAGER = "vllm.v1.core.kv_cache_manager:KVCacheManager"
HYBRID = "vllm.v1.core.kv_cache_coordinator:HybridKVCacheCoordinator"
ENCODER = "vllm.v1.core.encoder_cache_manager:EncoderCacheManager"
CORE = "vllm.v1.engine.core:EngineCore"
STEP = "vllm.v1.core.sched.output:SchedulerOutput"
RUNNER = "vllm.v1.worker.gpu.model_runner:GPUModelRunner"
TABLES = "vllm.v1.worker.gpu.block_table:BlockTables"
NO_CONNECTOR = "vllm.v1.worker.gpu.kv_connector:KVConnector"
CONNECTOR = "vllm.v1.worker.gpu.kv_connector:ActiveKVConnector"
ANY_STATES = "vllm.v1.worker.gpu.model_states.interface:ModelState"
STATES = "vllm.v1.worker.gpu.model_states.mamba_hybrid:MambaHybridModelState"
KERNEL = "vllm.v1.worker.mamba_utils:preprocess_mamba_align_fused_kernel"
GATHER = "vllm.v1.worker.gpu.mm.encoder_runner:EncoderRunner.gather_mm_embeddings"
OFFLOADING = "vllm.distributed.kv_transfer.kv_connector.v1.offloading"
OFFLOADER = f"{OFFLOADING}.scheduler:OffloadingConnectorScheduler"
COPIER = f"{OFFLOADING}.worker:OffloadingConnectorWorker"
CANDIDATES = f"{OFFLOADING}.store_triggers.candidates"
HOST = "vllm.v1.kv_offload.cpu.manager:CPUOffloadingManager"
EXECUTE, UPDATE = f"{RUNNER}.execute_model", f"{RUNNER}.update_requests"

# Of 0.36.0: the check that must catch it, the function, and what is replaced in it with what.
BROKEN = {
    "window-freed-a-token-early": (
        "LAY-1.hit.two-more",
        f"{WINDOW}.get_num_skipped_tokens",
        "self.num_retained_tokens",
        "self.num_retained_tokens + 1",
    ),
    "window-hit-rounded-down": (
        "LAY-1.hit.two-more",
        f"{WINDOW}.find_longest_cache_hit",
        "cdiv(manager_config.params.sliding_window - 1, block_size)",
        "(manager_config.params.sliding_window - 1) // block_size",
    ),
    "window-hit-a-token-short": (
        "LAY-1.hit.two-more",
        f"{WINDOW}.find_longest_cache_hit",
        "sliding_window - 1",
        "sliding_window - 2",
    ),
    "window-hit-with-a-gap": (
        "LAY-1.hit.two-more",
        f"{WINDOW}.find_longest_cache_hit",
        "else:\n            num_contiguous_blocks = 0",
        "else:\n            pass",
    ),
    "half-seen-block-freed": (
        "LAY-1.hit.unequal-blocks",
        f"{ANY}.remove_skipped_blocks",
        "num_skipped_tokens // self.block_size",
        "cdiv(num_skipped_tokens, self.block_size)",
    ),
    "half-seen-block-not-taken": (
        "LAY-1.hit.two-more",
        f"{ANY}.add_local_computed_blocks",
        "num_skipped_tokens // self.block_size",
        "cdiv(num_skipped_tokens, self.block_size)",
    ),
    "freed-past-drafts-in-flight": (
        "LAY-1.preemption.two-more",
        f"{MANAGER}.allocate_slots",
        "total_computed_tokens - request.num_in_flight_tokens",
        "total_computed_tokens",
    ),
    "window-blocks-leak": (
        "LAY-1.hit.one-more",
        f"{ANY}._remove_blocks_in_range",
        "if freed:",
        "if freed[1:]:",
    ),
    "local-chunk-freed-early": (
        "LAY-1.preemption.local-chunks",
        f"{LOCAL}.get_num_skipped_tokens",
        "num_computed_tokens // self",
        "(num_computed_tokens + 1) // self",
    ),
    "three-groups-in-one-round": (
        "LAY-2.hit.window",
        f"{HYBRID}.find_longest_cache_hit",
        "if is_simple_hybrid:",
        "if True:",
    ),
    "state-freed-a-token-early": (
        "LAY-2.hit.hybrid",
        f"{MAMBA}.get_num_skipped_tokens",
        "num_computed_tokens - 1",
        "num_computed_tokens",
    ),
    "last-state-freed-early": (
        "LAY-2.preemption.hybrid",
        f"{MAMBA}.remove_skipped_blocks",
        "self.block_size) - 1",
        "self.block_size)",
    ),
    "state-found-before-it-is-computed": (
        "LAY-2.side-by-side.hybrid",
        f"{MAMBA}.has_unmaterialized_hit",
        "bool(new_computed_blocks)",
        "False",
    ),
    "hit-state-in-the-next-column": (
        "LAY-2.hit.hybrid",
        f"{STATES}.add_request",
        "new_req_data.num_computed_tokens - 1",
        "new_req_data.num_computed_tokens",
    ),
    "seat-keeps-accepted-count": (
        "LAY-2.hit.hybrid",
        f"{STATES}.add_request",
        "self.num_accepted_tokens_gpu[req_index].fill_(1)",
        "pass",
    ),
    "state-not-moved-back": (
        "LAY-2.drafts.hybrid",
        f"{STATES}.postprocess_state",
        "num_computed_tokens is not None",
        "False",
    ),
    "preempted-counts-as-allocated": (
        "LAY-2.preemption.hybrid",
        f"{MAMBA}.pop_blocks_for_free",
        "self._allocated_block_reqs.discard(request_id)",
        "pass",
    ),
    "preempted-keeps-last-column": (
        "LAY-2.preemption.window",
        f"{MAMBA}.pop_blocks_for_free",
        "self.last_state_block_idx.pop(request_id, None)",
        "pass",
    ),
    "moved-draft-block-listed-twice": (
        "LAY-2.preemption.window",
        f"{MAMBA}._relocate_speculative_block",
        "req_blocks[block_idx] = self._null_block",
        "pass",
    ),
    "mid-block-state-hashed-as-the-end": (
        "LAY-3.after-a-partial-hit.checkpoints",
        f"{MAMBA}.prepare_prefill_checkpoint",
        "start_idx + 1)",
        "start_idx)",
    ),
    "checkpoint-a-token-late": (
        "LAY-3.hit.checkpoints",
        f"{MAMBA}.prepare_prefill_checkpoint",
        "ckpt_pos - total_computed_tokens",
        "ckpt_pos - total_computed_tokens + 1",
    ),
    "checkpoint-from-the-prompts-start": (
        "LAY-3.hit.checkpoints",
        f"{MAMBA}.prepare_prefill_checkpoint",
        "ckpt_pos - total_computed_tokens",
        "ckpt_pos",
    ),
    "checkpoint-block-leaks": (
        "LAY-3.hit.checkpoints",
        f"{SCHEDULER}.schedule",
        "cow_retained_blocks + checkpoint_retained_blocks",
        "cow_retained_blocks",
    ),
    "producer-writes-over-its-tail": (
        "LAY-3.same-step",
        f"{MAMBA}._cache_partial_tail_block",
        "partial_hash is not None and num_tokens % self.block_size",
        "False",
    ),
    "tail-keeps-its-hash": (
        "LAY-3.same-step",
        f"{MAMBA}.allocate_new_blocks",
        "self.block_pool.move_block_hashes(source_block, cow_block)",
        "pass",
    ),
    "copy-found-before-it-is-made": (
        "LAY-3.fresh-tail",
        f"{POOL}.move_block_hashes",
        "if moved_hashes:",
        "if False:",
    ),
    "checkpoint-found-before-it-is-made": (
        "LAY-3.side-by-side.checkpoints",
        f"{POOL}.cache_partial_block",
        "if newly_populated:",
        "if False:",
    ),
    "tail-copied-before-it-is-computed": (
        "LAY-3.fresh-tail",
        f"{ANY}.has_unmaterialized_hit",
        "return self.",
        "return False and self.",
    ),
    "second-hash-outlives-its-block": (
        "LAY-3.eviction",
        f"{POOL}._remove_cached_block_hashes",
        "self.cached_block_hashes_by_block.pop(block.block_id, ())",
        "()",
    ),
    "partial-hit-shares-its-block": (
        "LAY-3.hit.inside-a-block",
        f"{ANY}.add_local_computed_blocks",
        "self._partial_hit_reqs[request_id] =",
        "_ =",
    ),
    "copies-swapped": (
        "LAY-3.hit.inside-a-block",
        f"{MANAGER}.take_kv_cache_block_copies",
        "for source_block, cow_block in",
        "for cow_block, source_block in",
    ),
    "image-not-in-the-hash": (
        "LAY-4.hit",
        f"{HASHES}:_gen_mm_extra_hash_keys",
        "('mm', mm_feature.identifier,",
        "('mm',",
    ),
    "offset-not-in-the-hash": (
        "LAY-4.hit",
        f"{HASHES}:_gen_mm_extra_hash_keys",
        ", offset - start_token_idx)",
        ")",
    ),
    "image-on-a-blocks-last-token-unhashed": (
        "LAY-4.hit",
        f"{HASHES}:_gen_mm_extra_hash_keys",
        "if end_token_idx > offset:",
        "if end_token_idx - 1 > offset:",
    ),
    "second-image-of-a-block-unhashed": (
        "LAY-4.hit",
        f"{HASHES}:_gen_mm_extra_hash_keys",
        "if end_token_idx >= offset + length:",
        "if False:",
    ),
    "aborted-keeps-its-images": (
        "LAY-4.abort",
        f"{SCHEDULER}._free_request",
        "self.encoder_cache_manager.free(request)",
        "pass",
    ),
    "images-of-one-step-not-summed": (
        "LAY-4.shared",
        f"{ENCODER}.can_allocate",
        "num_embeds += num_embeds_to_schedule",
        "pass",
    ),
    "runner-keeps-evicted-images": (
        "LAY-4.shared",
        f"{RUNNER}.free_states",
        "self.encoder_cache is not None",
        "False",
    ),
    "image-in-use-stays-evictable": (
        "LAY-4.hit",
        f"{ENCODER}.check_and_update_cache",
        "self.freeable.pop(mm_hash)",
        "self.freeable[mm_hash]",
    ),
    "step-runs-into-a-missing-image": (
        "LAY-4.shared",
        f"{SCHEDULER}._try_schedule_encoder_inputs",
        "min(num_new_tokens, start_pos - num_computed_tokens)",
        "min(num_new_tokens, start_pos - num_computed_tokens + 1)",
    ),
    "image-read-from-its-start": (
        "LAY-4.hit",
        GATHER,
        "encoder_output[start_idx:end_idx]",
        "encoder_output[:end_idx - start_idx]",
    ),
    "victims-image-counts-as-encoded": (
        "LAY-4.victim",
        f"{SCHEDULER}.schedule",
        "if preempted_encoder_inputs and (not self.is_encoder_decoder)",
        "if False",
    ),
    "next-token-not-in-the-hash": (
        "LAY-5.hit",
        f"{HASHES}:get_request_block_hasher",
        "(extra_keys, request.all_token_ids[end_token_idx])",
        "(extra_keys,)",
    ),
    "own-last-token-for-the-next": (
        "LAY-5.hit",
        f"{HASHES}:get_request_block_hasher",
        "request.all_token_ids[end_token_idx])",
        "request.all_token_ids[end_token_idx - 1])",
    ),
    "no-slots-while-running": (
        "LAY-5.hit",
        f"{SCHEDULER}.schedule",
        "num_lookahead_tokens=self.num_lookahead_tokens",
        "num_lookahead_tokens=0",
    ),
    "no-slots-at-admission": (
        "LAY-5.hit",
        f"{SCHEDULER}.schedule",
        "0 if limit_lookahead_tokens else self.num_lookahead_tokens",
        "0",
    ),
    "two-slots-short": (
        "LAY-5.hit",
        f"{MANAGER}.allocate_slots",
        "num_tokens_main_model + num_lookahead_tokens",
        "num_tokens_main_model + max(num_lookahead_tokens - 2, 0)",
    ),
    "slots-not-counted": (
        "LAY-5.preemption",
        f"{MANAGER}.allocate_slots",
        "num_tokens=num_tokens_need_slot",
        "num_tokens=num_tokens_main_model",
    ),
    "drafters-hit-a-block-short": (
        "LAY-5.hit.window-drafter",
        f"{DFLASH}.find_longest_cache_hit",
        "max(num_request_tokens - num_retained_tokens, 0) // block_size",
        "cdiv(max(num_request_tokens - num_retained_tokens, 0), block_size)",
    ),
    "resumed-before-its-output-is-back": (
        "LAY-6.preemption.three-with-a-window",
        f"{SCHEDULER}.schedule",
        "if request.num_stale_output_tokens and (not request.drop_stale_output):",
        "if False:",
    ),
    "preempted-keeps-placeholders": (
        "LAY-6.preemption.two",
        f"{SCHEDULER}._preempt_request",
        "request.num_output_placeholders = 0",
        "pass",
    ),
    "ended-while-preempted-stays-queued": (
        "LAY-6.preemption.two",
        f"{SCHEDULER}.update_from_output",
        "if stopped_preempted_reqs:",
        "if False:",
    ),
    "idle-step-never-ends": (
        "LAY-6.preemption.two",
        f"{SCHEDULER}.update_from_output",
        "self._idle_step = None",
        "pass",
    ),
    "output-of-a-forced-reset-kept": (
        "LAY-6.in-flight.two",
        f"{SCHEDULER}.update_from_output",
        "if output_is_stale and request.drop_stale_output:",
        "if False:",
    ),
    "slots-past-the-context": (
        "LAY-7.drafter",
        f"{MANAGER}.allocate_slots",
        "min(num_tokens_main_model + num_lookahead_tokens, self.max_model_len)",
        "num_tokens_main_model + num_lookahead_tokens",
    ),
    "hit-blocks-not-counted": (
        "LAY-7.hit.window",
        f"{ANY}.get_num_blocks_to_allocate",
        "num_new_blocks + num_evictable_blocks",
        "num_new_blocks",
    ),
    "copy-not-counted": (
        "LAY-7.hit.inside-a-block",
        f"{ANY}.get_num_blocks_to_allocate",
        "num_new_blocks += 1",
        "pass",
    ),
    "state-copy-not-counted": (
        "LAY-7.hit.inside-a-block",
        f"{MAMBA}.get_num_blocks_to_allocate",
        " + int(has_partial_hit)",
        "",
    ),
    "checkpoint-not-counted": (
        "LAY-7.checkpoints",
        f"{MAMBA}.get_num_blocks_to_allocate",
        " + int(checkpoint_position > 0)",
        "",
    ),
    "hit-state-not-counted": (
        "LAY-7.hit.state",
        f"{MAMBA}.get_num_blocks_to_allocate",
        " + num_evictable_computed_blocks",
        "",
    ),
    "a-state-counted-for-each-block": (
        "LAY-7.state",
        f"{MAMBA}.get_num_blocks_to_allocate",
        "min(num_table_new_blocks, table_cap)",
        "num_table_new_blocks",
    ),
    "whole-prompt-must-fit-the-window": (
        "LAY-7.window",
        f"{MANAGER}.allocate_slots",
        "apply_admission_cap=True",
        "apply_admission_cap=False",
    ),
    "last-block-never-given": (
        "LAY-7.state",
        f"{MANAGER}.allocate_slots",
        "if deficit > 0 and",
        "if deficit >= 0 and",
    ),
    "drafters-window-a-block-short": (
        "LAY-8.search.window-drafter",
        f"{DFLASH}._num_unbacked_leading_blocks",
        "max(num_tokens_main_model - self.tail_tokens, 0) // self.block_size",
        "cdiv(max(num_tokens_main_model - self.tail_tokens, 0), self.block_size)",
    ),
    "blocks-cached-before-their-load": (
        "TRA-1.load.full",
        f"{MANAGER}.allocate_slots",
        "if delay_cache_blocks:",
        "if False:",
    ),
    "unfinished-store-offered": (
        "TRA-1.unfinished-store.full",
        f"{HOST}.lookup",
        "LookupResult.HIT_PENDING",
        "LookupResult.HIT",
    ),
    "loading-chunk-evictable": (
        "TRA-1.full-host.lru",
        f"{HOST}._prepare_load",
        "self._policy.mark_non_evictable(key)",
        "pass",
    ),
    "host-chunk-given-twice": (
        "TRA-1.full-host.lru",
        f"{HOST}._allocate_chunks",
        "self._free_list.pop()",
        "self._free_list[-1]",
    ),
    "whole-prompt-loaded": (
        "TRA-1.load.full",
        f"{SCHEDULER}._update_waiting_for_remote_kv",
        "request.num_computed_tokens = request.num_tokens - 1",
        "pass",
    ),
    "whole-window-loaded": (
        "TRA-1.load.state",
        f"{OFFLOADER}._lookup_complete_chunks",
        "max_hit_size_tokens -= 1",
        "pass",
    ),
    "load-from-a-chunks-start": (
        "TRA-1.load.window-chunks",
        f"{OFFLOADER}._update_state_after_alloc",
        "block_indices.append(load_start_gpu_block_idx)",
        "block_indices.append(0)",
    ),
    "half-computed-chunk-stored": (
        "TRA-1.load.full",
        f"{OFFLOADING}.state:RequestOffloadState.storable_chunks",
        "num_offloadable_tokens // group_config.tokens_per_chunk",
        "cdiv(num_offloadable_tokens, group_config.tokens_per_chunk)",
    ),
    "last-token-stored-uncomputed": (
        "TRA-1.load.full",
        f"{CANDIDATES}:select_store_candidates",
        "_committed_num_tokens(req)",
        "req.num_tokens",
    ),
    "sync-load-not-awaited": (
        "TRA-1.sync.full",
        f"{COPIER}.start_kv_transfers",
        "if sync_job_ids:",
        "if False:",
    ),
    "sync-load-after-the-model": (
        "TRA-1.sync.full",
        f"{SCHEDULER}.schedule",
        "has_sync_kv_loads = True",
        "pass",
    ),
    "loaded-state-not-counted": (
        "TRA-1.full-cache.state",
        f"{MAMBA}.get_num_blocks_to_allocate",
        " + num_external_blocks",
        "",
    ),
    "loads-take-all-blocks": (
        "TRA-1.full-cache.full",
        f"{SCHEDULER}.schedule",
        "reserved_blocks=reserved_blocks",
        "reserved_blocks=0",
    ),
    "loaded-chunks-stay-busy": (
        "TRA-1.load.window",
        f"{OFFLOADER}._update_connector_output",
        "if self._chunks_being_loaded:",
        "if False:",
    ),
    "reused-block-not-awaited": (
        "TRA-2.reuse.full",
        f"{OFFLOADER}._build_connector_meta",
        "if self._block_id_to_pending_jobs and",
        "if False and",
    ),
    "preemption-not-awaited": (
        "TRA-2.preemption.full",
        f"{OFFLOADER}._build_connector_meta",
        "self._current_batch_jobs_to_flush.update(jobs_to_flush)",
        "pass",
    ),
    "no-fence-at-the-end": (
        "TRA-2.reuse.full",
        f"{OFFLOADER}.request_finished",
        "in req_status.transfer_jobs:",
        "in ():",
    ),
    "no-fence-for-the-last-store": (
        "TRA-2.window",
        f"{OFFLOADER}._track_store_job",
        "if req_status.req.is_finished():",
        "if False:",
    ),
    "no-fence-for-a-window": (
        "TRA-2.preemption.window",
        f"{CANDIDATES}:add_store_job",
        "group_config.sliding_window_size_in_chunks is not None",
        "False",
    ),
    "worker-does-not-wait": (
        "TRA-2.reuse.full",
        f"{COPIER}.handle_preemptions",
        "self.worker.make_compute_wait(jobs_to_flush)",
        "pass",
    ),
    "unstarted-store-not-awaited": (
        "TRA-2.reuse.full",
        f"{COPIER}.handle_preemptions",
        "if job.job_id in jobs_to_flush:",
        "if False:",
    ),
    "load-overwrites-a-store": (
        "TRA-2.load.full",
        f"{OFFLOADER}._update_state_after_alloc",
        "bid for bid in dst_block_ids if bid != 0",
        "bid for bid in ()",
    ),
    "reused-block-stored-late": (
        "TRA-2.late-store",
        f"{OFFLOADER}._update_req_states",
        "for req_id in drains:",
        "for req_id in ():",
    ),
    "checkpoint-overwrites-a-store": (
        "TRA-2.checkpoint",
        f"{OFFLOADER}._update_req_states",
        "self._current_batch_write_candidate_block_ids.add(block_id)",
        "pass",
    ),
    "copy-overwrites-a-store": (
        "TRA-2.copy",
        f"{OFFLOADER}._update_req_states",
        "self._current_batch_write_candidate_block_ids.add(copy.dst_block_id)",
        "pass",
    ),
    "deferred-blocks-leak": (
        "TRA-2.reuse.full",
        f"{SCHEDULER}._drain_deferred_frees",
        "fence > self.processed_step_seq",
        "fence >= self.processed_step_seq",
    ),
    "failed-store-offered": ("TRA-3.store.full", f"{HOST}._complete_store", "if success and", "if"),
    "failure-not-told-to-the-host": (
        "TRA-3.store.full",
        f"{OFFLOADER}._update_connector_output",
        "job_status.failed = True",
        "pass",
    ),
    "failed-load-read": (
        "TRA-3.load.error.full",
        f"{COPIER}.get_finished",
        "self._failed_recving.add(req_id)",
        "pass",
    ),
    "failed-load-never-ends": (
        "TRA-3.load.error.full",
        f"{COPIER}.get_finished",
        "self._failed_recving.add(req_id)\n                finished_recving.add(req_id)",
        "self._failed_recving.add(req_id)",
    ),
    "failed-tokens-stay-computed": (
        "TRA-3.load.recompute.full",
        f"{SCHEDULER}._handle_failed_recving",
        "request.num_computed_tokens = 0",
        "pass",
    ),
    "failed-blocks-kept": (
        "TRA-3.load.recompute.window",
        f"{SCHEDULER}._update_waiting_for_remote_kv",
        "self.kv_cache_manager.free(request)",
        "pass",
    ),
    "failed-request-not-ended": (
        "TRA-3.load.error.full",
        f"{SCHEDULER}.update_from_output",
        "error_req_ids.update(failed_kv_load_req_ids)",
        "pass",
    ),
    "loading-blocks-freed": (
        "TRA-4.load.full",
        f"{SCHEDULER}.finish_requests",
        "delay_free_blocks=delay_free_blocks",
        "delay_free_blocks=False",
    ),
    "aborted-load-leaks": (
        "TRA-4.load.full",
        f"{SCHEDULER}._update_from_kv_xfer_finished",
        "discard(req_id)\n            self._free_blocks(self.requests[req_id])",
        "discard(req_id)",
    ),
    "aborted-after-its-load-leaks": (
        "TRA-4.any-step",
        f"{SCHEDULER}.finish_requests",
        " and request.request_id not in self.finished_recving_kv_req_ids",
        "",
    ),
    "aborted-load-keeps-its-turn": (
        "TRA-4.any-step.one-at-a-time",
        f"{SCHEDULER}._update_from_kv_xfer_finished",
        "self._aborted_kv_loads.discard(req_id)",
        "pass",
    ),
    "aborted-load-keeps-its-reserve": (
        "TRA-4.any-step",
        f"{SCHEDULER}._free_request",
        "self._unreserve_parked(request)",
        "pass",
    ),
    "aborted-load-stays-queued": (
        "TRA-4.load.full",
        f"{SCHEDULER}.finish_requests",
        "self.kv_holding_waiting.remove_requests(waiting_requests_to_remove)",
        "pass",
    ),
    "aborted-prompt-stored-whole": (
        "TRA-4.store.full",
        f"{CANDIDATES}:select_store_candidates",
        "num_tokens_after_batch = req.num_computed_tokens\n",
        "num_tokens_after_batch = req.num_tokens\n",
    ),
    "host-not-reset": (
        "TRA-5.idle.full",
        f"{OFFLOADER}._reset_cache",
        "self.manager.reset_cache()",
        "pass",
    ),
    "host-keeps-its-keys": (
        "TRA-5.idle.full",
        f"{HOST}.reset_cache",
        "self._policy.clear()",
        "pass",
    ),
    "host-keeps-its-free-list": (
        "TRA-5.failed-store",
        f"{HOST}.reset_cache",
        "self._free_list.clear()",
        "pass",
    ),
    "old-jobs-not-awaited": (
        "TRA-5.idle.full",
        f"{OFFLOADER}._reset_cache",
        "self._current_batch_jobs_to_flush.update(self._job_statuses.keys())",
        "pass",
    ),
    "old-jobs-counted": (
        "TRA-5.idle.full",
        f"{OFFLOADER}._reset_cache",
        "self._stale_job_threshold = self._job_counter",
        "pass",
    ),
    "request-keeps-old-jobs": (
        "TRA-5.running.full",
        f"{OFFLOADER}._reset_cache",
        "status.transfer_jobs.clear()",
        "pass",
    ),
    "freed-window-stored-again": (
        "TRA-5.freed-window",
        f"{OFFLOADER}._reset_cache",
        "if self._sliding_window_groups:",
        "if False:",
    ),
    "old-loads-stay-busy": (
        "TRA-5.loading.full",
        f"{OFFLOADER}._reset_cache",
        "self._chunks_being_loaded.clear()",
        "pass",
    ),
}


def before(function, statement, added):
    """An edit that puts simple statements before one."""
    return function, statement, f"{added}; {statement}"


FINISHING = "self.finish_requests(scheduler_output)"
MOVING = (
    "self.model_state.preprocess_state(input_batch, block_tables, self.kv_cache_config, "
    "self.req_states.num_computed_tokens.gpu)"
)
FORWARD = "model_output = self.model(**model_inputs)"
LOADING = (
    "self.kv_connector.pre_forward(scheduler_output, input_batch, attn_metadata=attn_metadata)"
)
EAGER_LOADING = f"{LOADING}\n            if ubatch_state"
AWAITING = "self.kv_connector.handle_preemptions(scheduler_output)"
SENDING = "return scheduler_output"
COPIES = "scheduler_output.kv_cache_block_copies"

# Of 0.35.0, by the check that it fails: forks that mend that fault.
MENDED = {
    "TRA-2.reuse.state": {
        "stores-awaited-first": [
            (NO_CONNECTOR, "", "def await_stores(self, step): pass"),
            (
                CONNECTOR,
                "",
                "def await_stores(self, step):\n"
                "    self.kv_connector.handle_preemptions(step.kv_connector_metadata)",
            ),
            (
                f"{CONNECTOR}.pre_forward",
                "self.kv_connector.handle_preemptions(kv_connector_metadata)",
                "pass",
            ),
            before(EXECUTE, FINISHING, "self.kv_connector.await_stores(scheduler_output)"),
        ],
        "stores-also-awaited-before-zeroing": [
            before(
                UPDATE,
                "reqs = scheduler_output.scheduled_cached_reqs",
                "import vllm.distributed.kv_transfer as kv; kv.has_kv_transfer_group() and "
                "kv.get_kv_transfer_group().handle_preemptions("
                "scheduler_output.kv_connector_metadata)",
            )
        ],
    },
    "TRA-1.sync.state": {
        "loads-started-first": [
            (EXECUTE, EAGER_LOADING, "if ubatch_state"),
            before(EXECUTE, MOVING, "self.kv_connector.pre_forward(scheduler_output, input_batch)"),
        ],
        "states-moved-last": [(EXECUTE, MOVING, "pass"), before(EXECUTE, FORWARD, MOVING)],
        "no-sync-loads-for-states": [
            (
                f"{OFFLOADER}._reserve_sync_load",
                "if not self.config.sync_load_budget_bytes",
                "if self._mamba_align_size or not self.config.sync_load_budget_bytes",
            )
        ],
    },
    "LAY-3.same-step": {
        "copies-one-by-one": [
            (UPDATE, f"if {COPIES}:", f"for one in {COPIES} or ():"),
            (UPDATE, f"{COPIES})", "[one])"),
        ],
        "copies-in-two-rounds": [
            (
                UPDATE,
                f"if {COPIES}:",
                f"targets = [dst for _, dst in {COPIES} or ()]\n"
                "    for is_chained in (False, True) if targets else ():\n"
                f"        some = [it for it in {COPIES} if (it[0] in targets) == is_chained]",
            ),
            (UPDATE, f"{COPIES})", "some)"),
        ],
    },
    "LAY-3.chunks.drafts": {
        "the-table-nulls-a-moved-block": [
            before(
                f"{TABLES}.append_block_ids",
                "end = start + len(block_ids)",
                "row = self.block_tables[i].gpu[req_index, :start].tolist(); "
                "[self.block_tables[i].stage_write(req_index, column, [0]) "
                "for column, block in enumerate(row) if block in block_ids]",
            )
        ],
        "the-scheduler-names-null-columns": [
            (STEP, "", "null_columns = ()"),
            before(
                f"{SCHEDULER}.schedule",
                SENDING,
                "scheduler_output.null_columns = [(name, group, column) "
                "for name in cached_reqs_data.req_ids "
                "for group, row in enumerate(self.kv_cache_manager.get_block_ids(name)) "
                "for column, block in enumerate(row) if not block]",
            ),
            (
                UPDATE,
                f"if {COPIES}:",
                "for name, group, column in scheduler_output.null_columns:\n"
                "        seat = self.req_states.req_id_to_index[name]\n"
                "        self.block_tables.block_tables[group].stage_write(seat, column, [0])\n"
                f"    if {COPIES}:",
            ),
        ],
    },
}

# Of 0.36.0, by the check that must catch them: forks that undo a fix.
UNMENDED = {
    "TRA-2.reuse.state": [
        (EXECUTE, AWAITING, "pass"),
        before(
            f"{CONNECTOR}.pre_forward",
            "self.kv_connector.bind_connector_metadata(kv_connector_metadata)",
            "self.handle_preemptions(scheduler_output)",
        ),
    ],
    "TRA-1.sync.state": [
        (
            f"{OFFLOADING}.state:SchedulerOffloadConfig.from_spec",
            "if sync_load_budget_bytes and has_partial_recurrent_group:",
            "if False:",
        )
    ],
    "LAY-2.hit.hybrid": [(EXECUTE, MOVING, "pass")],
}


def renamed(method, new, *callers):
    old = method.rpartition(".")[2]
    calls = [(function, text, text.replace(old, new)) for function, text in callers]
    return [*calls, (method, f"def {old}(", f"def {new}(")]


BLOCKS_APART = [
    (STEP, "", "grown = ()"),
    before(
        f"{SCHEDULER}.schedule",
        SENDING,
        "scheduler_output.grown = [it for it in zip(cached_reqs_data.req_ids, "
        "cached_reqs_data.new_block_ids) if it[1]]; "
        "cached_reqs_data.new_block_ids = [None] * len(cached_reqs_data.req_ids)",
    ),
]
GROWING = (
    "[self.block_tables.append_block_ids(self.req_states.req_id_to_index[name], blocks, False) "
    "for name, blocks in scheduler_output.grown]"
)
APPLYING = "self.block_tables.apply_staged_writes()"
PRECOPY = (
    "ctx.run_fused_precopy(num_reqs, self._mamba_state_idx_gpu, self._mamba_src_col_gpu, "
    "self._mamba_src_off_gpu, input_batch.idx_mapping)"
)
NEXT_COLUMN = "(computed_after + MAMBA_BLOCK_SIZE - 1) // MAMBA_BLOCK_SIZE"
RESETTING = "tl.store(num_accepted_tokens_ptr + req_indices, 1, mask=mask & should_reset)"

# Sound forks of 0.36.0, each with the status that the check `DRIFT_CHECK` must have.
DRIFT_CHECK = "LAY-3.preemption.checkpoints"
DRIFTED = {
    "a-counter-in-the-runner": (
        "passed",
        [
            before(f"{RUNNER}.__init__", "self.vllm_config = vllm_config", "self.steps = 0"),
            before(EXECUTE, FINISHING, "self.steps += 1"),
        ],
    ),
    "a-hook-in-every-model-state": (
        "passed",
        [
            (ANY_STATES, "", "def on_step(self, step): pass"),
            before(EXECUTE, FINISHING, "self.model_state.on_step(scheduler_output)"),
        ],
    ),
    "a-hook-in-the-sampler-at-a-preemption": (
        "unsupported",
        [
            ("vllm.v1.worker.gpu.sample.sampler:Sampler", "", "def on_preemption(self): pass"),
            before(
                EXECUTE,
                FINISHING,
                "scheduler_output.preempted_req_ids and self.sampler.on_preemption()",
            ),
        ],
    ),
    "the-models-config-read-at-a-preemption": (
        "unsupported",
        [before(EXECUTE, FINISHING, "scheduler_output.preempted_req_ids and self.model.training")],
    ),
    "a-kept-method-renamed": (
        "passed",
        renamed(UPDATE, "refresh_requests", (EXECUTE, "self.update_requests(")),
    ),
    "a-replaced-method-renamed": (
        "unsupported",
        renamed(f"{RUNNER}.prepare_inputs", "make_inputs", (EXECUTE, "self.prepare_inputs(")),
    ),
    "the-move-of-states-renamed": (
        "unsupported",
        renamed(f"{ANY_STATES}.preprocess_state", "load_state", (EXECUTE, ".preprocess_state("))
        + renamed(f"{STATES}.preprocess_state", "load_state"),
    ),
    "states-moved-in-a-hook-of-their-own": (
        "unsupported",
        [
            (f"{STATES}.preprocess_state", PRECOPY, "pass"),
            (ANY_STATES, "", "def move_states(self, input_batch): pass"),
            (
                STATES,
                "",
                "def move_states(self, input_batch):\n"
                f"    ctx, num_reqs = self._mamba_ctx, input_batch.num_reqs\n    {PRECOPY}",
            ),
            before(EXECUTE, FORWARD, "self.model_state.move_states(input_batch)"),
        ],
    ),
    "a-field-that-the-runner-reads": (
        "passed",
        [*BLOCKS_APART, before(EXECUTE, APPLYING, GROWING)],
    ),
    "a-field-that-a-new-method-reads": (
        "passed",
        [
            *BLOCKS_APART,
            (RUNNER, "", f"def grow(self, scheduler_output): {GROWING}"),
            before(EXECUTE, APPLYING, "self.grow(scheduler_output)"),
        ],
    ),
    "a-field-that-a-replaced-method-reads": (
        "unsupported",
        [
            *BLOCKS_APART,
            (RUNNER, "", f"def grow(self, scheduler_output): {GROWING}; {APPLYING}"),
            (f"{RUNNER}.prepare_inputs", "return ", "self.grow(scheduler_output); return "),
        ],
    ),
    "tables-written-by-a-replaced-method": (
        "unsupported",
        [
            (EXECUTE, APPLYING, "pass"),
            (RUNNER, "", f"def commit(self): {APPLYING}"),
            (f"{RUNNER}.prepare_inputs", "return ", "self.commit(); return "),
        ],
    ),
    "a-kernel-with-cdiv": (
        "passed",
        [(KERNEL, NEXT_COLUMN, "tl.cdiv(computed_after, MAMBA_BLOCK_SIZE)")],
    ),
    "a-kernel-with-a-cast": (
        "unsupported",
        [(KERNEL, NEXT_COLUMN, f"({NEXT_COLUMN}).to(tl.int32)")],
    ),
    "a-kernel-with-a-negated-mask": (
        "passed",
        [
            (
                KERNEL,
                RESETTING,
                "tl.store(num_accepted_tokens_ptr + req_indices, "
                "tl.where(~should_reset, num_accepted, 1), mask=mask)",
            )
        ],
    ),
}
