"""A real engine's server on a port of one's choice. Run it with the engine's interpreter.

python served.py {sglang,vllm} PORT [TASK]

SGLang runs a model class of its own with random weights, in the place of the kit's stand-in.
"""

import os
import sys

from pytest_vllm_guards.contract import Config


def sglang(config):
    from pytest_vllm_guards.targets.sglang import SglangTarget

    (target := SglangTarget()).prepare()
    from sglang.srt.models import llama, mixtral
    from sglang.srt.models.registry import ModelRegistry

    from pytest_vllm_guards.targets.sglang import server
    from pytest_vllm_guards.targets.weightless.model import ARCHITECTURE

    own = mixtral.MixtralForCausalLM if config.routing else llama.LlamaForCausalLM
    ModelRegistry.models[ARCHITECTURE] = own
    return target, server


def vllm(config):
    from pytest_vllm_guards.targets.vllm import VllmTarget

    (target := VllmTarget(frontend="python")).prepare()
    from pytest_vllm_guards.targets.vllm.frontends import served

    return target, served


if __name__ == "__main__":
    engine, port, *task = sys.argv[1:]
    config = Config(task=task[0]) if task else Config(routing=True)
    target, module = {"sglang": sglang, "vllm": vllm}[engine](config)
    module.free_port = lambda: int(port)
    target.start(config)
    os.wait()
