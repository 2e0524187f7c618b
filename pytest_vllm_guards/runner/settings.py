"""The flags and ini keys of a run, checked."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import json
import math
import os
import shlex
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytest

from ..contract.requirements import PROFILES
from ..errors import GuardsError, explaining
from ..report import weakening
from ..support.files import check_writable
from ..support.redaction import REDACTED, Censor, is_distinctive
from ..targets.http.address import check_url, is_url
from .sharing import Inputs, kept

_MOST_BRACKETS = 200  # In one option, and so also the limit on its nesting.


@dataclasses.dataclass(frozen=True)
class Settings:
    target: str
    python: str = sys.executable
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    profile: str = "core"
    only: tuple[str, ...] = ()
    timeout: float = weakening.TIMEOUT_SECONDS
    start_timeout: float = 600.0
    settle: float = weakening.SETTLE_SECONDS
    seed: int = 0
    examples: int = weakening.EXAMPLES
    report: Path | None = None
    repro: Path | None = None
    baseline: Path | None = None
    write_baseline: Path | None = None
    launch: str = ""
    allow_remote: bool = False
    memory: int = weakening.MEMORY_MEGABYTES
    replay: dict[str, Any] | None = None
    ignored: tuple[str, ...] = ()
    """The flags that were only inherited from addopts, and so do not count."""
    repeats: bool = False
    """The run repeats a failure, and takes nothing from the project's settings."""
    withheld: Path | None = None
    """The private file that holds what `shared` leaves out."""

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.target, self.launch, self.options)

    @functools.cached_property
    def shared(self) -> Inputs:
        """All that is written or printed names the target, options and launch command so."""
        return self.inputs.shared()

    @property
    def secrets(self) -> Censor:
        return self.inputs.censor()

    @property
    def target_arguments(self) -> dict[str, Any]:
        if not is_url(self.target):
            return self.options
        server = {"url": self.target, "launch": self.launch, "timeout": self.timeout}
        return {**self.options, "_server": server}

    @property
    def guards(self) -> tuple[str, ...]:
        return tuple(each for each in PROFILES[self.profile] if each in (self.only or (each,)))

    @property
    def stored_options(self) -> dict[str, str]:
        """As they are typed, which keeps a huge integer whole, and without secrets."""
        return {key: _written(value) for key, value in self.shared.options.items()}

    def repeat(self, *node_ids: str, replay: str = "") -> str:
        """What repeats a failure, whatever the project's own settings are."""
        return self.command(*node_ids, replay=replay).replace(" ", " --vllm-guards-repeat ", 1)

    def command(self, *node_ids: str, replay: str = "") -> str:
        """What repeats the run, or these checks of it."""
        flags = [("target", self.shared.target)]
        if self.python != Settings.python:
            flags.append(("python", _from_here(self.python)))
        for name in ("profile", "timeout", "start_timeout", "settle", "seed", "examples", "memory"):
            if (value := getattr(self, name)) != getattr(Settings, name):
                flags.append((name, str(value).removesuffix(".0")))
        flags += [("option", "=".join(each)) for each in self.stored_options.items()]
        if replay or self.replay is not None:
            flags.append(("replay", replay or json.dumps(self.replay)))
        if self.launch:
            flags.append(("launch", self.shared.launch))
        if self.withheld:
            flags.append(("withheld", _from_here(str(self.withheld))))
        if self.only and not node_ids:
            flags.append(("only", ",".join(self.only)))
        words = [f"{flag_of(name)}={shlex.quote(value)}" for name, value in flags]
        if self.allow_remote:
            words.append("--vllm-guards-allow-remote")
        return " ".join(["pytest", *words, *map(shlex.quote, node_ids)])


def read_settings(
    config: pytest.Config, *, repeats: bool = False, ignored: Collection[str] = ()
) -> Settings:
    """A run that `repeats` a failure reads no ini key. The `ignored` flags count as not given."""
    source = _Source(config, reads_ini=not repeats, ignored=ignored)
    inputs = _restored(config, source)
    target = inputs.target
    if not target:
        raise GuardsError("name the engine to check, as in --vllm-guards-target=reference")
    allow_remote = bool(source.flag("allow_remote") or source.ini("allow_remote"))
    if is_url(target):
        check_url(target, allow_remote=allow_remote)
    elif source.flag("launch") is not None:
        raise GuardsError("--vllm-guards-launch is for a target that is a URL")
    if (profile := source.text("profile")) is None:
        profile = Settings.profile
    if profile not in PROFILES:
        raise GuardsError(f"unknown profile {profile!r}; the profiles: {', '.join(PROFILES)}")
    report, baseline, written = map(source.path, ("report", "baseline", "write_baseline"))
    for path in filter(None, (report, written)):
        check_writable(path)
    if report and report.resolve() in (each.resolve() for each in (baseline, written) if each):
        raise GuardsError("the report would overwrite the baseline: give them different files")
    return Settings(
        target=target,
        python=sys.executable if is_url(target) else _interpreter(source),
        options=inputs.options,
        profile=profile,
        only=_only(source, profile),
        timeout=source.number("timeout", float, 0.001, 1e6),
        start_timeout=source.number("start_timeout", float, 0.001, 1e6),
        settle=source.number("settle", float, 0, 3600),
        seed=source.number("seed", int, 0, 2**32 - 1),
        examples=source.number("examples", int, 1, 10**6),
        report=report,
        repro=source.path("repro"),
        baseline=baseline,
        write_baseline=written,
        launch=inputs.launch,
        allow_remote=allow_remote,
        memory=source.number("memory", int, 1, 2**24),
        replay=_replay(source),
        repeats=repeats,
        ignored=tuple(ignored),
    )


