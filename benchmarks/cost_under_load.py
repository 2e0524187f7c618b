"""Whether VOC-1 gives one verdict, run after run, while every core is busy.

python benchmarks/cost_under_load.py RUNS ENGINE_PYTHON ...
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator

from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    burners = [subprocess.Popen(command) for _ in range(os.cpu_count() or 1)]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()


def statuses(python: str, runs: int) -> Iterator[str]:
    """The engine is imported once, and each run has two new servers."""
    settings = Settings("vllm", python=python, options={"frontend": "rust"})
    location = Location("pytest_vllm_guards.targets.vllm", "VllmTarget")
    conductor = Conductor(settings, location, lambda line: None)
    with contextlib.closing(conductor.pool):
        engine = conductor.describe()
        (check,) = (each for each in catalogue(["vocab_cost"], engine) if each.id == "VOC-1")
        for run in range(runs):
            conductor.pool.end_all()
            with busy_cores():
                result = conductor.result(dataclasses.replace(check, id=f"VOC-1.{run}"), [], engine)
            print(f"  {result.status} {result.got or result.reason}", flush=True)
            yield result.status


if __name__ == "__main__":
    for interpreter in map(os.path.abspath, sys.argv[2:]):
        print(interpreter, dict(Counter(statuses(interpreter, int(sys.argv[1])))))
