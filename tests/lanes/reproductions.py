"""On the newest vLLM, each finding that a client can cause has a script that needs only a URL.

It shows the fault on stock, and not with examples/guarded_vllm. CHECKS=WORDS is passed to `-k`.
"""

import contextlib
import os

from engines import NEWEST, python_of, vllm
from guarded import plugin  # noqa: F401

from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.isolation.scripts import ScriptRunner
from pytest_vllm_guards.isolation.watch import RanAway
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings


def exit_codes(folder, findings):
    """Each script runs under `python -I -S`, against a fresh server as started by default."""
    settings = Settings("vllm", python=str(python_of(f"vllm-{NEWEST}")), profile="serving")
    location = Location("pytest_vllm_guards.targets.vllm", "VllmTarget")
    conductor, codes = Conductor(settings, location, print), {}
    with contextlib.closing(conductor.pool):
        configs = {it.id: it.config for it in catalogue(PROFILES["serving"], conductor.describe())}
        for finding in findings:
            config, file = configs[finding["checks"][0]], folder / finding["script"]
            runner = ScriptRunner(conductor.launcher, conductor.pool.limits)
            with contextlib.closing(runner):
                try:
                    code, said = runner.run(config, "default", [str(file)])
                except RanAway as death:
                    code, said = 1, death
            print(finding["summary"], code, said)
            codes[finding["summary"]] = code
    return codes


def test_scripts_tell_stock_from_guarded(project, plugin, monkeypatch):  # noqa: F811
    flags = ["--vllm-guards-repro=repro", "--vllm-guards-timeout=10", "--vllm-guards-memory=1024"]
    flags += ["--vllm-guards-profile=serving", "-k", os.environ.get("CHECKS", "")]
    run = vllm(project, NEWEST, *flags)
    findings = [each for each in run.report["findings"] if each["reach"] == "http"]
    assert "crash" in {each["severity"] for each in findings}
    titles, folder = [each["summary"] for each in findings], project.folder / "repro"
    assert exit_codes(folder, findings) == dict.fromkeys(titles, 1)
    monkeypatch.setenv("PYTHONPATH", str(plugin))
    assert exit_codes(folder, findings) == dict.fromkeys(titles, 0)
