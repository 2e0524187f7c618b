"""What stands in for the device below `layouts` and `transfers` does what vLLM's own kernels do."""

from pathlib import Path

import pytest
import snapshot
from engines import NEWEST, python_of, vllm

from pytest_vllm_guards.isolation.launcher import linked_kit

CACHES = ("--vllm-guards-profile=exact", "--vllm-guards-only=layouts,transfers")


@pytest.mark.parametrize("version", ["0.35.0", NEWEST])
def test_the_stand_ins_agree_with_the_kernels(tmp_path, version):
    script = Path(__file__).with_name("kernels_in_triton.py")
    output = snapshot.output_of(python_of(f"vllm-{version}"), script, path=[linked_kit(tmp_path)])
    assert "they agree" in output


def test_a_release_whose_runner_the_kit_does_not_fit_is_unproven(project):
    run = vllm(project, "0.30.0", *CACHES)
    assert run.verdicts == {"layouts": "unproven", "transfers": "unproven"}, run.output
    assert {each["status"] for each in run.report["checks"]} == {"unsupported"}


def test_a_seed_gives_the_same_report_on_two_workers(project):
    alone, shared = (vllm(project, "0.35.0", *CACHES, *more).report for more in ([], ["-n2"]))
    assert alone["findings"]
    for part in ("checks", "findings", "guards", "reached"):
        assert alone[part] == shared[part]
