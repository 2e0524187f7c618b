"""Targets that only describe an engine, so that its checks can be collected."""

import json
from pathlib import Path

from pytest_vllm_guards.contract import Capability, Description, Reply, Target

# Those of vLLM 0.35.0 and of every dialect, by kind.
FIELDS = json.loads(Path(__file__).with_name("fields.json").read_text())
CAPABILITIES = """tokens text chat embeddings truncation offsets routing logits drafts
    async_scheduling batch streaming vocab_cost"""


class Bare(Target):
    def start(self, config):
        return Description(name="bare", version="1", capabilities={Capability.TEXT})

    def generate(self, request):
        return Reply(token_ids=[1], text="a")


class Everything(Bare):
    def start(self, config):
        return Description(
            name="everything",
            version="1",
            capabilities=set(map(Capability, CAPABILITIES.split())),
            vocab_size=384,
            context_length=256,
            unassigned=range(299, 384),
            added=[296, 297, 298],
            characters={token: chr(ord("!") + token) for token in range(94)},
            grammar_backends=["xgrammar", "guidance", "outlines"],
            generators=["RandomDataset", "vllm-rs", "vllm-rs.o200k_base"],
            fields={name: kind for kind, names in FIELDS.items() for name in names.split()},
            routes=["chat", "generate"],
        )
