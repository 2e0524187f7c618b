"""The official clients as judges, on replies that real servers gave and on damaged ones."""

import json
import sys

import pytest
from pytest_vllm_guards.conformance.cases import clients
from recordings import recorded

from pytest_vllm_guards.checks.scenario import Answer, Misfit, Unmet, evaluate
from pytest_vllm_guards.contract import Description, Reply, Request

ENGINE = Description(name="any", version="0", capabilities=())
USAGE = {"input_tokens": 3, "output_tokens": 2}
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": USAGE}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": {**MESSAGE, "content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "hi"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": USAGE},
    {"type": "message_stop"},
]


def answer(route, body, stream=False):
    request = Request((), {"stream": stream}, "json", route=route)
    return Answer(request, "accepted", ENGINE, Reply(body=body, events=[] if stream else None))


def named(events):
    return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)


@pytest.mark.parametrize("stream", ["", ".stream"])
@pytest.mark.parametrize("route", ["completions", "chat"])
@pytest.mark.parametrize("dialect", ["vllm", "sglang", "llamacpp"])
def test_real_replies_have_the_clients_types(dialect, route, stream):
    got = answer(
        route, recorded(dialect)["exchanges"][f"{route}.plain{stream}"]["got"], bool(stream)
    )
    evaluate(clients.has_the_clients_types(), {}, got)
    seen = clients.as_the_client_sees(got)
    assert seen.get("choices") or seen["chunks"]


def test_the_helper_puts_a_stream_together():
    got = answer("messages", named(MESSAGE_EVENTS), stream=True)
    evaluate(clients.has_the_clients_types(), {}, got)
    seen = clients.as_the_client_sees(got)
    assert (seen["content"][0]["text"], seen["stop_reason"]) == ("hi", "end_turn")


@pytest.mark.parametrize(
    ("body", "got"),
    [
        (named(MESSAGE_EVENTS[1:]), "it raises"),
        (named(MESSAGE_EVENTS).replace("event: ", ": "), "it sees no event"),
    ],
)
def test_a_stream_that_the_client_cannot_read_fails(body, got):
    with pytest.raises(Unmet, match=got):
        evaluate(clients.client_can_read(), {}, answer("messages", body, stream=True))


@pytest.mark.parametrize(
    ("change", "got"),
    [
        ({"usage": {**USAGE, "output_tokens": "two"}}, "usage.output_tokens is 'two'"),
        ({"usage": None}, "usage is missing"),
        ({"content": [{"type": "text"}]}, "content.text is missing"),
        ({"stop_reason": "length"}, "stop_reason is 'length'"),
    ],
)
def test_a_field_of_another_type_fails(change, got):
    body = json.dumps({**MESSAGE, "content": [], **change})
    with pytest.raises(Unmet, match=got):
        evaluate(clients.has_the_clients_types(), {}, answer("messages", body))


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(Misfit, match=r"pytest-vllm-guards\[clients\]"):
        clients.as_the_client_sees(answer("messages", "{}"))
