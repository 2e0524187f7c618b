"""What `HttpTarget` sends, and what it makes of a server's answers."""

import base64
import contextlib
import email.utils
import io
import itertools
import json
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
from servers import launching, serving

from pytest_vllm_guards.contract import (
    Busy,
    Capability,
    Config,
    InternalError,
    Rejected,
    Request,
)
from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.targets.http import client, probing
from pytest_vllm_guards.targets.http.target import HttpTarget

PLAIN = {"max_tokens": 2, "temperature": 0}
HI = Request("hi", PLAIN)
DONE = {"choices": [{"text": "a", "finish_reason": "length"}]}
A = str(ord("a") - ord("!"))


@contextlib.contextmanager
def started(habit="", meddle=None, timeout=30, **options):
    with serving(habit, meddle=meddle) as server:
        target = HttpTarget({"url": server.url, "launch": None, "timeout": timeout}, **options)
        target.prepare()
        yield target, target.start(Config()), server


def describe(habit="", meddle=None, **how):
    with started(habit, meddle, **how) as (_, description, _):
        return description


def harm(description):
    return {each.name: (each.outcome, each.repeated) for each in description.harm}


def answering(when, status, content=b"", times=sys.maxsize, **headers):
    """For `meddle`: so many of the requests that `when(path, body)` picks get this answer."""
    count = itertools.count()

    def meddle(handler, body):
        if picked := when(handler.path, body or {}) and next(count) < times:
            handler.answer(status, content, **headers)
        return picked

    return meddle


def token_prompt(path, body):
    return isinstance(body.get("prompt"), list)


def events(*chunks):
    return "".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode()


@pytest.fixture(scope="module")
def sound():
    with started() as running:
        yield running


@pytest.fixture
def reply_to(sound):
    """What the target makes of a given answer."""
    target, _, server = sound

    def reply(content, status=200, headers=None, params=PLAIN, **how):
        with pytest.MonkeyPatch.context() as patch:
            meddle = answering(lambda *_: True, status, content, **headers or {})
            patch.setattr(server, "meddle", meddle)
            return target.generate(Request("hi", params, **how))

    return reply


def sent(running, request):
    target, _, server = running
    with contextlib.suppress(Rejected):
        target.generate(request)
    return server.seen[-1][1]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "chunk",
    [
        {"choices": [{"text": "", "token_ids": [], "finish_reason": None}]},
        {"choices": [{"message": {"role": "assistant"}, "finish_reason": ""}]},
        {"choices": []},
        {"choices": [{"text": 5, "finish_reason": "stop"}]},
        {"choices": [{"text": "a", "finish_reason": "stop", "logprobs": {"content": [1]}}]},
        {"choices": [*DONE["choices"], {"index": 1, "finish_reason": "error"}]},
        {"error": {"code": 502}},
        [],
    ],
)
def test_a_200_that_is_no_completion_is_an_internal_error(reply_to, chunk, stream):
    with pytest.raises(InternalError):
        reply_to(events(chunk) if stream else chunk, stream=stream)


@pytest.mark.parametrize(
    "error",
    [{"error": {"message": "no", "http_status_code": 422}}, {"error": "no", "error_type": "any"}],
)
@pytest.mark.parametrize(
    ("status", "kind"), [(422, Rejected), (429, Busy), (424, InternalError), (200, InternalError)]
)
def test_an_error_in_a_stream_of_tgi_counts_as_it_does_with_no_stream(
    sound, monkeypatch, error, status, kind
):
    def meddle(handler, body):
        if body.get("stream"):
            handler.stream([error])
        else:
            handler.answer(status, DONE if status == 200 else {"error": "no", "error_type": "any"})
        return True

    target, _, server = sound
    monkeypatch.setattr(server, "meddle", meddle)
    with pytest.raises(kind):
        target.generate(Request("hi", PLAIN, stream=True))


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        *((each, Rejected) for each in (400, 403, 404, 422)),
        *((each, InternalError) for each in (204, 307, 401, 408, 424, 500, 501)),
        *((each, Busy) for each in (429, 503)),
    ],
)
def test_what_a_status_means_in_a_header_and_inside_a_stream(reply_to, status, kind):
    with pytest.raises(kind, match=f"HTTP {status}"):
        reply_to(b"", status)
    with pytest.raises(kind, match=f"HTTP {status}"):
        reply_to(events({"error": {"code": status}}), stream=True)


