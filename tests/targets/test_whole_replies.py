"""Every route's reply, whole or streamed, is read into one shape, and none is kept at any size."""

import base64
import json
import struct
import tracemalloc

import pytest

from pytest_vllm_guards.contract import Choice, InternalError, Reply, Request
from pytest_vllm_guards.support.abridging import LIMIT, abridged
from pytest_vllm_guards.targets.http.api import Api
from pytest_vllm_guards.targets.http.client import Arrival, Response
from pytest_vllm_guards.targets.http.dialects import DIALECTS
from pytest_vllm_guards.targets.http.replies import progress, read_reply

CALL = [("f", '{"a": 1}')]
CHAT_USAGE = {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}
RESPONSES_USAGE = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}}
MESSAGES_USAGE = {"input_tokens": 5, "cache_read_input_tokens": 4}
FUNCTION = {"name": "f", "arguments": CALL[0][1]}
MESSAGE = {"reasoning": "hm ", "content": "ab", "tool_calls": [{"function": FUNCTION}]}
WHOLE = {
    "chat": {"choices": [{"message": MESSAGE, "finish_reason": "length"}], "usage": CHAT_USAGE},
    "responses": {
        "status": "incomplete",
        "output": [
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm "}]},
            {"type": "message", "content": [{"type": "output_text", "text": "ab"}]},
            {"type": "function_call", **FUNCTION},
        ],
        "usage": RESPONSES_USAGE,
    },
    "messages": {
        "stop_reason": "max_tokens",
        "content": [
            {"type": "thinking", "thinking": "hm "},
            {"type": "text", "text": "ab"},
            {"type": "tool_use", "name": "f", "input": {"a": 1}},
        ],
        "usage": MESSAGES_USAGE,
    },
}
EVENTS = {
    "chat": [
        {"choices": [{"delta": {"role": "assistant"}}]},
        *({"choices": [{"delta": {name: each}}]} for name, each in MESSAGE.items()),
        {"choices": [{"delta": {}, "finish_reason": "length"}], "usage": CHAT_USAGE},
    ],
    "responses": [
        {"type": "response.created", "response": {"usage": None}},
        {"type": "response.reasoning_text.delta", "delta": "hm "},
        {"type": "response.output_text.delta", "delta": "ab"},
        {"type": "response.output_item.added", "output_index": 2, "item": {"name": "f"}},
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": CALL[0][1]},
        {"type": "response.incomplete", "response": WHOLE["responses"]},
    ],
    "messages": [
        {"type": "message_start", "message": {"usage": MESSAGES_USAGE}},
        {"type": "content_block_delta", "index": 0, "delta": {"thinking": "hm "}},
        {"type": "content_block_delta", "index": 1, "delta": {"text": "ab"}},
        {"type": "content_block_start", "index": 2, "content_block": {"name": "f", "input": {}}},
        {"type": "content_block_delta", "index": 2, "delta": {"partial_json": CALL[0][1]}},
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {}},
        {"type": "message_stop"},
    ],
}


def response_of(*pieces, status=200):
    response = Response()
    response.status = status
    for moment, piece in enumerate(pieces):
        response.add(piece.encode(), Arrival(moment, moment + 0.5))
    return response


def stream_of(events):
    return response_of(*(f"event: x\r\ndata: {json.dumps(each)}\r\n\r\n" for each in events))


def on(route):
    return Request("", {}, "json", route=route)


def read(route, document, dialect="openai"):
    return read_reply(response_of(json.dumps(document)), on(route), DIALECTS[dialect])


