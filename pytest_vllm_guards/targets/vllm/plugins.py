"""The engine's entry points: those of installed plugins, and the kit's own, in every process."""

from __future__ import annotations

import importlib.metadata
import os
import sys
from pathlib import Path

from ..weightless import model
from .compat import release
from .probes import logits, witness

_NAME = "vllm_guards"


def install(folder: Path, *, stand_in_platform: bool, own_worker: bool) -> None:
    package = release.package()
    entries = [f"[{package}.general_plugins]", f"{_NAME} = {__name__}:register"]
    if own_worker:
        entries.append(f"{_NAME}_own = {logits.__name__}:install")
    if stand_in_platform:
        entries += [f"[{package}.platform_plugins]", f"{_NAME} = {__name__}:platform"]
        if rivals := platform_plugins():  # The engine allows only one.
            # Naming an endpoint plugin would turn it on.
            kept = _allowed() or {
                each.name for each in _loadable() if each.group != f"{package}.endpoint_plugins"
            }
            os.environ[release.variable("PLUGINS")] = ",".join(sorted(kept - set(rivals)))
    metadata = folder / "vllm_guards_stand_ins-0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: vllm-guards-stand-ins\nVersion: 0\n"
    )
    (metadata / "entry_points.txt").write_text("\n".join(entries))
    sys.path.append(str(folder))
    os.environ["PYTHONPATH"] += os.pathsep + str(folder)
    if release.variable("PLUGINS") in os.environ:
        os.environ[release.variable("PLUGINS")] += f",{_NAME},{_NAME}_own"


def platform_plugins() -> list[str]:
    """The names of the platforms that others have installed."""
    group = f"{release.package()}.platform_plugins"
    return sorted({each.name for each in _loadable() if each.group == group})


def versions() -> list[str]:
    """Each package, other than the engine, of which the engine may load a plugin."""
    outside = [each for each in _loadable() if each.module.partition(".")[0] != release.package()]
    return sorted({f"{each.dist.name} {each.dist.version}" for each in outside if each.dist})


def packages() -> list[str]:
    return sorted({each.module.partition(".")[0] for each in _loadable()} - {release.package()})


def platform() -> str:
    return f"{__package__}.workers.platform.StandInPlatform"


def register() -> None:
    from .workers.stand_in import StandInModel

    witness.install()
    # As a class, not a name: the engine would inspect a name in a subprocess, at an import's cost.
    release.module().ModelRegistry.register_model(model.ARCHITECTURE, StandInModel)


def _allowed() -> set[str] | None:
    names = os.environ.get(release.variable("PLUGINS"))
    return None if names is None else set(names.split(","))


def _loadable() -> list[importlib.metadata.EntryPoint]:
    allowed = _allowed()
    return [
        entry
        for distribution in importlib.metadata.distributions()
        for entry in distribution.entry_points
        if entry.group.startswith(f"{release.package()}.")
        and not entry.module.startswith(f"{__package__}.")
        and (allowed is None or entry.name in allowed)
    ]
