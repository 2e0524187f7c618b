"""A finding's script needs only a URL, and tells a faulty server from a sound one."""

import json
import subprocess
import sys

import pytest
import traffic
from servers import Habit, serving

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send
from pytest_vllm_guards.contract import Capability, Description, Request
from pytest_vllm_guards.reproductions.sources import source_of
from pytest_vllm_guards.targets.http.scripts import Access

ENGINE = Description(name="e", version="1", capabilities=[Capability.TEXT])
PLAIN = Request("hello", {"max_tokens": 2, "temperature": 0})
CHAT = Request("hello", PLAIN.params, "chat")
CASE = Request("hello", {"max_tokens": 2, "seed": 5}, stream=True)
TGI = {"error": {"message": "no", "http_status_code": 422}}
DONE = json.dumps({"choices": [{"text": "a", "finish_reason": "length"}]})
EVENTS = {"Content-Type": "text/event-stream"}


def script(folder, *steps, **access):
    answer = Answer(CASE, "errored", ENGINE)
    failure = Judgement("failed", answer=answer, scenario=Scenario(steps))
    file = folder / "script.py"
    file.write_text(source_of(failure, Access(dialect="vllm", **access), 5))
    return file


def run(file, *words, env=None):
    command = [sys.executable, "-I", "-S", file, *words]
    return subprocess.run(command, capture_output=True, text=True, env=env)


def exit_code(file, habit="", path="", **how):
    with serving(habit, **how) as server:
        return run(file, server.url + path).returncode


def at_the_case(answer):
    return lambda exchange, body: (body or {}).get("seed") == 5 and not answer(exchange, body)


def status(code):
    return lambda exchange, body: exchange.refuse(code, "no")


def as_tgi(code):
    return lambda it, body: it.stream([TGI]) if body.get("stream") else it.refuse(code, "no")


@pytest.fixture(scope="module")
def of_an_error(tmp_path_factory):
    steps = Send(PLAIN, "control"), Send(PLAIN, "ordinary"), Send(CASE, "either", canary=PLAIN)
    return script(tmp_path_factory.mktemp("script"), *steps)


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (status(422), 0),
        (status(500), 1),
        (status(408), 1),
        (as_tgi(422), 0),
        (as_tgi(424), 1),
        (lambda it, _: it.stream([{"error": {"type": "BadRequestError"}}]), 0),
        (lambda it, _: it.answer(200, f"data: {DONE}\r\n\r\n".encode(), **EVENTS), 0),
        (lambda it, _: it.stream([{"choices": [{"text": "a"}]}]), 1),
    ],
)
def test_harm_is_told_from_a_refusal(of_an_error, answer, code):
    assert exit_code(of_an_error, meddle=at_the_case(answer)) == code


def test_a_bare_503_is_waited_out(of_an_error):
    codes = iter([503, 400])
    meddle = at_the_case(lambda it, _: it.refuse(next(codes), "no"))
    assert exit_code(of_an_error, meddle=meddle) == 0


def test_a_base_path_stands_for_v1(of_an_error):
    def mounted(exchange, body):
        exchange.path = exchange.path.replace("/v1/", "/nowhere/").replace("/v3/", "/v1/")

    assert exit_code(of_an_error, path="/v3", meddle=mounted) == 0


def test_it_cannot_tell_without_a_server_that_serves(of_an_error):
    with serving(meddle=lambda it, body: body and not it.refuse(500, "no")) as server:
        assert run(of_an_error, server.url).returncode == 2
    assert run(of_an_error, server.url).returncode == 2


def test_a_remote_url_is_refused_before_any_connection(of_an_error, tmp_path):
    """With the client taken out, so that none can be made."""
    source = of_an_error.read_text().replace("\nif __name__", "\ndel Client\nif __name__")
    (file := tmp_path / "script.py").write_text(source)
    assert "not a loopback" in run(file, "http://example.invalid").stdout
    assert "NameError" in run(file, "http://example.invalid", "--allow-remote").stdout


def test_the_key_comes_from_its_variable_and_is_never_printed(tmp_path):
    key = "a-long-secret-key"
    file = script(tmp_path, Send(PLAIN, "control"), Send(CASE, "valid"), key_variable="MINE")
    echo = at_the_case(lambda it, _: it.refuse(500, it.headers["Authorization"]))
    with serving(meddle=echo) as server:
        done = run(file, server.url, env={"MINE": key})
    assert "Bearer REDACTED" in done.stdout
    assert key not in done.stdout + done.stderr


class RefusesChatsAfterASeed(Habit):
    spoilt = False

    def on_request(self, exchange, body):
        if self.spoilt and exchange.route == "chat":
            return not exchange.refuse(400, "no")
        self.spoilt |= "seed" in (body or {})


def test_it_sends_the_history_and_the_canary_of_its_route(tmp_path):
    file = script(tmp_path, Send(CASE, "earlier"), Send(PLAIN, "valid", canary=CHAT))
    assert (exit_code(file, RefusesChatsAfterASeed()), exit_code(file)) == (1, 0)
    # Where chats were never served, or are spoilt already, their refusal shows nothing.
    assert exit_code(file, RefusesChatsAfterASeed(spoilt=True)) == 2


def test_a_wrong_reply_is_judged_by_its_rule_also_in_a_second_run(project):
    check = "vllm-guards/caching::CAC-1.live.repeat.chat"
    with serving(traffic.KeysByTheBeginning(token_seconds=0)) as server:
        flags = ("--vllm-guards-profile=serving", "--vllm-guards-repro=repro")
        (finding,) = project.guards(server.url, *flags, check).report["findings"]
        file = project.folder / "repro" / finding["script"]
        assert [run(file, server.url).returncode for _ in range(2)] == [1, 1]
    with serving(traffic.Traffic(token_seconds=0)) as server:
        assert [run(file, server.url).returncode for _ in range(2)] == [0, 0]
