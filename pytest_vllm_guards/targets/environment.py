"""`vllm-guards env`: a virtual environment in which a vLLM release or fork runs with no GPU."""

from __future__ import annotations

import fnmatch
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..errors import GuardsError
from .vllm.target import TRITON

DEFAULT_TORCH = "2.13.0"

# What the engine declares, but needs only for GPU kernels or for audio and video input.
_LEFT_OUT = (
    "torch torchvision torchaudio torchcodec triton numba xformers cupy* cuda-* nvidia-* nvtx "
    "pynv* flashinfer* flash-attn* tilelang *-kernels tokenspeed-* fastsafetensors instanttensor"
).split()
_MARKER = "vllm-guards-env.json"


def cpu_requirements(declared: Iterable[str]) -> list[str]:
    """An engine's requirements, less its extras and whatever needs a GPU."""
    kept = []
    for requirement in map(Requirement, declared):
        name = canonicalize_name(requirement.name)
        if any(fnmatch.fnmatch(name, pattern) for pattern in _LEFT_OUT):
            continue
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            requirement.marker = None
            kept.append(str(requirement))
    return kept


def make_environment(folder: Path, requirement: str, torch: str = DEFAULT_TORCH) -> Path:
    """Create or update the environment in `folder`, and return its interpreter."""
    try:
        Version(torch)
    except InvalidVersion:
        raise GuardsError(
            f"--torch takes a version such as {DEFAULT_TORCH}, not {torch!r}"
        ) from None
    folder = folder.absolute()
    python, marker = folder / "bin" / "python", folder / _MARKER
    if folder.exists() and not marker.exists() and (folder.is_file() or any(folder.iterdir())):
        raise GuardsError(
            f"{folder} exists and was not made by `vllm-guards env`; name a new folder"
        )

    recipe = json.dumps({"engine": requirement, "torch": torch, "triton": TRITON})
    if _is_pinned(requirement) and python.exists() and marker.read_text() == recipe:
        print(f"{folder} already holds {requirement}")
        return python

    folder.mkdir(parents=True, exist_ok=True)
    marker.write_text("{}")
    _run("create the environment", [sys.executable, "-m", "venv", str(folder)])
    install = [str(python), "-m", "pip", "install", "--quiet", "--no-compile"]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "installed.json")
        alone = ["--no-deps", "--force-reinstall", "--report", str(log), "--", requirement]
        _run(f"install {requirement}", [*install, *alone])
        name = json.loads(log.read_text(encoding="utf-8"))["install"][0]["metadata"]["name"]
    packages = next(folder.glob("lib/python*/site-packages"))
    engine = next(iter(importlib.metadata.distributions(name=name, path=[str(packages)])))
    needed = [f"torch=={torch}", *cpu_requirements(engine.requires or [])]
    _run(f"install what {name} needs on a CPU", [*install, "--no-warn-conflicts", *needed])
    _run("install Triton", [*install, "--no-deps", TRITON])
    # Without bytecode every import of vLLM takes minutes. Some packages ship files that do not
    # compile, so the exit status means nothing here.
    print("compile bytecode", flush=True)
    compile_all = [str(python), "-W", "ignore", "-m", "compileall", "-qq", "-j0"]
    subprocess.run([*compile_all, packages], check=False)
    own = {packages / file.parts[0] for file in engine.files or () if file.name == "__init__.py"}
    if own:  # For OFF-6, which imports the engine under -O.
        subprocess.run([*compile_all, "-o1", *own], check=False)
    marker.write_text(recipe)
    return python


def _is_pinned(requirement: str) -> bool:
    """Whether `requirement` always names the same code. A path, a branch or a range does not."""
    try:
        specifiers = Requirement(requirement).specifier
    except ValueError:
        return False
    return any(each.operator == "==" and "*" not in each.version for each in specifiers)


def _run(step: str, command: list[str]) -> None:
    print(step, flush=True)
    # A fork's source tree then builds as pure Python, with no kernels and no CUDA toolkit.
    done = subprocess.run(
        command,
        env={"VLLM_TARGET_DEVICE": "empty", **os.environ, "PYTHONPATH": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        tail = "\n".join(done.stdout.splitlines()[-15:])
        raise GuardsError(f"could not {step}:\n{tail}")
