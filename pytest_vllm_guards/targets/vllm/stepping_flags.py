"""A stepped engine's settings as flags of `vllm serve`, for `Description.stepping_flags`."""

# compat/in_process.py passes the same settings to the library.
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
}
