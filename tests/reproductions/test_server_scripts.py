"""A finding's script reads a server's answers as the kit does."""

import json
import subprocess
import sys

import pytest
from harness import Project
from servers import serving

TGI = {"error": {"message": "no", "http_status_code": 422}}
DONE = json.dumps({"choices": [{"text": "a", "finish_reason": "length"}]})
EVENTS = {"Content-Type": "text/event-stream"}


def at_the_case(answer):
    return lambda handler, body: (body or {}).get("logprobs") == 5 and not answer(handler, body)


def status(code):
    return lambda handler, body: handler.refuse(code, "no")


def as_tgi(code):
    return lambda it, body: it.stream([TGI]) if body.get("stream") else it.refuse(code, "no")


def after_hints(handler, body):
    handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
    handler.refuse(400, "no")


@pytest.fixture(scope="module")
def exit_code(tmp_path_factory):
    """Of the script for a streamed request that got a 500."""
    project = Project(tmp_path_factory.mktemp("script"))
    flags = ("--vllm-guards-profile=hardened", "--vllm-guards-repro=repro")
    with serving(meddle=at_the_case(status(500))) as server:
        run = project.guards(server.url, *flags, "vllm-guards/limits::LIM-4.stream.logprobs")
    file = project.folder / "repro" / run.report["findings"][0]["script"]

    def against(meddle, path=""):
        with serving(meddle=meddle) as server:
            command = [sys.executable, "-I", "-S", file, server.url + path]
            return subprocess.run(command, capture_output=True).returncode

    return against


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (status(422), 0),
        (status(424), 1),
        (status(501), 1),
        (as_tgi(422), 0),
        (as_tgi(424), 1),
        (after_hints, 0),
        (lambda it, _: it.answer(200, f"data: {DONE}\r\n\r\n".encode(), **EVENTS), 0),
        (lambda it, _: it.answer(200, f"data: {DONE}".encode(), **EVENTS), 1),
    ],
)
def test_harm_is_told_from_a_refusal(exit_code, answer, code):
    assert exit_code(at_the_case(answer)) == code


def test_a_bare_503_is_waited_out(exit_code):
    codes = iter([503, 400])
    assert exit_code(at_the_case(lambda it, _: it.refuse(next(codes), "no"))) == 0


def test_a_base_path_stands_for_v1(exit_code):
    def mounted(handler, body):
        handler.path = handler.path.replace("/v1/", "/nowhere/").replace("/v3/", "/v1/")

    assert exit_code(mounted, "/v3") == 0
