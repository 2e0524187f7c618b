"""A made-up vendor's plugin, whose worker puts vLLM's own runner on the CPU and steers nothing.

Its model masks the tokenizer's holes. Its spare rows are only very unlikely, as a real model's are.
"""

HOLES, FIRST_SPARE_ROW = [260, 270, 271, 272], 303


def register():
    from vllm import ModelRegistry

    from pytest_vllm_guards.targets.vllm.workers.stand_in import StandInModel

    class Model(StandInModel):
        def compute_logits(self, hidden_states):
            logits = super().compute_logits(hidden_states)
            logits[:, HOLES] = float("-inf")
            logits[:, FIRST_SPARE_ROW:] -= 1000
            return logits

    ModelRegistry.register_model("AcmeForCausalLM", Model)


def platform():
    return "acme.device.Platform"
