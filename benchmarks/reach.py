"""How much of vLLM a run reaches: its statements inside functions, by area. Needs `coverage`.

python benchmarks/reach.py run PYTHON FOLDER --vllm-guards-profile=exact [more flags of pytest]
python benchmarks/reach.py count FOLDER [FOLDER ...] [--areas parser ...] [--unreached 40]

`run` runs the guards on the vLLM that the interpreter PYTHON has, and adds the lines that they
reach to FOLDER. `count` adds up all the runs in its folders. With `--unreached` it also lists the
functions with the most statements that no run reached.

What runs as vLLM is imported does not count. Nor does a process's last twentieth of a second, or
an engine that the kit cannot fork, so the figures are lower bounds.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import coverage

RECORDER = Path(__file__).absolute().with_name("reach_recorder.py")
# Folders and modules of the package `vllm`.
AREAS = (
    "entrypoints/openai",
    "entrypoints/anthropic",
    "entrypoints/generate",
    "entrypoints/pooling",
    "entrypoints/scale_out",
    "entrypoints/serve",
    "renderers",
    "tokenizers",
    "parser",
    "tool_parsers",
    "reasoning",
    "sampling_params",
    "v1/engine",
    "v1/core",
    "v1/core/single_type_kv_cache_manager",
    "distributed/kv_transfer/kv_connector/v1/offloading",
    "v1/structured_output",
    "v1/worker/gpu/sample",
    "v1/worker/gpu/spec_decode",
)


class Function(NamedTuple):
    file: str
    name: str
    reached: int
    missed: int


def package_of(python: str) -> Path:
    find = "import importlib.util; print(importlib.util.find_spec('vllm').origin)"
    return Path(subprocess.check_output([python, "-c", find], text=True).strip()).resolve().parent


def files_of(package: Path, area: str) -> list[Path]:
    return sorted([*package.glob(f"{area}.py"), *package.glob(f"{area}/**/*.py")])


def run(python: str, folder: Path, flags: list[str]) -> int:
    """The engine finds `coverage` and the recorder on a path that lasts for this run."""
    package = package_of(python)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "package").write_text(str(package))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "coverage").symlink_to(Path(coverage.__file__).parent)
        Path(scratch, "sitecustomize.py").symlink_to(RECORDER)
        include = [f"{package}/{area}{end}" for area in AREAS for end in (".py", "/*")]
        variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, [scratch, os.environ.get("PYTHONPATH")])),
            "REACH_FOLDER": str(folder),
            "REACH_INCLUDE": os.pathsep.join(include),
        }
        engine = ["--vllm-guards-target=vllm", f"--vllm-guards-python={python}"]
        command = [sys.executable, "-m", "pytest", *engine, *flags]
        return subprocess.run(command, env=os.environ | variables).returncode


def functions(folders: list[Path], areas: list[str]) -> dict[str, list[Function]]:
    packages = {(folder / "package").read_text() for folder in folders}
    if len(packages) > 1:
        sys.exit(f"these runs are of different engines: {', '.join(sorted(packages))}")
    package = Path(packages.pop())
    measured = coverage.Coverage(data_file=None, config_file=False)
    measured.get_data().add_lines({})
    for folder in folders:
        for record in folder.glob("*.lines"):
            measured.get_data().add_lines(json.loads(record.read_bytes()))
    return {area: functions_of(measured, package, area) for area in areas}


def functions_of(measured: coverage.Coverage, package: Path, area: str) -> list[Function]:
    if not (files := files_of(package, area)):
        return []
    with tempfile.NamedTemporaryFile() as report:
        measured.json_report(list(map(str, files)), outfile=report.name)
        by_file = json.load(report)["files"]
    return [
        Function(
            str(Path(file).resolve().relative_to(package)),
            name,
            len(function["executed_lines"]),
            len(function["missing_lines"]),
        )
        for file, found in by_file.items()
        for name, function in found["functions"].items()
        if name  # The one with no name is all that lies outside functions.
    ]


def count(folders: list[Path], areas: list[str], unreached: int) -> None:
    by_area = functions(folders, areas)
    print("| Area | Statements | Reached | Share |\n|---|--:|--:|--:|")
    for area, found in by_area.items():
        reached = sum(each.reached for each in found)
        if total := reached + sum(each.missed for each in found):
            print(f"| `{area}` | {total:,} | {reached:,} | {reached / total:.0%} |")
    if unreached:
        print("\nMissed  Reached  Function")
        missed = {each for found in by_area.values() for each in found if each.missed}
        for each in sorted(missed, key=lambda it: (-it.missed, it))[:unreached]:
            print(f"{each.missed:6}  {each.reached:7}  {each.file}: {each.name}")


def main() -> None:
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser("run")
    running.add_argument("python", type=os.path.abspath)
    running.add_argument("folder", type=Path)
    running.add_argument("flags", nargs=argparse.REMAINDER)
    counting = commands.add_parser("count")
    counting.add_argument("folders", type=Path, nargs="+")
    counting.add_argument("--areas", default=list(AREAS), nargs="+", help="these, or parts of them")
    counting.add_argument("--unreached", type=int, default=0, metavar="N")
    given = parser.parse_args()
    if given.command == "run":
        sys.exit(run(given.python, given.folder.absolute(), given.flags))
    count(given.folders, given.areas, given.unreached)


if __name__ == "__main__":
    main()
