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
    for backend, words in {
        "xgrammar": "accept_token([-1])",
        "llguidance": "OverflowError in _is_allowed",
        "outlines": "NotImplementedError in rollback",
    }.items():
        assert words in run.checks()[f"PAD-1.{backend}.sync.trailing"]["got"]
    assert run.statuses("PAD-2.xgrammar.sync.none") == {"passed"}
    assert "it is legal" in run.report["findings"][0]["fix"]
    assert "no token owns" in run.checks()["UNA-1.greedy.beyond"]["got"]
    for part in run.report["target"]["parts"]:
        assert part["ran"]["scheduler"] == "sglang.srt.managers.scheduler.Scheduler"
        assert {"device", "model", "tokenizer"} <= part["replaced"].keys()