@pytest.mark.parametrize("habit", ["floods", "babbles", "hangs_up", "garbles"])
def test_a_broken_exchange_is_an_internal_error(sound, monkeypatch, habit):
    target, _, server = sound
    own = {"hangs_up": lambda: None}

    def meddle(handler, body):
        own["garbles"] = lambda: handler.wfile.write(b"no status line\r\n")
        (own.get(habit) or getattr(handler, habit))()
        return True

    monkeypatch.setattr(server, "meddle", meddle)
    with pytest.raises(InternalError):
        target.generate(HI)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_says_how_long_to_wait(reply_to, status):
    tomorrow = email.utils.formatdate(time.time() + 86400, usegmt=True)
    waits = {"7": 7, tomorrow: pytest.approx(86400, rel=0.1), "soon": None}
    for header, seconds in {**waits, "Wed, 21 Oct 2015 07:28:00 GMT": 0}.items():
        with pytest.raises(Busy) as busy:
            reply_to(b"", status, {"Retry-After": header})
        assert busy.value.seconds == seconds


def test_a_sound_server_is_described_without_harm_or_a_pin(sound):
    _, description, _ = sound
    assert {Capability.TOKENS, Capability.LOGITS} <= set(description.capabilities)
    assert (description.harm, description.replaced) == ([], {})
    assert (description.detached, description.steers_by_bias) == (True, True)


def test_every_probe_waits_for_a_busy_server(sound, monkeypatch):
    monkeypatch.setattr(probing, "_LEAST_PAUSE_SECONDS", 0)
    turns = itertools.cycle([True, False])
    busy = answering(lambda *_: next(turns), 503, **{"Retry-After": "0"})
    assert describe(meddle=busy) == sound[1]


@pytest.mark.parametrize("status", [429, 503])
def test_a_rate_limit_changes_no_description_and_is_passed_on(sound, status):
    with started(f"rate-limit-{status}") as (target, description, _):
        replies = [each for _ in range(40) for each in target.generate_batch([HI] * 4)]
    assert description == sound[1]
    assert {each.seconds for each in replies if isinstance(each, Exception)} == {1}


def test_a_server_that_stays_busy_does_not_start(monkeypatch):
    monkeypatch.setattr(probing, "LEAST_PATIENCE_SECONDS", 0)
    with pytest.raises(GuardsError, match="stayed busy"):
        describe(meddle=answering(token_prompt, 429), timeout=0.5)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        *((f"/{each}", each) for each in ("version", "tokenize", "detokenize", "openapi.json")),
        ("/v1/models", "models"),
        ("/v1/completions", "text-prompt"),
        ("/inference/v1/generate", "generate-route"),
    ],
)
def test_one_stray_error_is_harm_and_changes_nothing_else(sound, path, name):
    description = describe(meddle=answering(lambda asked, _: asked == path, 500, times=1))
    assert harm(description) == {name: ("errored", False)}
    assert {**vars(description), "harm": []} == vars(sound[1])


@pytest.mark.parametrize(
    ("habit", "expected"),
    [("errs", ("errored", True)), ("drips", ("hung", True)), ("refuses", None)],
)
def test_only_a_refusal_drops_a_capability(habit, expected):
    description = describe(f"{habit}-on-token-ids", timeout=1)
    assert (Capability.TOKENS in description.capabilities) == bool(expected)
    assert Capability.LOGITS in description.capabilities
    assert harm(description) == ({"token-prompt": expected} if expected else {})


def test_harm_drops_neither_steering_nor_a_route():
    errs = answering(lambda path, body: "logit_bias" in body or "inference" in path, 500)
    description = describe(meddle=errs)
    assert set(harm(description)) == {"strong-bias", "bias", "generate-route"}
    assert Capability.LOGITS in description.capabilities
    assert description.routes == ["chat", "generate"]


