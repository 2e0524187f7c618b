"""The worker for the guards of the cache: vLLM's own runner, with the oracle as its model."""
