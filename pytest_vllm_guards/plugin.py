"""The entry point that every pytest run loads. Without a target it only declares its options."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from . import hookspecs
from .contract.requirements import PROFILES

pytest_plugins = ["pytest_vllm_guards.fixtures.vocab", "pytest_vllm_guards.fixtures.doubles"]

# Each flag is --vllm-guards-NAME, and its ini key is vllm_guards_NAME with underscores.
_OPTIONS = {
    "target": (
        "T",
        "run the guards on T: reference, vllm, sglang, a URL, module:attr or a registered name",
    ),
    "python": ("PATH", "the engine's interpreter (default: pytest's own)"),
    "option": ("KEY=VALUE", "an option of the target; repeatable; JSON where it parses"),
    "profile": ("NAME", f"which guards run: {', '.join(PROFILES)} (default: core)"),
    "only": ("G[,G]", "only these guards of the profile"),
    "timeout": ("S", "seconds for one request (default: 30)"),
    "start-timeout": ("S", "seconds for the engine's import, and for each start (default: 600)"),
    "settle": ("S", "seconds to watch for harm after a reply (default: 3.5)"),
    "seed": ("N", "the seed of the searches (default: 0)"),
    "examples": ("N", "examples that each search tries (default: 20)"),
    "replay": ("JSON", "send this in place of a search's examples, as a failed check prints it"),
    "memory": ("MIB", "how far the engine's memory may grow after its start (default: 4096)"),
    "launch": ("CMD", "for a URL: the shell command that starts the server"),
    "allow-remote": ("", "allow a URL that is not loopback; the checks can take a server down"),
    "report": ("FILE", "write the JSON report"),
    "repro": ("DIR", "write a script and a bug report for each finding"),
    "baseline": ("FILE", "fail only on a change from the shortfalls that this file accepts"),
    "write-baseline": ("FILE", "record this run's shortfalls, keeping the reasons in the file"),
}
# With no target these are a mistake, and not to be ignored. The others also serve the fixtures.
_ASK_FOR_A_RUN = ("target", "profile", "only", "report", "repro", "baseline", "write_baseline")


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vllm-guards", "conformance checks for LLM inference engines")
    for name, (metavar, text) in _OPTIONS.items():
        flag, key = f"--vllm-guards-{name}", f"vllm_guards_{name}".replace("-", "_")
        if name == "option":
            group.addoption(flag, action="append", metavar=metavar, help=text)
            parser.addini(key, text, type="linelist")
        elif not metavar:
            group.addoption(flag, action="store_true", help=text)
            parser.addini(key, text, type="bool", default=False)
        else:
            group.addoption(flag, metavar=metavar, help=text)
            parser.addini(key, text, default=None)
    # The kit writes these two into the commands that it prints. They have no ini key.
    group.addoption(
        "--vllm-guards-repeat",
        action="store_true",
        help="repeat a failure: use only what is typed, and exit with 1, 0 or 2 (cannot tell)",
    )
    group.addoption(
        "--vllm-guards-withheld",
        metavar="FILE",
        help="where an earlier run kept the values that its command shows as REDACTED",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    flags = vars(early_config.known_args_namespace)
    asked = any(flags[f"vllm_guards_{name}"] is not None for name in _ASK_FOR_A_RUN)
    if asked or early_config.getini("vllm_guards_target"):
        from .runner.takeover import take_over

        take_over(early_config, parser, args, _ASK_FOR_A_RUN)
    return (yield)