@pytest.mark.parametrize(
    ("habit", "probe"),
    [
        ("dies-on-token-ids", "token-prompt"),
        ("hangs-on-token-ids", "token-prompt"),
        ("hangs-all", "text-prompt"),
    ],
)
def test_the_probe_that_ends_a_server_is_named(habit, probe):
    with pytest.raises(GuardsError, match=probe):
        describe(habit, timeout=0.4)


TWO_STARTS = """
import pickle, sys
from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.targets.http.target import HttpTarget
target = HttpTarget({"url": sys.argv[1], "launch": sys.argv[2], "timeout": 1})
target.prepare()
try:
    pickle.dump([target.start(Config()), target.start(Config())], sys.stdout.buffer)
finally:
    target.stop()
"""


@pytest.mark.parametrize(("habit", "outcome"), [("dies", "crashed"), ("hangs", "hung")])
def test_a_launched_server_is_launched_again_and_remembered(habit, outcome):
    url, flag = launching(f"{habit}-on-token-ids")
    # A launch ends all else that its parent has started, so it gets a parent of its own.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", TWO_STARTS]
    launch = "exec " + flag.partition("=")[2]
    first, second = pickle.loads(subprocess.check_output([*command, url, launch]))
    assert harm(first) == {"token-prompt": (outcome, True)}
    assert Capability.LOGITS in first.capabilities
    assert (first.detached, second) == (False, first)


def test_a_bias_is_sent_only_to_steer_and_keeps_a_near_tie(sound):
    assert "logit_bias" not in sent(sound, HI)
    steered = sent(sound, Request("hi", PLAIN, logits={1: 21.0, 2: 20.5}))
    assert steered["logit_bias"] == {"1": 20001.0, "2": 20000.5}


def unpinned(path, body):
    return "completions" in path and (body.get("logit_bias") or {}).get(A, 0) < 100


def test_a_server_that_fails_on_its_own_output_is_pinned_but_for_a_cases_own_bias():
    with started(meddle=answering(unpinned, 500)) as running:
        _, description, server = running
        assert (description.harm, list(description.replaced)) == ([], ["unsteered output"])
        server.meddle = lambda *_: False
        assert list(sent(running, HI)["logit_bias"]) == [A]
        for own, logits in itertools.product([None, {}, {"3": 1.5}, [1]], [{}, {4: 20.0}]):
            request = Request("hi", {**PLAIN, "logit_bias": own}, logits=logits)
            assert sent(running, request)["logit_bias"] == own


@pytest.mark.parametrize(
    "meddle",
    [
        answering(unpinned, 500, times=2),
        answering(lambda _, body: body.get("max_tokens") == 16 and "logit_bias" not in body, 500),
        answering(lambda _, body: body.get("max_tokens") == 16, 500),
    ],
    ids=["twice", "without-a-bias", "whatever-the-bias"],
)
def test_an_error_that_the_output_does_not_cause_is_not_excused(meddle):
    description = describe(meddle=meddle)
    assert (harm(description)["text-prompt"], description.replaced) == (("errored", True), {})


@pytest.mark.parametrize(
    ("params", "count"),
    [
        ({"logprobs": 3}, 3),
        ({"logprob_token_ids": [1]}, 1),
        ({"logprobs": 3, "logprob_token_ids": [1]}, 3),
    ],
)
def test_chat_gets_a_switch_and_a_count_for_logprobs(sound, params, count):
    body = sent(sound, Request("hi", params, form="chat"))
    assert body["logprobs"] is True
    assert body["top_logprobs"] == count


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_an_event_may_span_lines(reply_to, newline):
    lines = [f"data:{each}" for each in json.dumps(DONE, indent=1).splitlines()]
    stream = newline.join([": ping", "", "data:", "", *lines, "", "data: [DONE]", "", ""])
    assert reply_to(stream.encode(), stream=True).text == "a"


ENTRIES = [{"logprob": -1, "top_logprobs": [{}, {}]}, {"logprob": -1, "top_logprobs": []}]
COLUMNS = {"token_logprobs": [None, -1, -1], "top_logprobs": [None, {"a": -1, "b": -2}, None]}