@pytest.mark.parametrize("route", WHOLE)
def test_a_route_reads_the_same_whole_and_streamed(route):
    whole = read(route, WHOLE[route])
    streamed = read_reply(stream_of(EVENTS[route]), on(route), DIALECTS["openai"])
    said = Choice(
        index=0, text="hm ab", reasoning="hm ", calls=CALL, finish_reason="length", logprobs=[]
    )
    for reply in (whole, streamed):
        assert (reply.choices, reply.text, reply.calls) == ([said], "hm ab", CALL)
        assert (reply.prompt_length, reply.cached_tokens) == (9, 4)
    assert (json.loads(whole.body), whole.events, whole.span) == (WHOLE[route], None, None)
    assert list(map(json.loads, streamed.events)) == EVENTS[route]
    assert streamed.span[0] < streamed.span[1]


@pytest.mark.parametrize("route", EVENTS)
def test_a_stream_shows_how_far_it_has_come(route):
    events, dialect = EVENTS[route], DIALECTS["openai"]
    seen = [progress(stream_of(events[:count]), on(route), dialect) for count in (1, 2, None)]
    assert seen == ["", "output", "end"]
    with pytest.raises(InternalError, match="broke off"):
        read_reply(stream_of(events[:-1]), on(route), dialect)


def test_every_choice_is_kept():
    choices = [
        {"index": n, "text": text, "finish_reason": "stop"} for n, text in [(1, "b"), (0, "a")]
    ]
    for document in ({"choices": choices}, [{"choices": [each]} for each in choices[::-1]]):
        reply = read("completions", document)
        assert ([each.text for each in reply.choices], reply.text) == (["a", "b"], "a")


def test_results_come_in_the_order_of_their_inputs():
    packed = base64.b64encode(struct.pack("<2f", 3, 4)).decode()
    data = [{"index": 1, "embedding": packed}, {"index": 0, "embedding": [1, 2]}]
    assert read("embeddings", {"data": data}).vectors == [[1, 2], [3, 4]]
    ranked = [{"index": 1, "relevance_score": 0.9}, {"index": 0, "relevance_score": 0.1}]
    assert read("rerank", {"results": ranked}).scores == read("rerank", ranked).scores == [0.1, 0.9]
    assert read("tokenize", {"tokens": [7, 8]}).tokens == [7, 8]


@pytest.mark.parametrize("data", [[], [{"embedding": [], "score": None}], [{}]])
@pytest.mark.parametrize("route", ["embeddings", "score"])
def test_empty_results_are_no_output(route, data):
    reply = read(route, {"data": data})
    assert (reply.output_length, reply.text) == (0, "")


def test_only_sglang_is_read_as_sglang():
    document = {**WHOLE["chat"], "meta_info": "mine", "sglext": 5}
    assert read("chat", document, "vllm").text == "hm ab"


def test_a_long_text_stays_equal_or_unequal_and_a_long_list_is_left_out():
    def kept(end):
        text = "a" * LIMIT + end
        return abridged(Reply(text=text, choices=[Choice(index=0, text=text)]))

    assert kept("x") == kept("x") == abridged(kept("x"))
    assert kept("x").text != kept("y").text
    assert kept("x").choices != kept("y").choices
    assert len(repr(kept("x"))) < 3000
    reply = abridged(Reply(token_ids=[1] * (LIMIT + 1), text="a"))
    assert reply == Reply(text="a", output_length=LIMIT + 1, abridged=["token_ids"])


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("field", ["text", "padding"])
def test_a_batch_of_large_replies_is_never_in_memory_at_once(field, status):
    size = 2**21
    text = json.dumps({"choices": [{"text": "a", "finish_reason": "stop", field: "a" * size}]})
    pieces = [text[start : start + 2**16] for start in range(0, len(text), 2**16)]

    class Client:
        def exchange(self, path, body, on_progress):
            on_progress()
            return response_of(*pieces, status=status)

    tracemalloc.start()
    try:
        api = Api(Client(), DIALECTS["openai"], "m", lambda request: {})
        answers = api.generate_batch([Request("a")] * 20)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert {type(each) for each in answers} == {Reply if status == 200 else InternalError}
    assert kept < size
    assert peak < 15 * size
