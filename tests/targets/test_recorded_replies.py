"""The kit reads what real servers answered, and the mock answers nothing that they would not."""

import json

import pytest
import recordings
from recordings import LENGTH, PROMPT, recorded, requests, shape
from servers import serving

from pytest_vllm_guards.contract import Rejected

DIALECTS = ["vllm", "sglang", "llamacpp"]
EXCHANGES = [(dialect, name) for dialect in DIALECTS for name in requests(dialect)]
OPENAI_ROUTES = ("completions", "chat")  # vLLM streams no routing rows on these.
ROW_BYTES = {"sglang": 2 * 2 * 4}  # The recorded model has 2 layers, and picks 2 experts as int32.


@pytest.fixture(scope="module")
def replayed():
    """Gives the kit's reading of a recorded reply, if the kit still sends the recorded request."""
    kept = {}

    def replay(handler, body):
        assert (handler.path, body) == (kept["path"], json.loads(kept["sent"]))
        handler.answer(kept["status"], kept["got"].encode())
        return True

    def read(dialect, name):
        kept.update(recorded(dialect)["exchanges"][name])
        speaker = recordings.api(server.url, dialect, ROW_BYTES.get(dialect, 0))
        return speaker.generate(requests(dialect)[name])

    with serving(meddle=replay) as server:
        yield read


@pytest.mark.parametrize(("dialect", "name"), EXCHANGES)
def test_a_real_reply_is_read(replayed, dialect, name):
    route, asked, *_ = name.split(".")
    if asked in ("refused", "offset-beyond"):
        with pytest.raises(Rejected):
            replayed(dialect, name)
        return
    reply = replayed(dialect, name)
    assert (len(reply.token_ids), reply.finish_reason) == (LENGTH, "length")
    assert reply.completions == (2 if asked == "two" else 1)
    assert route == "chat" or reply.prompt_length == len(PROMPT)
    if asked == "logprobs":
        assert reply.logprobs == [2] * LENGTH
    if asked == "offset-1" and reply.routing is None:
        assert (dialect, name) in {("vllm", f"{each}.offset-1.stream") for each in OPENAI_ROUTES}
    elif asked == "offset-1":  # No row for the first token, and none for the last.
        assert len(reply.routing) == reply.prompt_length + LENGTH - 2


@pytest.mark.parametrize(("dialect", "habit"), [("vllm", "routes"), ("sglang", "sglang")])
def test_the_mock_answers_as_the_real_server_does(dialect, habit):
    with serving(habit) as server:
        mocked = recordings.record(server.url, dialect)
    for name, real in recorded(dialect)["exchanges"].items():
        if "generate" not in name and "logprobs" not in name:  # The mock has neither.
            assert shape(mocked[name]) <= shape(real), name
