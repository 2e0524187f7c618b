"""How fast the searches play schedules on vLLM, and whether memory grows with them. Linux only.

python benchmarks/search.py PYTHON [--searches LAY-8 CAC-5] [--examples 10]

Each search runs twice: with so many `--vllm-guards-examples`, and with ten times as many. The rate
is the further schedules over the further CPU time of all processes, so no start counts.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from pytest_vllm_guards.contract.requirements import REQUIREMENTS


class Cost(NamedTuple):
    schedules: int
    steps: int
    seconds: float
    kit_bytes: int
    engine_bytes: int
    """The peak of its largest process."""


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def searched(python: str, requirement: str, examples: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        flags = {
            "target": "vllm",
            "python": python,
            "profile": "exact",
            "only": REQUIREMENTS[requirement].guard,
            "examples": examples,
            "report": report,
        }
        words = [f"--vllm-guards-{name}={value}" for name, value in flags.items()]
        command = [sys.executable, "-m", "pytest", *words, "-k", f"{requirement}.search"]
        began, kit, engine = cpu_seconds(), 0, 0
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                kit = max(kit, process.memory_info().rss)
                engine = max([engine, *(it.memory_info().rss for it in process.children(True))])
            time.sleep(0.5)
        if process.returncode not in (0, 1):
            sys.exit(f"{' '.join(command)} ended with {process.returncode}")
        reached = json.loads(report.read_bytes())["reached"]
    return Cost(reached["schedule"], reached["step"], cpu_seconds() - began, kit, engine)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("python", type=os.path.abspath)
    parser.add_argument("--searches", default=["LAY-8", "TRA-8", "CAC-5"], nargs="+")
    parser.add_argument("--examples", type=int, default=10)
    given = parser.parse_args()
    print("| Search | Schedules a CPU second | Steps each | The kit, MB | The engine, MB |")
    print("|---|--:|--:|--:|--:|")
    for each in given.searches:
        few, many = (searched(given.python, each, given.examples * n) for n in (1, 10))
        rate = (many.schedules - few.schedules) / (many.seconds - few.seconds)
        kit = f"{few.kit_bytes / 1e6:.0f}, then {many.kit_bytes / 1e6:.0f}"
        engine = f"{few.engine_bytes / 1e6:.0f}, then {many.engine_bytes / 1e6:.0f}"
        steps = many.steps / many.schedules
        print(f"| `{each}` | {rate:.0f} | {steps:.0f} | {kit} | {engine} |", flush=True)


if __name__ == "__main__":
    main()
