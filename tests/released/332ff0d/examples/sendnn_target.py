"""sendnn-inference with no Spyre card: its own platform, scheduler and worker, in eager mode.

pytest --vllm-guards-target=examples.sendnn_target:Sendnn --vllm-guards-python=ENV/bin/python
"""

from __future__ import annotations

import importlib
import os
from typing import Any

from pytest_vllm_guards.targets.vllm import VllmTarget


class Sendnn(VllmTarget):
    own_worker_forks = True  # In eager mode it never opens a device.

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"worker": "own", **options})

    def prepare(self) -> None:
        os.environ["SENDNN_INFERENCE_DYNAMO_BACKEND"] = "eager"
        # Or the first request for logprobs compiles for 20 s, which can look like a hang.
        os.environ["TORCH_COMPILE_DISABLE"] = "1"
        super().prepare()
        importlib.import_module("sendnn_inference.v1.worker.spyre_worker")  # Once, for all starts.
        # The worker looks for peers through a port that is open to the network. It has none.
        store = importlib.import_module("torch.distributed").HashStore
        handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
        handlers["env"] = lambda url, **_: iter([(store(), 0, 1)])
