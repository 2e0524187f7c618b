"""The script of each crash and hang of vLLM 0.36.0 shows it on stock, and not with the plugin."""

import contextlib

from engines import NEWEST, python_of, vllm
from guarded import PROFILE, plugin  # noqa: F401

from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.isolation.scripts import run_script
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings

SIMPLEST = {
    "LIM-3.allowed_token_ids.size-1025": "crash",
    "LIM-3.logit_bias.size-1025": "crash",
    "LIM-3.stop_token_ids+min_tokens.size-128": "crash",
    "LEN-3.max_tokens.2e31-1": "crash",
    "NUM-3.seed.2e63": "crash",
    "GRA-3.json_schema.costly-items": "crash",
    "NUM-3.max_tokens.fraction": "hang",
    "NUM-3.max_tokens.2e64": "hang",
    "NUM-3.stop.surrogate": "hang",
}


def test_scripts_tell_stock_from_guarded(project, plugin, monkeypatch):  # noqa: F811
    flags = ("--vllm-guards-repro=repro", "--vllm-guards-timeout=10", "--vllm-guards-memory=1024")
    run = vllm(project, NEWEST, PROFILE, *flags, "-k", " or ".join(SIMPLEST))
    findings = run.report["findings"]
    assert {each["checks"][0]: each["severity"] for each in findings} == SIMPLEST
    assert all(each["confirmed"] for each in findings)

    monkeypatch.setenv("PYTHONPATH", str(plugin))
    settings = Settings("vllm", python=str(python_of(f"vllm-{NEWEST}")))
    location = Location("pytest_vllm_guards.targets.vllm", "VllmTarget")
    with contextlib.closing(Conductor(settings, location, print).pool) as pool:
        for finding in findings:
            file = project.folder / "repro" / finding["script"]
            source = file.read_text()
            assert "pytest" not in source.rpartition("\n# pytest-vllm-guards")[0]
            form = "server" if "argparse" in source else "library"
            code, output = run_script(pool, Config(), form, file)
            assert code == 0, (finding["id"], output)
