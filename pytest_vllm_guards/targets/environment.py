"""`vllm-guards env`: a virtual environment in which vLLM, SGLang or a fork runs with no GPU."""

from __future__ import annotations

import fnmatch
import importlib.metadata
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..errors import GuardsError, explaining
from .vllm.starting import TRITON

DEFAULT_TORCH = "2.13.0"

# What the engine declares, but needs only for GPU kernels, media, other hubs or profiling.
_LEFT_OUT = (
    "torch torchvision torchaudio torchcodec triton numba xformers cupy* cuda-* nvidia-* nvtx "
    "pynv* flashinfer* flash-attn* tilelang *-kernels tokenspeed-* fastsafetensors instanttensor "
    "torch-memory-saver nvshmem* sgl-* sglang-kernel kernels timm tml-renderers decord2 "
    "modelscope py-spy"
).split()
_MARKER = "vllm-guards-env.json"
_NO_TORCH = (
    "A version that ends in +cpu is only in PyTorch's own index of CPU builds: "
    "give its address, or a mirror's, with --torch-index."
)
_NO_BUILD = (
    "If pip was building from source: that can need a Rust or C++ toolchain even with no GPU. "
    "To build nothing, name the release that the source is based on, and run the guards with "
    "the source on PYTHONPATH."
)


def cpu_requirements(declared: Iterable[str]) -> list[str]:
    """An engine's requirements, less its extras and whatever needs a GPU."""
    return [
        str(each)
        for each in _in_force(declared)
        if not any(fnmatch.fnmatch(canonicalize_name(each.name), left) for left in _LEFT_OUT)
    ]


def target_in(folder: Path) -> str:
    """The target that judges an environment's engine. A fork of SGLang keeps its package."""
    return "sglang" if any(folder.glob("lib/python*/site-packages/sglang/srt")) else "vllm"


def _in_force(declared: Iterable[str]) -> Iterator[Requirement]:
    """Those that hold on this machine, with no extra."""
    for requirement in map(Requirement, declared):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            requirement.marker = None
            yield requirement


def device_variables(requirement: str) -> dict[str, str]:
    """What tells a source build to leave its kernels out. A renamed fork renames the variable."""
    names = {"VLLM_TARGET_DEVICE"}
    # A fork's name is in the requirement, or at the end of its path or address.
    address = re.sub(r"\[.*\]$", "", requirement)
    for part in (address, address.rstrip("/").rpartition("/")[2]):
        if word := re.match(r"[A-Za-z][A-Za-z0-9]*", part):
            names.add(f"{word[0].upper()}_TARGET_DEVICE")
    if os.path.isfile(script := os.path.join(address, "setup.py")):
        text = Path(script).read_text(encoding="utf-8", errors="replace")
        names.update(re.findall(r"\b[A-Z][A-Z0-9_]*_TARGET_DEVICE\b", text))
    return dict.fromkeys(sorted(names), "empty")