def _restored(config: pytest.Config, source: _Source) -> Inputs:
    """A command that the kit printed gets back what was withheld from it."""
    given = _inputs(source)
    if REDACTED not in repr(given):
        return given
    file = source.flag("withheld")
    sources = [kept(config.invocation_params.dir / file)] if file else []
    in_the_ini = _Source(config, reads_ini=True, ignored=("launch", "option"))
    return given.restored([*sources, _inputs(in_the_ini)])


def _inputs(source: _Source) -> Inputs:
    target = source.text("target") or ""
    launch = source.text("launch") if is_url(target) else None
    options = [*(source.ini("option") or ()), *(source.flag("option") or ())]
    return Inputs(target, launch or "", dict(map(_option, options)))


class _Source:
    """A flag, or else its ini key."""

    def __init__(self, config: pytest.Config, *, reads_ini: bool, ignored: Collection[str]) -> None:
        self._config, self._reads_ini, self._ignored = config, reads_ini, ignored

    def flag(self, name: str) -> Any:
        if name in self._ignored:
            return None
        return getattr(self._config.known_args_namespace, f"vllm_guards_{name}")

    def ini(self, name: str) -> Any:
        overridden = overrides(self._config.known_args_namespace, name)
        if not self._reads_ini or (overridden and name in self._ignored):
            return None
        key = f"vllm_guards_{name}"
        with explaining(f"write {key} in quotes", TypeError), explaining(key, ValueError):
            return self._config.getini(key)

    def text(self, name: str) -> str | None:
        value = self.ini(name) if self.flag(name) is None else self.flag(name)
        if isinstance(value, list):
            return ",".join(map(str, value))
        return None if value is None else str(value).strip()

    def path(self, name: str) -> Path | None:
        """A flag's path starts at the current folder, and an ini key's at its file."""
        if (value := self.text(name)) is None:
            return None
        if not value:
            raise GuardsError(f"{flag_of(name)} is empty")
        start = self._config.invocation_params.dir
        if self.flag(name) is None and self._config.inipath is not None:
            start = self._config.inipath.parent
        return start / os.path.expanduser(value)

    def number(self, name: str, kind: Any, least: float, most: float) -> Any:
        if (value := self.text(name)) is None:
            return getattr(Settings, name)
        try:
            number = kind(value)
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            what = "a whole number" if kind is int else "a number of seconds"
            raise GuardsError(
                f"{flag_of(name)} takes {what} from {least} to {most:.0f}, not {value!r}"
            )
        return number


def flag_of(name: str) -> str:
    return f"--vllm-guards-{name.replace('_', '-')}"


def overrides(options: argparse.Namespace, name: str) -> bool:
    """Whether these options set its ini key, with -o."""
    keys = (each.partition("=")[0] for each in options.override_ini or ())
    return f"vllm_guards_{name}" in keys


def _from_here(path: str) -> str:
    """Relative if it lies in the current folder, so that the command works on another machine."""
    relative = os.path.relpath(path) if os.path.isabs(path) else path
    return relative if os.sep in relative and not relative.startswith(os.pardir) else path


def _interpreter(source: _Source) -> str:
    """Links are not followed: a virtual environment's interpreter is one."""
    if (path := source.path("python")) is None:
        return sys.executable
    given = source.text("python") or ""
    found = shutil.which(given if os.sep not in given else path)
    if found is None:
        hint = f"; did you mean {path / 'bin' / 'python'}?" if path.is_dir() else ""
        raise GuardsError(f"--vllm-guards-python: there is no interpreter at {given}{hint}")
    return os.path.abspath(found)


def _only(source: _Source, profile: str) -> tuple[str, ...]:
    if (given := source.text("only")) is None:
        return ()
    names = tuple(given.replace(",", " ").split())
    for name in names or ("",):
        if name not in PROFILES[profile]:
            raise GuardsError(
                f"--vllm-guards-only: the profile {profile} has no guard {name!r}; "
                f"its guards: {', '.join(PROFILES[profile])}"
            )
    return names


def _replay(source: _Source) -> dict[str, Any] | None:
    if (given := source.text("replay")) is None:
        return None
    if not isinstance(params := _parsed(given), dict):
        raise GuardsError("--vllm-guards-replay takes a JSON object, as a failed search prints it")
    return params


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = (each.strip() for each in text.partition("="))
    if not equals or not key.isidentifier():
        shown = "" if is_distinctive(key) else f", not {key!r}"  # It may be the secret itself.
        raise GuardsError(f"--vllm-guards-option takes KEY=VALUE{shown}")
    if value.count("[") + value.count("{") > _MOST_BRACKETS:
        raise GuardsError(f"the option {key} has more than {_MOST_BRACKETS} lists and objects")
    return key, _parsed(value)


def _parsed(value: str) -> Any:
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value


def _written(value: Any) -> str:
    return value if isinstance(value, str) and _parsed(value) == value else json.dumps(value)
