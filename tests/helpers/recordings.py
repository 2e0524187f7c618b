"""What real servers answered to a few requests. lanes/test_recordings.py writes it."""

import dataclasses
import json
import re

from harness import TESTS

from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.targets.http.api import Api
from pytest_vllm_guards.targets.http.client import Client
from pytest_vllm_guards.targets.http.dialects import DIALECTS, OFFSET

FOLDER = TESTS / "recorded"
PROMPT, LENGTH = [64, 65, 66, 67], 3
PLAIN = {"max_tokens": LENGTH, "temperature": 0}
_ASKED = {
    "plain": {},
    "logprobs": {"logprobs": 2},
    "two": {"n": 2, "temperature": 1},
    "refused": {"temperature": "hot"},
    "offset-1": {OFFSET: 1},
    "offset-beyond": {OFFSET: 100},
}


def requests(dialect):
    """By name, such as `chat.logprobs.stream`."""
    known = DIALECTS[dialect]
    routes = {"completions": Request(PROMPT, {}), "chat": Request("hello", {}, "chat")}
    routes |= {each: Request(PROMPT, {}, route=each) for each in known.token_routes}
    # llama-server takes a value of a wrong type for the default, but has only a few slots.
    asked = _ASKED | ({"refused": {"n": 1000}} if dialect == "llamacpp" else {})
    return {
        f"{route}.{name}{'.stream' * stream}": dataclasses.replace(
            request, params=PLAIN | params, stream=stream
        )
        for route, request in routes.items()
        for name, params in asked.items()
        for stream in (False, True)
        if params.keys() <= known.fields.keys()
    }


def api(url, dialect, row_bytes=0):
    known = dataclasses.replace(DIALECTS[dialect], row_bytes=row_bytes)
    return Api(Client(url), known, "guards", lambda request: known.ascii_only)


def record(url, dialect):
    speaker, exchanges = api(url, dialect), {}
    for name, request in requests(dialect).items():
        path, body = speaker.written(request)
        got = speaker.client.call(path, body, seconds=60)
        exchanges[name] = {"path": path, "sent": body.decode(), "status": got.status}
        exchanges[name]["got"] = re.sub(r"/[\w./-]+/site-packages/", "", got.text)
    return exchanges


def recorded(dialect):
    return json.loads((FOLDER / f"{dialect}.json").read_text())


def shape(exchange):
    """The status, and the place and type of each value that is not null."""
    text = exchange["got"]
    events = [each[5:] for each in text.splitlines() if each.startswith("data:")]
    parts = [json.loads(each) for each in events or [text] if each.strip() != "[DONE]"]
    leaves = {leaf for each in parts for leaf in _leaves(each, "event" if events else "body")}
    return {f"status {exchange['status']}", *leaves}


def _leaves(value, place):
    if isinstance(value, dict):
        by_token = place.endswith("top_logprobs[]") and "logprob" not in value
        for key, each in value.items():
            yield from _leaves(each, f"{place}.{'*' if by_token else key}")
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(each, f"{place}[]")
    elif value is not None:
        yield f"{place}: {'number' if type(value) in (int, float) else type(value).__name__}"