def make_environment(
    folder: Path, requirement: str, torch: str = DEFAULT_TORCH, torch_index: str = ""
) -> Path:
    """Create or update the environment in `folder`, and return its interpreter."""
    with explaining(f"--torch takes a version such as {DEFAULT_TORCH}", InvalidVersion):
        is_cpu_build = Version(torch).local == "cpu"
    if torch_index and not re.match(r"(https?|file)://\S+$", torch_index):
        raise GuardsError("--torch-index takes an address that begins with https://, or file://")
    folder = folder.absolute()
    python, marker = folder / "bin" / "python", folder / _MARKER
    if folder.exists() and not marker.exists() and (folder.is_file() or any(folder.iterdir())):
        raise GuardsError(
            f"{folder} exists and was not made by `vllm-guards env`; name a new folder"
        )

    recipe = json.dumps({"engine": requirement, "torch": torch, "triton": TRITON})
    if _is_pinned(requirement) and python.exists() and marker.read_text() == recipe:
        print(f"{folder} already holds {requirement}")
        _print_notes(folder, Requirement(requirement).name)
        return python

    folder.mkdir(parents=True, exist_ok=True)
    marker.write_text("{}")
    _run("create the environment", [sys.executable, "-m", "venv", str(folder)])
    install = [str(python), "-m", "pip", "install", "--quiet", "--no-compile"]
    # Torch comes first: once it is there, no other package can bring another build of it.
    index = {"PIP_INDEX_URL": torch_index} if torch_index else {}
    wanted = f"torch=={torch}"
    hint = _NO_TORCH if is_cpu_build and not torch_index else ""
    _run(f"install {wanted}", [*install, "--no-deps", wanted], index, hint)
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "installed.json")
        alone = ["--no-deps", "--force-reinstall", "--report", str(log), "--", requirement]
        # A source build installs a torch of its own to build with.
        extra = ["--extra-index-url", torch_index] if torch_index else []
        devices = {k: os.environ.get(k, v) for k, v in device_variables(requirement).items()}
        hint = "" if requirement.endswith(".whl") else _NO_BUILD
        _run(f"install {requirement}", [*install, *extra, *alone], devices, hint)
        name = json.loads(log.read_text(encoding="utf-8"))["install"][0]["metadata"]["name"]
    packages = next(folder.glob("lib/python*/site-packages"))
    engine = next(_installed(folder, name))
    needed = [wanted, *cpu_requirements(engine.requires or [])]
    _run(f"install what {name} needs on a CPU", [*install, "--no-warn-conflicts", *needed])
    _run("install Triton", [*install, "--no-deps", TRITON])
    # Without bytecode every import takes minutes. Some packages ship files that do not compile,
    # so the exit status means nothing here.
    print("compile bytecode", flush=True)
    compile_all = [str(python), "-W", "ignore", "-m", "compileall", "-qq", "-j0"]
    subprocess.run([*compile_all, packages], check=False)
    own = {packages / file.parts[0] for file in engine.files or () if file.name == "__init__.py"}
    if own:  # For OFF-6, which imports the engine under -O.
        subprocess.run([*compile_all, "-o1", *own], check=False)
    marker.write_text(recipe)
    _print_notes(folder, name)
    return python


def _installed(folder: Path, name: str) -> Iterator[importlib.metadata.Distribution]:
    places = list(map(str, folder.glob("lib/python*/site-packages")))
    return iter(importlib.metadata.distributions(name=name, path=places))


def _print_notes(folder: Path, name: str) -> None:
    """Where the torch that is installed is not what the engine, or the user, would expect."""
    engine, torch = (next(_installed(folder, each), None) for each in (name, "torch"))
    if engine is None or torch is None:
        return
    for pin in _in_force(engine.requires or []):
        if canonicalize_name(pin.name) == "torch" and not _meets(torch.version, pin):
            print(
                f"note: {name} {engine.version} asks for {pin}, and torch {torch.version} is "
                "installed. If the engine does not start, name its own version with --torch"
            )
    if any(each.name.startswith(("nvidia", "cuda")) for each in _in_force(torch.requires or [])):
        print(
            f"note: torch {torch.version} is a CUDA build, of several gigabytes. A new folder "
            f"with --torch {Version(torch.version).public}+cpu and --torch-index saves them"
        )


def _meets(version: str, pin: Requirement) -> bool:
    """A build for another device, as in 2.13.0+cu130, is the same release."""
    release = SpecifierSet(re.sub(r"\+[\w.]+", "", str(pin.specifier)))
    return release.contains(Version(version).public, prereleases=True)


def _is_pinned(requirement: str) -> bool:
    """Whether `requirement` always names the same code. A path, a branch or a range does not."""
    try:
        specifiers = Requirement(requirement).specifier
    except ValueError:
        return False
    return any(each.operator == "==" and "*" not in each.version for each in specifiers)


def _run(
    step: str, command: list[str], variables: Mapping[str, str] | None = None, hint: str = ""
) -> None:
    print(step, flush=True)
    done = subprocess.run(
        command,
        env={**os.environ, **(variables or {}), "PYTHONPATH": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        tail = "\n".join(done.stdout.splitlines()[-15:])
        raise GuardsError(f"could not {step}:\n{tail}\n{hint}".rstrip())
