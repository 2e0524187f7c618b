"""Turns a pytest run into a conformance run, before any `conftest.py` is loaded."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import sys
from pathlib import Path
from typing import Any

import pytest

from ..errors import GuardsError
from .catalogue import NODE_PREFIX
from .command_line import CommandLine
from .gating import Gatekeeper
from .lookup import needs_hook
from .session import GuardsSession
from .settings import Settings, read_settings


def take_over(
    config: pytest.Config, parser: pytest.Parser, args: list[str], asking: tuple[str, ...]
) -> None:
    words = list(map(str, config.invocation_params.args))
    options = parser.parse_known_args(words)
    node_ids = [each for each in options.file_or_dir if each.startswith(NODE_PREFIX)]
    typed = CommandLine(
        options, node_ids, [each for each in options.file_or_dir if each not in node_ids]
    )
    asked = node_ids or any(getattr(options, f"vllm_guards_{each}") for each in asking)
    if options.help or options.version or (typed.paths and not asked):
        return  # `pytest tests/` still runs a project's own tests when its ini names a target.

    try:
        settings = _as_typed(read_settings(config), config, options)
        if settings.write_baseline and typed.narrows:
            raise GuardsError("a baseline is written from a whole run: drop -k, --lf and node IDs")
        gatekeeper = Gatekeeper(settings)
    except GuardsError as error:
        raise pytest.UsageError(f"vllm-guards: {error}") from None
    config.known_args_namespace.noconftest = True
    hooks = ["target"] if needs_hook(settings.target) else []
    _load_root_conftest(config, hooks + ["fields", "cases"] * (settings.profile != "core"))
    # A project's addopts may hold flags of the conftest files that are now off.
    unknown = set(parser.parse_known_and_unknown_args(args)[1]) - set(words)
    args[:] = [each for each in args if each not in unknown]
    session = GuardsSession(config, settings, typed, gatekeeper)
    config.pluginmanager.register(session, "vllm-guards-session")


def _as_typed(settings: Settings, config: pytest.Config, typed: argparse.Namespace) -> Settings:
    """Less the kit's own flags that could turn a run green, where they were only inherited."""

    def given(options: argparse.Namespace, name: str) -> bool:
        key = f"vllm_guards_{name}"
        overrides = (each.partition("=")[0] for each in options.override_ini or ())
        return getattr(options, key) is not None or key in overrides

    inherited = {
        name: getattr(Settings, name)
        for name in ("only", "replay", "settle", "write_baseline")
        if given(config.known_args_namespace, name) and not given(typed, name)
    }
    return dataclasses.replace(settings, **inherited, ignored=tuple(inherited))


def _load_root_conftest(config: pytest.Config, hooks: list[str]) -> None:
    """The project's, or else the current folder's. One without these hooks may import CUDA."""
    for folder in (config.rootpath, config.invocation_params.dir):
        file = folder / "conftest.py"
        source = file.read_bytes() if hooks and file.is_file() else b""
        if any(f"pytest_vllm_guards_{each}".encode() in source for each in hooks):
            config.pluginmanager.register(_imported(file), str(file))
            return


def _imported(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location("conftest", file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules["conftest"] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise pytest.UsageError(f"vllm-guards: cannot import {file}: {error!r}") from None
    return module
