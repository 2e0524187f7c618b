"""How long a run takes, against the engine's own import, and how much memory the kit uses.

python benchmarks/runs.py [PYTHON ...] [--hardened PYTHON] [--serving PYTHON] [--sglang PYTHON]
    [--reports FOLDER]

With no engine it times the reference engine. `--hardened` takes vLLM 0.36.0, and times that profile
on it, a rerun of one finding, and the profile again with examples/guarded_vllm. `--serving`
times that profile, the two groups of guards that it adds, and the simulation alone. `--sglang`
times `core` on SGLang, and a restart.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.isolation.launcher import Location, linked_kit
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings

_ROOT = Path(__file__).resolve().parents[1]
_TRAFFIC = "only=cancellation,batching,caching"
_API = "only=bodies,chat,tools,media,pooling"
_QUIET = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
# Its server cannot be imported without stand-ins for the libraries of a GPU.
_IMPORT_SGLANG = """
import pathlib, sys
sys.path.append(sys.argv[1])
from pytest_vllm_guards.targets.sglang import imports
imports.set_variables(pathlib.Path("cache"))
imports.supply_what_is_absent()
import sglang.srt.entrypoints.http_server, sglang.srt.managers.tp_worker
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the command's own process."""
    engine_megabytes: float
    """That of the largest process below it."""


def timed(*command: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        began, peak, below = time.perf_counter(), 0, 0
        process = psutil.Popen(
            command, cwd=folder, env=os.environ | _QUIET, stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
                below = max([below, *(it.memory_info().rss for it in process.children(True))])
            time.sleep(0.2)
    if process.returncode not in (0, 1):
        sys.exit(f"{' '.join(command)} ended with {process.returncode}")
    return Cost(time.perf_counter() - began, peak / 1e6, below / 1e6)


def guards(target: str, *flags: str) -> Cost:
    words = [f"--vllm-guards-{it}" if "=" in it else it for it in (f"target={target}", *flags)]
    return timed(sys.executable, "-m", "pytest", *words)


def reference() -> None:
    os.environ["PYTHONPATH"] = str(_ROOT / "benchmarks")
    seconds, megabytes, _ = min(guards("reference") for _ in range(3))
    print(f"reference, core: {seconds:.1f} s, {megabytes:.0f} MB")
    seconds, megabytes, _ = guards("reference", "profile=hardened")
    print(f"reference, hardened: {seconds:.1f} s, {megabytes:.0f} MB")
    seconds, megabytes, _ = guards("reference", "profile=serving", _API)
    print(f"reference, the guards of the API: {seconds:.1f} s, {megabytes:.0f} MB")
    for count in (1000, 10_000):
        added = [f"option=count={count}", "profile=hardened", "only=numbers"]
        seconds, megabytes, _ = guards("many_cases:ManyCases", *added)
        print(f"reference, {count} added cases: {seconds:.1f} s, {megabytes:.0f} MB")


def against_the_import(python: str) -> Callable[..., Cost]:
    code = "from vllm import LLM; import vllm.v1.engine.core"
    base = min(timed(python, "-c", code) for _ in range(2)).seconds
    print(f"{python}: import {base:.1f} s", flush=True)

    def run(name: str, *flags: str) -> Cost:
        seconds, megabytes, _ = cost = guards("vllm", f"python={python}", *flags)
        print(f"  {name}: {seconds:.1f} s, {seconds / base:.1f}x, {megabytes:.0f} MB", flush=True)
        return cost

    return run


def hardened(python: str, reports: str | None) -> None:
    def kept(name: str) -> list[str]:
        return [f"report={reports}/{name}.json"] if reports else []

    run, profile = against_the_import(python), "profile=hardened"
    run("hardened", profile, *kept("stock"))
    run("a crash again", profile, "vllm-guards/numbers::NUM-3.seed.2e63")
    run("a hang again", profile, "timeout=5", "vllm-guards/numbers::NUM-3.max_tokens.fraction")
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copytree(_ROOT / "examples" / "guarded_vllm", f"{folder}/source")
        pip = [python, "-m", "pip", "install", "-q", "--no-build-isolation", "--no-deps"]
        subprocess.run([*pip, "--target", f"{folder}/site", source], check=True)
        os.environ["PYTHONPATH"] = f"{folder}/site"
        run("hardened, with the plugin", profile, *kept("guarded"))


def serving(python: str, reports: str | None) -> None:
    run, profile = against_the_import(python), "profile=serving"
    with tempfile.TemporaryDirectory() as scratch:
        folder = reports or scratch
        run("the guards of traffic", profile, _TRAFFIC, f"report={folder}/traffic.json")
        run("the guards of the API", profile, _API, f"report={folder}/api.json")
        run("all of serving", profile, f"report={folder}/serving.json")
        points = []
        for examples in (10, 100):
            search = ["vllm-guards/batching::BAT-4.search", f"examples={examples}"]
            cost = run(f"{examples} examples", profile, *search, f"report={folder}/search.json")
            played = json.loads(Path(folder, "search.json").read_text())["reached"]["schedule"]
            print(f"    {played} schedules; the engine has {cost.engine_megabytes:.0f} MB")
            points.append((played, cost.seconds))
    # One process works at a time, so a second of the clock is at most one of a CPU.
    (few, short), (many, long) = points
    print(f"  {(many - few) / (long - short):.0f} schedules a second")


def sglang(python: str) -> None:
    """The unit is a plain import, as for vLLM. The target's own is quicker, and is shown too."""
    with tempfile.TemporaryDirectory() as scratch:
        kit = str(linked_kit(Path(scratch)))
        base = min(timed(python, "-Wignore", "-c", _IMPORT_SGLANG, kit) for _ in range(3)).seconds
    location = Location("pytest_vllm_guards.targets.sglang", "SglangTarget")
    conductor = Conductor(Settings("sglang", python=python), location, lambda line: None)
    with contextlib.closing(conductor.pool) as pool:
        own = seconds_of(lambda: conductor.launcher.launch(False, lambda: None).close())
        pool.get(Config())
        # With no spare, from the old engine's end to the new one's first reply.
        again = [
            seconds_of(lambda: pool.discard()) + seconds_of(lambda: pool.get(Config()))
            for _ in range(9)
        ]
    print(f"{python}: import {base:.1f} s, and as the target makes it {own:.1f} s")
    core = [guards("sglang", f"python={python}").seconds for _ in range(3)]
    for name, times in (("a restart", again), ("core", core)):
        middle = statistics.median(times)
        print(f"  {name}: {middle:.2f} s, {middle / base:.2f}x; at most {max(times) / base:.2f}x")


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("engines", nargs="*", type=os.path.abspath)
    parser.add_argument("--hardened", type=os.path.abspath)
    parser.add_argument("--serving", type=os.path.abspath)
    parser.add_argument("--sglang", type=os.path.abspath)
    parser.add_argument("--reports", type=os.path.abspath, help="keep the long runs' reports here")
    given = parser.parse_args()
    for python in given.engines:
        against_the_import(python)("offsets and padding", "only=offsets,padding")
    if given.hardened:
        hardened(given.hardened, given.reports)
    if given.serving:
        serving(given.serving, given.reports)
    if given.sglang:
        sglang(given.sglang)
    if not (given.engines or given.hardened or given.serving or given.sglang):
        reference()


if __name__ == "__main__":
    main()
