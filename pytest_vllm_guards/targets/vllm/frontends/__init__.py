"""The ways in for a request: `LLM`, or `vllm serve`."""
