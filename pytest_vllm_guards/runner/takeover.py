"""Turns a pytest run into a conformance run, before any `conftest.py` is loaded."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import pytest

from ..errors import GuardsError
from ..report.weakening import weakness
from .command_line import CommandLine
from .gating import Gatekeeper
from .lookup import needs_hook
from .session import GuardsSession
from .settings import Settings, overrides, read_settings
from .sharing import keep

# These could turn a run green, so they do not count in addopts. The limits do, where no weaker.
_ONLY_AS_TYPED = ("only", "replay", "settle", "write_baseline")
_LIMITS = ("examples", "timeout", "memory")


def take_over(
    config: pytest.Config, parser: pytest.Parser, args: list[str], asking: tuple[str, ...]
) -> None:
    words = list(map(str, config.invocation_params.args))
    options = parser.parse_known_args(words)
    typed = CommandLine(options)
    asked = typed.node_ids or any(getattr(options, f"vllm_guards_{each}") for each in asking)
    if options.help or options.version or (typed.paths and not asked):
        return  # `pytest tests/` still runs a project's own tests when its ini names a target.

    try:
        if options.vllm_guards_repeat:
            _drop_project_settings(config, args, words, options)
            settings = read_settings(config, repeats=True)
        else:
            settings = read_settings(config, ignored=_inherited(config, options))
        if settings.write_baseline and typed.narrows:
            raise GuardsError("a baseline is written from a whole run: drop -k, --lf and node IDs")
        gatekeeper = Gatekeeper(settings)
    except GuardsError as error:
        raise pytest.UsageError(f"vllm-guards: {error}") from None
    if typed.runs_checks:
        settings = _with_withheld_kept(settings, config)
    config.known_args_namespace.noconftest = True
    _load_root_conftest(config, settings)
    # A project's addopts may hold flags of the conftest files that are now off.
    unknown = set(parser.parse_known_and_unknown_args(args)[1]) - set(words)
    args[:] = [each for each in args if each not in unknown]
    session = GuardsSession(config, settings, typed, gatekeeper)
    config.pluginmanager.register(session, "vllm-guards-session")


def _drop_project_settings(
    config: pytest.Config, args: list[str], words: list[str], typed: argparse.Namespace
) -> None:
    """Leave only what was typed, so that no report, cache or log of the project's is touched.

    The plugins that addopts names have been loaded by now, and stay: one may know the target.
    """
    args[:] = words
    early = config.known_args_namespace
    vars(early).update(vars(typed), confcutdir=early.confcutdir)
    if hasattr(typed, "log_file") and typed.log_file is None:
        args.insert(0, f"--log-file={os.devnull}")  # It has an ini key too.
    for name in ("lfplugin", "nfplugin"):  # They write what --lf and --nf read.
        config.pluginmanager.set_blocked(name)


def _inherited(config: pytest.Config, typed: argparse.Namespace) -> list[str]:
    """The kit's own flags that could turn a run green, where only addopts gives them."""

    def given(options: argparse.Namespace, name: str) -> bool:
        return getattr(options, f"vllm_guards_{name}") is not None or overrides(options, name)

    settings = read_settings(config)
    weaker = [it for it in _LIMITS if weakness(it, str(getattr(settings, it)), settings.profile)]
    return [
        name
        for name in (*_ONLY_AS_TYPED, *weaker)
        if given(config.known_args_namespace, name) and not given(typed, name)
    ]


def _with_withheld_kept(settings: Settings, config: pytest.Config) -> Settings:
    """So that the commands which the run prints work in this folder, with nothing typed again."""
    if repr(settings.shared) == repr(settings.inputs):
        return settings
    cache = ".pytest_cache"
    if config.pluginmanager.has_plugin("cacheprovider"):
        cache = os.path.expandvars(os.path.expanduser(config.getini("cache_dir")))
    try:
        return dataclasses.replace(
            settings, withheld=keep(settings.inputs, config.rootpath / cache)
        )
    except OSError:  # A folder that is read-only stops no run. A repeat will ask for the values.
        return settings


def _load_root_conftest(config: pytest.Config, settings: Settings) -> None:
    """The project's, or else the current folder's. One without our hooks may import CUDA."""
    hooks = [] if settings.profile == "core" else ["fields", "cases"]
    if needs_hook(settings.target):
        hooks.append("target")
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
