"""Two ways to run the kit: as a user does, and, much faster, without pytest around it."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import warm

from pytest_vllm_guards.contract.requirements import REQUIREMENTS
from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.lookup import URL_TARGET
from pytest_vllm_guards.runner.settings import Settings

HELPERS = Path(__file__).parent
TESTS = HELPERS.parent
ROOT = TESTS.parent
# A target may be defined in the file that tests it.
PATH = (str(HELPERS), *sorted({str(each.parent) for each in TESTS.glob("*/test_*.py")}))


@dataclasses.dataclass
class Run:
    code: int
    output: str
    report: dict | None

    @property
    def verdicts(self):
        return {name: guard["verdict"] for name, guard in self.report["guards"].items()}

    def checks(self, prefix="", status=None):
        return {
            check["id"]: check
            for check in self.report["checks"]
            if check["id"].startswith(prefix) and status in (None, check["status"])
        }

    def statuses(self, prefix=""):
        return {check["status"] for check in self.checks(prefix).values()}


class Project:
    """A user's folder, outside the checkout."""

    def __init__(self, folder):
        self.folder = folder
        self.report = folder / "report.json"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def popen(self, *args, env=None, python=sys.executable, cold=False):
        """With `cold`, pytest and its engines are new interpreters, as a user's are."""
        path = os.pathsep.join(filter(None, [(env or {}).get("PYTHONPATH"), *PATH]))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        return (subprocess.Popen if cold else warm.popen)(
            [python, "-m", "pytest", *map(str, args)],
            cwd=self.folder,
            env={**inherited, **(env or {}), "PYTHONPATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A shell's background job ignores Ctrl-C, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def finish(self, process):
        output, _ = process.communicate()
        report = json.loads(self.report.read_text()) if self.report.exists() else None
        return Run(process.returncode, output, report)

    def pytest(self, *args, **how):
        self.report.unlink(missing_ok=True)
        return self.finish(self.popen(*args, **how))

    def guards(self, target, *args, options=None, settle=0, **how):
        flags = [f"--vllm-guards-option={k}={json.dumps(v)}" for k, v in (options or {}).items()]
        report = f"--vllm-guards-report={self.report}"
        flags.append(f"--vllm-guards-settle={settle}")
        return self.pytest(f"--vllm-guards-target={target}", report, *flags, *args, **how)


def results(target, prefix="", *, options=None, timeout=30, settle=0, **more):
    """Yield the results of the checks whose IDs begin with `prefix`."""
    warm.fork_the_kits_hosts()
    settings = Settings(target, options=options or {}, timeout=timeout, settle=settle, **more)
    guards = [each.guard for each in REQUIREMENTS.values() if prefix and each.id in str(prefix)]
    location = URL_TARGET if "://" in target else Location(*target.split(":"), PATH)
    conductor = Conductor(settings, location, lambda line: None)
    try:
        engine = conductor.describe()
        checks = catalogue(dict.fromkeys(guards or settings.guards), engine)
        checks = [each for each in checks if each.id.startswith(prefix)]
        for check in checks:
            yield conductor.result(check, checks, engine)
        yield from (each for each, *_ in conductor.news() if each.id.startswith("RUN-"))
    finally:
        conductor.pool.close()


def without_confirming():
    """In this context a failure stands as it was first seen, and is not played twice more."""

    def played_once(trials, scenario, *_, **__):
        return trials.play(scenario).judgement

    return mock.patch("pytest_vllm_guards.execution.ledger.confirmed", played_once)


def unconfirmed(target, check, **how):
    """The result of the first check that begins with this ID."""
    with without_confirming():
        return next(results(target, check, **how))
