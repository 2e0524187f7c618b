"""What the `sglang` target finds beyond `core` is SGLang's own, and its options work."""

import ipaddress

import psutil
import pytest
from engines import SGLANG, served_command, sglang
from servers import running
from test_guides import follow

HARDENED, SERVING = "--vllm-guards-profile=hardened", "--vllm-guards-profile=serving"
# Each with its outcome, and words of what it got.
FAULTS = {
    "token_ids::TOK-2.prompt.rows": ("crashed", "IndexError in embedding"),
    "token_ids::TOK-2.prompt.2e63": ("errored", "too big to convert"),
    "limits::LIM-3.prompts.size-100000": ("hung", "then a plain request"),
    "limits::LIM-5.pairs.lora_path.size-0": ("errored", "index out of range"),
    "numbers::NUM-3.stop_regex.bracket": ("errored", "unterminated subpattern"),
    "numbers::NUM-3.chat.response_format.number": ("errored", "HTTP 500"),
    "grammars::GRA-3.regex.dead-end": ("errored", "Tokens not accepted"),
    "batching::BAT-2.live.seed.first": ("accepted", ""),
    "bodies::BOD-3.chat.body.number": ("errored", "HTTP 500"),
    "bodies::BOD-3.completions.batch+n.empty-row-last": ("crashed", ""),
    "chat::CHA-3.chat.chat_template_kwargs.tools.text": ("errored", "HTTP 500"),
}
CHOSEN = [SERVING, "--vllm-guards-timeout=10", *(f"vllm-guards/{each}" for each in FAULTS)]


def on_its_own_model(project, *args):
    url, command = served_command(project.folder, SGLANG)
    options = {"dialect": "sglang", "vocab_size": 384}
    return project.guards(url, f"--vllm-guards-launch={command}", *args, options=options)


@pytest.mark.parametrize("way", [sglang, on_its_own_model])
def test_a_fault_shows_with_the_stand_in_and_without(project, way):
    checks = way(project, *CHOSEN).checks()
    for name, (outcome, words) in FAULTS.items():
        check = checks[name.partition("::")[2]]
        assert (check["status"], check["outcome"]) == ("failed", outcome), check
        assert words in check["got"]


def test_from_outside_its_rows_and_its_sampled_ids_are_read(project):
    run = on_its_own_model(project, "--vllm-guards-only=offsets,unassigned", "-k", "not OFF-6")
    assert not run.checks("OFF", "failed")
    assert run.statuses("OFF-4.zero") == run.statuses("OFF-4.length") == {"passed"}
    assert run.statuses("UNA-1.greedy.beyond") == {"failed"}


def test_a_finding_gets_a_script_and_says_if_only_a_cpu_has_it(project):
    chosen = ("-k", "POO-3.embeddings.id.rows or POO-3.embeddings.batch.empty-rows")
    found = sglang(project, SERVING, "--vllm-guards-repro=repro", *chosen).report["findings"]
    assert all(each["confirmed"] and each["script"] for each in found)
    assert {each["checks"][0]: "CPU path only" in each["summary"] for each in found} == {
        "POO-3.embeddings.id.rows": False,
        "POO-3.embeddings.batch.empty-rows": True,
    }


def test_a_server_that_is_told_to_cut_long_prompts_is_not_failed_for_it(project):
    options = {"engine_args": {"allow_auto_truncate": True}}
    run = sglang(project, HARDENED, "-k", "LEN-2.prompt and not embeddings", options=options)
    assert run.statuses("LEN-2.prompt.context+1") == {"passed"}
    assert not run.checks(status="failed")


def test_another_parser_is_tried_on_request(project):
    run = sglang(project, SERVING, "-k", "TOO-4 and pythonic", options={"parsers": "call.pythonic"})
    assert "passed" in run.statuses("TOO-4")


def test_it_listens_and_connects_on_loopback_alone(tmp_path):
    with running(*served_command(tmp_path, SGLANG)):
        sockets = [it for each in psutil.Process().children(True) for it in each.net_connections()]
    addresses = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert addresses
    assert all(ipaddress.ip_address(each).is_loopback for each in addresses), addresses


def test_the_guide_works_as_written(tmp_path):
    assert "IndexError in embedding" in follow("sglang", tmp_path)
