"""Real servers: vLLM's two front ends, llama.cpp's and Ollama. No dialect is given for a URL."""

import pytest
from engines import llama, ollama, served_command, vllm
from servers import running


def test_llama_server_samples_padding_rows(project):
    run = llama(project, "llama")
    assert run.verdicts == {
        "offsets": "unproven",
        "padding": "unproven",
        "unassigned": "fail",
        "vocab_cost": "unproven",
    }
    assert "no token owns [3" in run.checks()["UNA-1.greedy.beyond"]["got"]
    assert run.report["target"]["engine"] == "llama-server"


def test_ollama_fails_only_for_its_own_faults(project):
    selection = "offsets or token_ids or LEN-2 or LIM-2 or LIM-4 or NUM-2 or GRA-2 and unknown-type"
    selection += " or MED-1 or MED-2 or BOD-3.messages.text.blank"
    run = ollama(project, "--vllm-guards-profile=serving", "-k", selection)
    target = run.report["target"]
    assert (target["engine"], target["version"]) == ("ollama", "0.24.0")
    assert run.statuses("MED-1") == run.statuses("OFF") == run.statuses("TOK") == {"unsupported"}
    assert run.checks()["LEN-2.prompt.long-text"]["status"] == "passed"  # It is cut, by design.
    failed = {name: each["outcome"] for name, each in run.checks(status="failed").items()}
    assert failed == {"GRA-2.json_schema.unknown-type": "errored"}


def test_vllms_offset_fault_shows_by_its_url_alone(project):
    url, command = served_command(project.folder, "vllm-0.29.0")
    with running(url, command):
        run = project.guards(url, "vllm-guards/offsets::OFF-1.length")
    assert run.report["target"]["dialect"].startswith("vllm, ")
    assert run.verdicts["offsets"] == "fail"


@pytest.mark.parametrize(("frontend", "offsets"), [("python", "pass"), ("rust", "fail")])
def test_vllms_front_ends_differ(project, frontend, offsets):
    selection = "offsets and not OFF-6 or xgrammar.async or UNA-1.greedy"
    run = vllm(project, "0.30.0", "-k", selection, options={"frontend": frontend})
    assert run.statuses("OFF-2") == {f"{offsets}ed"}
    assert run.statuses("OFF-1") == run.statuses("PAD-1.xgrammar.async") == {"passed"}
    assert run.statuses("UNA-1.greedy") == {"failed"}
    if offsets == "pass":
        assert not run.checks("OFF", "failed")
    else:
        assert run.checks()["OFF-2.length+1"]["outcome"] == "accepted"
