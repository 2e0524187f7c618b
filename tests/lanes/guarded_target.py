"""vLLM with all of the example's guards but one, which may be another at each start.

The package is on the path without its entry points, so vLLM is imported once for all of them.
"""

from pathlib import Path

from pytest_vllm_guards.targets.vllm import VllmTarget

MASK = "guarded_vllm.guards.unassigned_ids:MaskUnassignedIds"


class AllButOne(VllmTarget):
    def __init__(self, *, named_in, frontend):
        super().__init__(frontend=frontend)
        self._named_in = Path(named_in)

    def start(self, config):
        import guarded_vllm

        left_out = self._named_in.read_text()
        guarded_vllm.GUARDS = [each for each in guarded_vllm.GUARDS if each != left_out]
        guarded_vllm.install()
        if "unassigned_ids" in guarded_vllm.GUARDS:
            self._options.engine_args["logits_processors"] = [MASK]
        return super().start(config)
