import os
import re
import subprocess
import sys

import yaml
from engines import BASELINE, ENGINES, fork
from harness import ROOT

from pytest_vllm_guards.report.storage import read_report
from pytest_vllm_guards.runner.gating import Gatekeeper
from pytest_vllm_guards.runner.settings import Settings

EXAMPLES = ROOT / "examples" / "ci"
RELEASED = sorted((ROOT / "tests" / "released").glob("*/examples/ci/vllm-guards.toml"))


def lint(program, *words, text=None):
    programs = ENGINES / "linters" / "bin"
    done = subprocess.run(
        [programs / program, *words],
        env={"PATH": str(programs)},
        input=text,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


def test_the_workflow_passes_actionlint():
    assert lint("actionlint", EXAMPLES / "github-actions.yml") == (0, "")


def test_the_pipelines_command_passes_shellcheck():
    (step,) = yaml.safe_load((EXAMPLES / "buildkite.yml").read_text())["steps"]
    # Buildkite would fill in a single dollar sign as it uploads the pipeline.
    assert "$" not in step["command"].replace("$$", "")
    script = step["command"].replace("$$", "$")
    assert lint("shellcheck", "--shell=bash", "-", text=script) == (0, "")


def test_neither_example_can_get_a_cuda_build_of_torch():
    workflow = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())
    (step,) = yaml.safe_load((EXAMPLES / "buildkite.yml").read_text())["steps"]
    for name, job in (("github-actions.yml", workflow), ("buildkite.yml", step)):
        assert job["env"]["TORCH"].endswith("+cpu")
        assert '--torch "$TORCH"' in (EXAMPLES / name).read_text().replace("$$", "$")


def test_the_workflow_needs_nothing_that_a_pull_request_from_a_fork_lacks():
    assert not re.search(r"\b(vars|secrets)\.", (EXAMPLES / "github-actions.yml").read_text())


def test_the_workflow_is_green_on_an_unchanged_source_checkout(tmp_path):
    fork(tmp_path, "0.36.0")
    checkout = tmp_path / "fork"
    (checkout / "vllm" / "vllm-rs").unlink()
    (checkout / "vllm-guards.toml").write_text(BASELINE.read_text())
    (checkout / ".engines").mkdir()
    (checkout / ".engines" / "base").symlink_to(ENGINES / "vllm-0.36.0")
    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["gate"]["steps"]
    commands = [s["run"] for s in steps if s.get("name", "").startswith(("Run the", "Show the"))]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    done = subprocess.run(
        ["bash", "-ec", "\n".join(commands)],
        cwd=checkout,
        env={**inherited, "PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    summary = (checkout / "summary.md").read_text()
    assert "was absent from this build" in summary
    assert "2 inherited, 0 new in the fork, 0 mended by the fork, 1 no longer checked" in summary
    report, _ = read_report(checkout / "vllm-guards.json")
    assert {c.id: c.absent_program for c in report.checks if c.status == "unsupported"} == {
        "UNA-2.vllm-rs": "vllm-rs",
        "UNA-2.vllm-rs.o200k_base": "vllm-rs",
    }
    assert RELEASED
    for file in RELEASED:
        assert Gatekeeper(Settings("vllm", baseline=file)).gated(report).gate.problems == {}
