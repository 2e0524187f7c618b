"""Real SGLang behind a URL: `python sglang_server.py PORT`, with the kit on PYTHONPATH."""

import os
import sys

from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.targets.sglang import SglangTarget

if __name__ == "__main__":
    target = SglangTarget()
    target.prepare()
    from pytest_vllm_guards.targets.sglang import server

    server.free_port = lambda: int(sys.argv[1])
    os.setpgid = lambda *_: None  # So that whoever started this can end all of it.
    target.start(Config(routing=True))
    os.wait()
