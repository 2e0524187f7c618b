"""vLLM behind a front end that drops what it is asked for, or caps it too low."""

import dataclasses
import json

from pytest_vllm_guards.contract import Rejected
from pytest_vllm_guards.targets.vllm import VllmTarget

IGNORED = ("min_p", "bad_words", "logprobs", "prompt_logprobs", "echo")
IGNORED += tuple(f"{each}_penalty" for each in ("presence", "frequency", "repetition"))


class Deaf(VllmTarget):
    def generate(self, request):
        if json.loads(request.params.get("json_schema", "{}")).get("minItems", 0) > 50:
            raise Rejected("minItems is too large")
        params = {name: value for name, value in request.params.items() if name not in IGNORED}
        return super().generate(dataclasses.replace(request, params=params))
