"""What checks share that tell the model what to say."""

from __future__ import annotations

from pytest_vllm_guards.contract import Config

PACED = Config(task="chat", draft_length=127, async_scheduling=False)
"""For `Request.pace`. A step yields several tokens as it does in real serving, by drafts that are
accepted. So it yields 128 at most, and the first token of an output comes alone."""
