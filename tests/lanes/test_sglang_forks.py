"""Copies of SGLang 1.0.1, each with a fault or a fix, get the verdict that it deserves."""

import pytest
from engines import fork, sglang

SCHEDULER = "srt/managers/scheduler.py"
TOO_HIGH = "if recv_req.routed_experts_start_len > len(req.origin_input_ids):"
TOO_LOW = "elif recv_req.routed_experts_start_len < 0:"
SLICE = "start_len = min(start_len, seqlen - 1)"


def forked(project, *edits):
    return fork(project.folder, "1.0.1", *edits, package="sglang")


@pytest.mark.parametrize(
    ("edit", "failing"),
    [
        ((SCHEDULER, TOO_HIGH, "if False:"), "OFF-2.length+1"),
        ((SCHEDULER, TOO_HIGH, TOO_HIGH.replace("):", ") + 1:")), "OFF-2.length+1"),
        ((SCHEDULER, TOO_HIGH, TOO_HIGH.replace(">", ">=")), "OFF-1.length"),
        ((SCHEDULER, TOO_LOW, "elif False:"), "OFF-2"),
        (("srt/state_capturer/base.py", SLICE, "start_len = 0"), "OFF-4"),
    ],
    ids=["no-upper-bound", "one-too-high", "one-too-low", "no-lower-bound", "never-sliced"],
)
def test_a_wrong_offset_check_fails(project, edit, failing):
    run = sglang(project, "--vllm-guards-only=offsets", env=forked(project, edit))
    assert run.verdicts == {"offsets": "fail"}
    assert "failed" in run.statuses(failing)
    assert run.checks()["OFF-1.zero"]["status"] == "passed"