@pytest.mark.parametrize(
    ("choice", "top", "params", "logprobs", "prompt_logprobs"),
    [
        ({"logprobs": None}, {}, {}, [], []),
        (
            {"logprobs": {"content": ENTRIES}},
            {"prompt_logprobs": [None, {1: 0}]},
            {},
            [2, 1],
            [0, 1],
        ),
        ({"logprobs": COLUMNS, "prompt_logprobs": [None, {1: 0, 2: 0}]}, {}, {}, [0, 2, 1], [0, 2]),
        ({"logprobs": COLUMNS}, {}, {"echo": True}, [2, 1], [0]),
    ],
)
def test_logprobs_are_counted(reply_to, choice, top, params, logprobs, prompt_logprobs):
    choices = [{**DONE["choices"][0], **choice}]
    reply = reply_to({"choices": choices, "usage": {"completion_tokens": 2}, **top}, params=params)
    assert (reply.logprobs, reply.prompt_logprobs) == (logprobs, prompt_logprobs)


def test_routing_rows_are_read_from_a_numpy_file(reply_to):
    def routed(content):
        choice = {**DONE["choices"][0], "routed_experts": base64.b64encode(content).decode()}
        return reply_to({"choices": [choice]}).routing

    np.save(file := io.BytesIO(), np.arange(4, dtype=np.uint8).reshape(2, 1, 2))
    assert routed(file.getvalue()) == ["0001", "0203"]
    with pytest.raises(InternalError, match="no completion"):
        routed(file.getvalue()[:-1])


def test_the_evidence_is_of_the_first_choice(reply_to):
    parts = [(1, None), (0, None), (0, "stop"), (1, "length")]
    chunks = [{"choices": [{"index": n, "token_ids": [n], "finish_reason": e}]} for n, e in parts]
    reply = reply_to(events(*chunks, {"usage": {"completion_tokens": 4}}), stream=True)
    assert (reply.completions, reply.finish_reason, reply.output_length) == (2, "stop", 2)


def spans(habit, length):
    bystander = Request("hi", {**PLAIN, "max_tokens": length}, stream=True, logits={1: 20.0})
    with started(habit) as (target, _, _):
        replies = target.generate_batch([bystander, bystander, Request("x", PLAIN), bystander])
    assert [each.output_length for each in replies] == [length, length, 2, length]
    return [each.span for each in replies]


def overlap(one, other):
    return bool(one and other) and one[0] <= other[1] and other[0] <= one[1]


def test_streams_side_by_side_overlap():
    _, second, intruder, last = spans("side-by-side", 200)
    assert overlap(second, last)
    assert intruder is None


@pytest.mark.parametrize("starved", [False, True])
def test_streams_in_turn_never_overlap_however_late_they_are_read(monkeypatch, starved):
    readinto, reads = client._Line.readinto, itertools.count()

    def late(line, buffer):
        line.reads = getattr(line, "reads", 0) + 1
        time.sleep(0.15 if starved and line.reads in (4, 5) and next(reads) % 3 else 0)
        return readinto(line, buffer)

    monkeypatch.setattr(client._Line, "readinto", late)
    pairs = itertools.combinations(spans("one-at-a-time", 16), 2)
    assert not any(overlap(*pair) for pair in pairs)


def test_a_last_token_that_is_written_late_makes_no_overlap(sound, monkeypatch):
    target, _, server = sound

    def in_turn(handler, _):
        def chunks():
            with server.turn:
                yield from [{"choices": [{"text": "a"}]}] * 15
            time.sleep(0.1)
            yield DONE

        handler.stream(chunks())
        return True

    monkeypatch.setattr(server, "meddle", in_turn)
    replies = target.generate_batch([Request("hi", PLAIN, stream=True)] * 2)
    assert not overlap(*(each.span for each in replies))


def test_a_role_and_an_end_make_no_span(sound, monkeypatch):
    target, _, server = sound
    parts = (
        [{"delta": {"role": "assistant"}}] * 5 + [{"text": "a"}] + [{"finish_reason": "stop"}] * 5
    )
    chunks = [{"choices": [each]} for each in parts]
    monkeypatch.setattr(server, "meddle", lambda handler, _: handler.stream(chunks) or True)
    reply = target.generate(Request("hi", PLAIN, stream=True))
    assert (reply.text, reply.span) == ("a", None)
