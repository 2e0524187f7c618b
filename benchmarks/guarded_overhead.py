"""What examples/guarded_vllm adds to the front end's CPU time for a request.

python benchmarks/guarded_overhead.py ENGINE_PYTHON

One engine serves every request, with the guards put in and taken out by turns, so that both sides
meet the same machine. The front end is `LLM`, which does less work than a server's.
"""

from __future__ import annotations

import importlib
import inspect
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from pytest_vllm_guards.contract import Config, Request

PLUGIN = Path(__file__).absolute().parents[1] / "examples" / "guarded_vllm" / "guarded_vllm"
ROUNDS, EACH_ROUND = 100, 5
TEXT = "what does an ordinary request look like? " * 3
SAMPLING = {"temperature": 0.7, "top_p": 0.9, "seed": 1, "stop": ["\n\n"]}
REQUESTS = {
    "ordinary: 123 tokens of text, 16 of output": Request(TEXT, {"max_tokens": 16, **SAMPLING}),
    "smallest: 3 token IDs, 1 of output": Request([1, 2, 3], {"max_tokens": 1}),
}

Attributes = dict[tuple[object, str], object]


def install() -> tuple[Attributes, Attributes]:
    """What the guards replaced, and what they put there."""
    hooks: Any = importlib.import_module("guarded_vllm.hooks")
    stock: Attributes = {}
    wrap = hooks.wrap

    def note_and_wrap(owner: object, name: str, wrapper: object) -> None:
        stock.setdefault((owner, name), inspect.getattr_static(owner, name))
        wrap(owner, name, wrapper)

    with mock.patch.object(hooks, "wrap", note_and_wrap):
        importlib.import_module("guarded_vllm").install()
    return stock, {place: inspect.getattr_static(*place) for place in stock}


def measure() -> None:
    from pytest_vllm_guards.targets.vllm import VllmTarget

    os.environ["VLLM_PLUGINS"] = ""  # In case the engine has the plugin installed.
    target = VllmTarget()
    target.prepare()
    target.start(Config())
    sides = install()

    def seconds(request: Request, side: Attributes) -> float:
        for (owner, name), value in side.items():
            setattr(owner, name, value)
        target.generate(request)  # The interpreter's caches have just been emptied.
        began = target.front_end_seconds()
        for _ in range(EACH_ROUND):
            target.generate(request)
        return (target.front_end_seconds() - began) / EACH_ROUND

    for label, request in REQUESTS.items():
        rounds = [[seconds(request, side) for side in sides] for _ in range(ROUNDS)]
        stock = statistics.median(each for each, _ in rounds)
        ratio = statistics.median(guarded / plain for plain, guarded in rounds)
        print(f"{label}: {stock * 1e6:.0f} us on stock, {ratio:.3f} times that with the guards")


def main() -> None:
    if len(sys.argv) == 1:
        return measure()
    with tempfile.TemporaryDirectory() as folder:
        # What the engine's interpreter lacks.
        name = "pytest_vllm_guards"
        Path(folder, name).symlink_to(importlib.import_module(name).__path__[0])
        Path(folder, "guarded_vllm").symlink_to(PLUGIN)
        env = os.environ | {"PYTHONPATH": folder, "TMPDIR": folder}
        subprocess.run([sys.argv[1], __file__], env=env, check=True)


if __name__ == "__main__":
    main()
