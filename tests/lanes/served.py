"""A real engine's server on a port of one's choice. Run it with the engine's interpreter.

python served.py {sglang,vllm} PORT

SGLang runs a model class of its own with random weights, and none of the kit's probes.
"""

import os
import sys

from pytest_vllm_guards.contract import Config


def sglang():
    from pytest_vllm_guards.targets.sglang import SglangTarget

    (target := SglangTarget()).prepare()
    from sglang.srt.models.mixtral import MixtralForCausalLM
    from sglang.srt.models.registry import ModelRegistry

    from pytest_vllm_guards.targets.sglang import probes, server
    from pytest_vllm_guards.targets.weightless.model import ARCHITECTURE

    ModelRegistry.models[ARCHITECTURE] = MixtralForCausalLM
    probes.install = lambda: None
    return target._open, server


def vllm():
    from pytest_vllm_guards.targets.vllm import VllmTarget

    (target := VllmTarget(frontend="python")).prepare()
    from pytest_vllm_guards.targets.vllm.frontends import served

    return target.start, served


if __name__ == "__main__":
    engine, port = sys.argv[1:]
    start, module = {"sglang": sglang, "vllm": vllm}[engine]()
    module.free_port = lambda: int(port)
    start(Config(routing=True))
    os.wait()
