"""What the stand-in model knows of the batch that SGLang's runner hands a model.

A field is listed only if it is acted on, or cannot change the logits of a plain decoder. Any other
makes checks `unsupported` once it carries a value: see docs/sglang.md.
"""

from __future__ import annotations

from ...weightless.messages import named

KNOWN = (
    # The model acts on these.
    named(
        "ForwardBatch",
        "forward_mode batch_size input_ids input_embeds positions req_pool_indices out_cache_loc "
        "extend_seq_lens_cpu",
    )
    | named("forward", "input_embeds")
    # The same again, in the forms that attention kernels want.
    | named(
        "ForwardBatch",
        "seq_lens seq_lens_cpu seq_lens_sum orig_seq_lens req_pool_indices_cpu extend_num_tokens "
        "extend_seq_lens extend_prefix_lens extend_prefix_lens_cpu extend_start_loc "
        "out_cache_loc_is_physical num_token_non_padded global_num_token_non_padded "
        "global_num_token_non_padded_cpu attention_kv_len_lower_bound max_seq_len_host "
        "iteration_ids origin_out_cache_loc",
    )
    # For SGLang's own logits processor and sampler, which get the whole batch.
    | named(
        "ForwardBatch",
        "return_logprob top_logprobs_nums token_ids_logprobs extend_logprob_start_lens_cpu "
        "extend_input_logprob_token_ids_gpu sampling_info capture_hidden_mode is_prefill_only "
        "contains_last_prefill_chunk extend_is_final_cpu temperature top_p rids "
        "input_candidate_selectors",
    )
    # The kit's drafts are one chain, so the mask of their tree is the causal one.
    | named("ForwardBatch", "spec_algorithm spec_info")
    # How the runner schedules its kernels.
    | named(
        "ForwardBatch",
        "is_extend_in_batch global_forward_mode can_run_decode_cuda_graph forward_metadata_ready "
        "forward_metadata_planned_bs forward_metadata_planned_num_tokens",
    )
)
