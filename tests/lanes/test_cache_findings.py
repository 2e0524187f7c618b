"""The faults of docs/exact/cache-faults.md are found, each as a finding of its own."""

import os
import re
import subprocess
from pathlib import Path

from engines import NEWEST, python_of, vllm
from harness import ROOT

from pytest_vllm_guards.isolation.launcher import linked_kit

# By its check, what the title of each says.
IN_0_35 = {
    "transfers::TRA-2.reuse.state": "wrong state from a load, with Mamba layers and offloading",
    "layouts::LAY-3.chunks.drafts": "reads back wrong state, with Mamba layers and prefill check",
    "layouts::LAY-3.same-step": "wrong state from a cache hit, with Mamba layers and partial hits",
    "transfers::TRA-1.sync.state": "Mamba layers, offloading and synchronous loads",
    "transfers::TRA-5.freed-window": "sliding windows, offloading and a reset of the connector",
    "layouts::LAY-7.partial-hits": "never finishes, with Mamba layers and partial hits",
}


def test_six_faults_of_0_35_are_six_findings(project):
    flags = ["--vllm-guards-profile=exact", "--vllm-guards-repro=repro"]
    run = vllm(project, "0.35.0", *flags, *(f"vllm-guards/{each}" for each in IN_0_35))
    page = (ROOT / "docs" / "exact" / "cache-faults.md").read_text()
    findings = {each["checks"][0]: each for each in run.report["findings"]}
    assert len(findings) == len(IN_0_35), run.output
    for node, words in IN_0_35.items():
        finding = findings[check := node.partition("::")[2]]
        assert (words in finding["summary"], finding["confirmed"]) == (True, True), finding
        assert f"`{check}`" in page
        report = (project.folder / "repro" / f"{finding['id']}.md").read_text()
        assert re.search(r"vllm serve MODEL .*\nuse a model with .*\nstep 1: ", report, re.DOTALL)


def test_a_findings_flags_give_the_engine_that_was_stepped(tmp_path):
    env = os.environ | {"PYTHONPATH": str(linked_kit(tmp_path)), "TMPDIR": str(tmp_path)}
    script = Path(__file__).with_name("parsed_flags.py")
    subprocess.run([python_of(f"vllm-{NEWEST}"), script], env=env, check=True)


def test_the_newest_release_has_mended_some_and_has_others(project):
    mended = ["layouts::LAY-3.same-step", "transfers::TRA-2.reuse.state"]
    sound = ["layouts::LAY-4.shared", "layouts::LAY-8.search.window-drafter"]
    faulty = ["layouts::LAY-7.partial-hits", "transfers::TRA-6.window-edge"]
    nodes = [f"vllm-guards/{each}" for each in (*mended, *sound, *faulty)]
    only = "--vllm-guards-only=layouts,transfers"
    run = vllm(project, NEWEST, "--vllm-guards-profile=exact", only, *nodes)
    for status, checks in (("passed", mended + sound), ("failed", faulty)):
        assert set(run.checks(status=status)) == {each.partition("::")[2] for each in checks}
