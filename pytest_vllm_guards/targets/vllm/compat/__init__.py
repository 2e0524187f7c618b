"""All that differs between vLLM's releases and forks. It asks what is there, never a number."""
