"""What HTTP allows a server to do, and the kit must read rightly."""

import http.server
import json
import ssl
import subprocess
import threading

import pytest
from servers import serving

from pytest_vllm_guards.contract import Config, InternalError, Rejected, Request
from pytest_vllm_guards.contract.routes import ROUTES
from pytest_vllm_guards.targets.http.api import Api
from pytest_vllm_guards.targets.http.client import Client
from pytest_vllm_guards.targets.http.dialects import DIALECTS
from pytest_vllm_guards.targets.http.replies import progress, read_reply
from pytest_vllm_guards.targets.http.target import HttpTarget

DONE = json.dumps({"choices": [{"text": "é", "finish_reason": "length"}]}, ensure_ascii=False)
EVENT = f"data: {DONE}\n\n".encode()
STREAM = Request("", stream=True)


def read(response, request=STREAM):
    return read_reply(response, request, DIALECTS["openai"])


def answered(content, media_type="", before=b""):
    def meddle(handler, body):
        handler.wfile.write(before)
        handler.answer(200, content, **({"Content-Type": media_type} if media_type else {}))
        return True

    with serving(meddle=meddle) as server:
        return Client(server.url).exchange("/v1/completions", b"{}")


def started(url, **options):
    target = HttpTarget({"url": url, "launch": None, "timeout": 30}, **options)
    target.prepare()
    return target, target.start(Config())


def test_interim_responses_are_passed_over():
    hints = b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    response = answered(DONE.encode(), before=hints + b"HTTP/1.1 100 Continue\r\n\r\n")
    assert (response.status, response.text) == (200, DONE)


@pytest.mark.parametrize(
    ("content", "media_type"),
    [
        (b"\n " + DONE.encode(), "Application/JSON; charset=utf-8"),
        (b"{\n\n" + EVENT, "text/event-stream"),
        (b"\xef\xbb\xbf" + EVENT, "text/event-stream; charset=utf-8"),
        (EVENT, ""),
        (DONE.encode(), "text/plain"),
    ],
)
def test_the_media_type_tells_json_from_events(content, media_type):
    assert read(answered(content, media_type)).text == "é"


@pytest.mark.parametrize(
    ("content", "media_type"), [(EVENT, "application/json"), (DONE.encode(), "text/event-stream")]
)
def test_a_reply_must_be_what_its_media_type_says(content, media_type):
    with pytest.raises(InternalError):
        read(answered(content, media_type))


@pytest.mark.parametrize("end", [EVENT.index(b"}") + 1, EVENT.index(b"\xc3") + 1, -2, -1])
def test_an_event_counts_only_once_it_has_ended(end):
    begun = b'data: {"choices": [{"text": "a"}]}\n\n'
    response = answered(begun + EVENT[:end], "text/event-stream")
    assert progress(response, STREAM, DIALECTS["openai"]) == "output"
    with pytest.raises(InternalError, match="broke off"):
        read(response)


@pytest.mark.parametrize(
    ("given", "base", "root"),
    [
        ("/v3", "/v3", ""),
        ("/api/v4/", "/api/v4", "/api"),
        ("/proxy", "/proxy/v1", "/proxy"),
        ("/v3", "/v3/v1", "/v3"),
        ("/v1beta/openai", "/v1beta/openai", "/v1beta/openai"),
    ],
)
def test_a_base_path_is_found(given, base, root):
    def mounted(handler, body):
        name = handler.path.removeprefix(base)
        if name in ("/models", "/completions"):
            handler.path = f"/v1{name}"
        else:
            handler.path = "/version" if handler.path == f"{root}/version" else "/nowhere"

    with serving(meddle=mounted) as server:
        target, description = started(server.url + given)
        reply = target.generate(Request("hi", {"max_tokens": 2}))
    assert (description.version, reply.output_length) == ("1.2", 2)


def test_a_501_says_that_a_route_is_absent_unless_that_serves_plain_requests():
    def meddle(handler, body):
        has = handler.path in ("/v1/models", "/v1/completions") and "seed" not in (body or {})
        return not has and not handler.refuse(501, "not implemented")

    with serving(meddle=meddle) as server:
        target, description = started(server.url)
        assert (description.harm, "generate" in description.routes) == ([], False)
        for request in (Request("hi", form="chat"), Request("", {}, "json", route="rerank")):
            with pytest.raises(Rejected):
                target.generate(request)
        with pytest.raises(InternalError):
            target.generate(Request("hi", {"seed": 1}))


def test_anthropics_route_gets_its_version():
    def meddle(handler, body):
        version = handler.headers["anthropic-version"]
        handler.answer(200, {"content": [{"type": "text", "text": version}]})
        return True

    with serving(meddle=meddle) as server:
        api = Api(Client(server.url), DIALECTS["openai"], "m", lambda request: {})
        reply = api.generate(Request("", ROUTES["messages"].probe, "json", route="messages"))
    assert reply.text == "2023-06-01"


def test_a_message_with_null_for_its_content_is_served_and_empty():
    empty = {"content": None, "usage": {"input_tokens": 7, "output_tokens": 2}}
    request = Request("", ROUTES["messages"].probe, "json", route="messages")
    reply = read(answered(json.dumps(empty).encode()), request)
    assert (reply.text, reply.prompt_length) == ("", 7)


def test_a_body_may_be_refused_unread_over_tls(tmp_path, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(413)

    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*words.split(), *more], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        client = Client(f"https://127.0.0.1:{server.server_port}")
        assert client.exchange("/v1/completions", b" " * 2**24).status == 413
