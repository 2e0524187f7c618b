"""What the other tests take for granted of the mock. lanes/test_mock.py runs `exact` on it."""

import contextlib

import pytest
from servers import serving

from pytest_vllm_guards.contract import Config, Request
from pytest_vllm_guards.contract.routes import ROUTES, USUAL_ROUTES
from pytest_vllm_guards.targets.http.target import HttpTarget

GREEDY = {"max_tokens": 12, "temperature": 0}


@contextlib.contextmanager
def client(**settings):
    with serving(token_seconds=0, **settings) as server:
        target = HttpTarget({"url": server.url, "launch": None, "timeout": 30})
        target.prepare()
        target.start(Config())
        yield target.generate


@pytest.fixture(scope="module")
def generate():
    with client() as function:
        yield function


@pytest.mark.parametrize("route", USUAL_ROUTES)
def test_each_route_is_served_and_a_stream_says_the_same(generate, route):
    probe = ROUTES[route].probe
    whole = generate(Request("", probe, "json", route=route))
    assert whole.text or whole.tokens or whole.vectors or whole.scores
    if ROUTES[route].length:
        streamed = Request("", {**probe, "stream": True}, "json", stream=True, route=route)
        assert generate(streamed).text == whole.text


def test_each_token_of_the_prompt_changes_the_output_and_a_hit_does_not(generate):
    prompts = [[70] * 20, *([70] * n + [71] + [70] * (19 - n) for n in range(20))]
    texts = [generate(Request(each, GREEDY)).text for each in prompts]
    assert len(set(texts)) == len(prompts)
    assert [generate(Request(each, GREEDY)).text for each in prompts] == texts


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_is_cut_off(generate, stream):
    text = generate(Request("hi", GREEDY)).text
    stopped = generate(Request("hi", {**GREEDY, "stop": text[4:7]}, stream=stream))
    assert (stopped.text, stopped.finish_reason) == (text[:4], "stop")


def test_only_whole_blocks_are_cached():
    with client(block_size=256, context=1024) as generate:
        replies = [generate(Request([70] * length, GREEDY)) for length in (255, 600, 600)]
    assert [each.cached_tokens for each in replies] == [0, 0, 512]
