"""The `sglang` target on SGLang 1.0.1: the `core` guards."""

from engines import sglang


def test_core(project):
    run = sglang(project)
    assert run.verdicts == {
        "offsets": "pass",
        "padding": "fail",
        "unassigned": "fail",
        "vocab_cost": "pass",
    }
    assert run.statuses("OFF-4") == {"passed"}  # Routing rows were read.
    assert (
        run.statuses("PAD-1.xgrammar.sync") == run.statuses("PAD-1.llguidance.sync") == {"passed"}
    )
    crashes = run.checks("PAD", "failed")
    assert all("outlines" in name for name in crashes)
    assert all("NotImplementedError in rollback" in each["got"] for each in crashes.values())
    assert "it is legal" in run.report["findings"][0]["fix"]
    assert "no token owns" in run.checks()["UNA-1.greedy.beyond"]["got"]
    for part in run.report["target"]["parts"]:
        assert part["ran"]["scheduler"] == "sglang.srt.managers.scheduler.Scheduler"
        assert {"device", "model", "tokenizer"} <= part["replaced"].keys()
