"""The official wheels."""

import pytest
from engines import BASELINE, EXAMPLES, GATE, MASKED, NEWEST, vllm

SCHEDULERS = [f"{b}.{m}" for b in ("xgrammar", "guidance", "outlines") for m in ("sync", "async")]


def test_the_release_before_the_fixes_fails(project):
    run = vllm(project, "0.29.0", GATE)
    assert run.code == 1
    assert {"OFF-1.length", "PAD-1.guidance.sync.trailing"} < set(run.report["gate"]["problems"])
    assert run.verdicts == {
        "offsets": "fail",
        "padding": "fail",
        "unassigned": "fail",
        "vocab_cost": "pass",
    }
    assert "AssertionError in update_from_output" in run.checks()["OFF-1.length"]["got"]
    assert run.checks()["OFF-2.2e127"]["outcome"] == "hung"
    assert run.statuses("OFF-1.last-token") == {"passed"}
    for scheduler in SCHEDULERS:
        assert run.statuses(f"PAD-1.{scheduler}.trailing") == {"failed"}
        assert run.statuses(f"PAD-2.{scheduler}.none") == {"passed"}
    assert run.statuses("UNA-1.greedy") == {"failed"}


@pytest.mark.parametrize("version", ["0.35.0", NEWEST])
def test_a_fixed_release_fails_only_unassigned(project, version):
    run = vllm(project, version, GATE, "--vllm-guards-write-baseline=new.toml")
    assert run.code == 0
    assert (project.folder / "new.toml").read_text() == BASELINE.read_text()
    assert run.verdicts == {
        "offsets": "pass",
        "padding": "pass",
        "unassigned": "fail",
        "vocab_cost": "pass",
    }
    assert set(run.checks("UNA-2", "failed")) == {"UNA-2.RandomDataset", "UNA-2.vllm-rs"}
    assert run.statuses("UNA-2.vllm-rs.o200k_base") == {"passed"}
    assert run.statuses("OFF") | run.statuses("PAD") | run.statuses("UNA-3") == {"passed"}
    for mode in ("greedy", "random", "top-k", "top-p"):
        assert run.statuses(f"UNA-1.{mode}") == {"failed"}
    (sampled,) = [each for each in run.report["target"]["parts"] if "UNA-1" in each["requirements"]]
    assert sampled["ran"]["runner"].endswith(".GPUModelRunner")


@pytest.mark.parametrize("version", ["0.30.0", NEWEST])
def test_the_examples_mask_passes(project, version):
    run = vllm(project, version, "-k", "UNA-1", options=MASKED, env=EXAMPLES)
    assert run.statuses("UNA-1") == {"passed"}


@pytest.mark.parametrize(("version", "verdict"), [("0.29.0", "fail"), ("0.30.0", "pass")])
def test_the_rust_front_ends_cost(project, version, verdict):
    run = vllm(project, version, "--vllm-guards-only=vocab_cost", options={"frontend": "rust"})
    assert run.verdicts == {"vocab_cost": verdict}
    assert run.statuses("VOC-2") == {"passed"}


def test_without_triton_the_sampler_is_unsupported(project):
    project.write("lib/sitecustomize.py", "import sys; sys.modules['triton'] = None")
    run = vllm(
        project, NEWEST, "-k", "UNA-1 or OFF-1", env={"PYTHONPATH": str(project.folder / "lib")}
    )
    assert run.statuses("OFF-1") == {"passed"}
    assert run.statuses("UNA-1") == {"unsupported"}
    assert "install triton==" in run.output
