"""What `core` must say of each release of vLLM. `.ci/releases` makes the reports, and runs this."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from engines import vllm
from harness import Run

from pytest_vllm_guards.targets.vllm.compat.release import NEWEST, OLDEST

FIRST_WITH_THE_FIXES = 30


@pytest.mark.parametrize("minor", range(OLDEST[1], NEWEST[1] + 1))
def test_each_guard_has_a_verdict(minor):
    (file,) = Path(os.environ["VLLM_GUARDS_REPORTS"]).glob(f"vLLM 0.{minor}.?.core.json")
    run = Run(1, "", json.loads(file.read_text()))
    mended = "pass" if minor >= FIRST_WITH_THE_FIXES else "fail"
    assert run.verdicts == {
        "offsets": mended,
        "padding": mended,
        "unassigned": "fail",
        "vocab_cost": "pass",
    }
    assert run.statuses("UNA-1.greedy") == {"failed"}
    assert run.statuses("OFF-1.last-token") == {"passed"}
    # Only the Rust benchmark is missing from some.
    assert all(each.startswith("UNA-2.vllm-rs") for each in run.checks(status="unsupported"))
    assert run.report["complete"]
    assert not run.report["incidents"]
    assert not run.report["target"]["notices"]


def test_the_range_ends_with_the_newest_release():
    command = [sys.executable, "-m", "pip", "index", "versions", "vllm"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert tuple(map(int, re.search(r"\((\d+)\.(\d+)", listed).groups())) == NEWEST


def test_a_release_outside_the_range_gets_what_is_sound(project):
    run = vllm(project, "0.18.1")
    assert run.output.count("0.18.1 is outside the releases") == 1
    assert run.output.count("No module named 'vllm.v1.worker.cpu'") == 1
    assert run.verdicts == {
        "offsets": "not_offered",
        "padding": "fail",
        "unassigned": "fail",
        "vocab_cost": "pass",
    }
    assert run.statuses("PAD-2.xgrammar.sync.none") == {"passed"}
    assert run.statuses("PAD-2.xgrammar.async") == run.statuses("UNA-1") == {"unsupported"}
