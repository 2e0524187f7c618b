"""The flags and ini keys of a run, checked."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import pytest

from ..contract.requirements import PROFILES
from ..errors import GuardsError
from ..support.files import check_writable
from ..support.redaction import API_KEY_VARIABLE, redacted, secrets_in, without_secrets
from ..targets.http.address import check_url, is_url

_MOST_BRACKETS = 200  # In one option, and so also the limit on its nesting.


@dataclasses.dataclass(frozen=True)
class Settings:
    target: str
    python: str = sys.executable
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    profile: str = "core"
    only: tuple[str, ...] = ()
    timeout: float = 30.0
    start_timeout: float = 600.0
    settle: float = 3.5
    seed: int = 0
    examples: int = 20
    report: Path | None = None
    repro: Path | None = None
    baseline: Path | None = None
    write_baseline: Path | None = None
    launch: str = ""
    allow_remote: bool = False
    memory: int = 4096
    replay: dict[str, Any] | None = None
    ignored: tuple[str, ...] = ()
    """The settings that were only inherited from addopts, and so are at their defaults."""

    @property
    def secrets(self) -> set[str]:
        variables = {API_KEY_VARIABLE, str(self.options.get("api_key_env", API_KEY_VARIABLE))}
        keys = {os.environ.get(each, "").strip() for each in variables} - {""}
        return {*keys, *secrets_in([self.options, self.launch])}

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
        options = without_secrets(self.options, self.secrets)
        return {key: _written(value) for key, value in options.items()}

    def command(self, *node_ids: str, replay: str = "") -> str:
        """What repeats the run, or these checks of it."""
        flags = [("target", self.target)]
        if self.python != Settings.python:
            flags.append(("python", _from_here(self.python)))
        for name in ("profile", "timeout", "start_timeout", "settle", "seed", "examples", "memory"):
            if (value := getattr(self, name)) != getattr(Settings, name):
                flags.append((name, f"{value:g}" if isinstance(value, float) else str(value)))
        flags += [("option", "=".join(each)) for each in self.stored_options.items()]
        if replay or self.replay is not None:
            flags.append(("replay", replay or json.dumps(self.replay)))
        if self.launch:
            flags.append(("launch", redacted(self.launch, self.secrets)))
        if self.only and not node_ids:
            flags.append(("only", ",".join(self.only)))
        words = [f"{flag_of(name)}={shlex.quote(value)}" for name, value in flags]
        words += ["--vllm-guards-allow-remote"] * self.allow_remote
        return " ".join(["pytest", *words, *map(shlex.quote, node_ids)])


def read_settings(config: pytest.Config) -> Settings:
    source = _Source(config)
    target = source.text("target")
    if not target:
        raise GuardsError("name the engine to check, as in --vllm-guards-target=reference")
    launch, allow_remote = source.text("launch"), source.switch("allow_remote")
    if is_url(target):
        check_url(target, allow_remote=allow_remote)
    elif source.flag("launch") is not None:
        raise GuardsError("--vllm-guards-launch is for a target that is a URL")
    profile = source.text("profile", Settings.profile)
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
        options=dict(map(_option, source.lines("option"))),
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
        launch=launch if is_url(target) else "",
        allow_remote=allow_remote,
        memory=source.number("memory", int, 1, 2**24),
        replay=_replay(source),
    )


class _Source:
    """A flag, or else its ini key."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def flag(self, name: str) -> Any:
        return getattr(self._config.known_args_namespace, f"vllm_guards_{name}")

    def ini(self, name: str) -> Any:
        try:
            return self._config.getini(f"vllm_guards_{name}")
        except TypeError as error:
            raise GuardsError(f"{error} (write it in quotes)") from None

    def given(self, name: str) -> str | None:
        value = self.ini(name) if self.flag(name) is None else self.flag(name)
        if isinstance(value, list):
            return ",".join(map(str, value))
        return None if value is None else str(value).strip()

    def text(self, name: str, default: str = "") -> str:
        value = self.given(name)
        return default if value is None else value

    def switch(self, name: str) -> bool:
        try:
            return bool(self.flag(name) or self.ini(name))
        except ValueError as error:
            raise GuardsError(f"vllm_guards_{name}: {error}") from None

    def lines(self, name: str) -> list[str]:
        return [*self.ini(name), *(self.flag(name) or ())]

    def path(self, name: str) -> Path | None:
        """A flag's path starts at the current folder, and an ini key's at its file."""
        if (value := self.given(name)) is None:
            return None
        if not value:
            raise GuardsError(f"{flag_of(name)} is empty")
        start = self._config.invocation_params.dir
        if self.flag(name) is None and self._config.inipath is not None:
            start = self._config.inipath.parent
        return start / os.path.expanduser(value)

    def number(self, name: str, kind: Any, least: float, most: float) -> Any:
        if (value := self.given(name)) is None:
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


def _from_here(path: str) -> str:
    """Relative if it lies in the current folder, so that the command works on another machine."""
    relative = os.path.relpath(path) if os.path.isabs(path) else path
    return relative if os.sep in relative and not relative.startswith(os.pardir) else path


def _interpreter(source: _Source) -> str:
    """Links are not followed: a virtual environment's interpreter is one."""
    if (path := source.path("python")) is None:
        return sys.executable
    given = source.text("python")
    found = shutil.which(given if os.sep not in given else path)
    if found is None:
        hint = f"; did you mean {path / 'bin' / 'python'}?" if path.is_dir() else ""
        raise GuardsError(f"--vllm-guards-python: there is no interpreter at {given}{hint}")
    return os.path.abspath(found)


def _only(source: _Source, profile: str) -> tuple[str, ...]:
    if (given := source.given("only")) is None:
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
    if (given := source.given("replay")) is None:
        return None
    if not isinstance(params := _parsed(given), dict):
        raise GuardsError("--vllm-guards-replay takes a JSON object, as a failed search prints it")
    return params


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = (each.strip() for each in text.partition("="))
    if not equals or not key.isidentifier():
        raise GuardsError(f"--vllm-guards-option takes KEY=VALUE, not {key!r}")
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
