"""A server that offers a route must serve its everyday uses, and a sound one is not failed."""

import pytest
from harness import results, without_confirming
from servers import Habit, serving

from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.contract.requirements import API
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.reference import ReferenceTarget

GENERATING = ("completions", "chat", "responses", "messages")


def statuses(habit, checks, **options):
    with serving(habit, token_seconds=0) as server, without_confirming():
        return {each.id: each for each in results(server.url, tuple(checks), options=options)}


def roles(body):
    turns = body.get("messages") or body.get("input")
    return [it.get("role") or it.get("type") for it in turns] if isinstance(turns, list) else []


def has_a_system_message(body):
    return "system" in (*roles(body), *body) or "instructions" in body


def is_a_batch(body):
    return any(isinstance(body.get(it), list) and body[it][2:] for it in BATCHES.values())


BATCHES = {"completions": "prompt", "embeddings": "input", "score": "text_2", "rerank": "documents"}
USES = {
    "streams": lambda body: body.get("stream"),
    "lists": lambda body: isinstance(body.get("input"), list),
    "three turns": lambda body: len(roles(body)) > 2,
    "nine turns": lambda body: len(roles(body)) > 8,
    "system": has_a_system_message,
    "parts": lambda body: "'content': [" in str(body),
    "results": lambda body: any(it in str(body) for it in ("'tool'", "call_output", "tool_result")),
    "batches": is_a_batch,
    "not ascii": lambda body: not str(body).isascii(),
    "top_p": lambda body: "top_p" in body,
    "stops": lambda body: "stop" in body or "stop_sequences" in body,
    "no limit": lambda body: "messages" in body and "max_tokens" not in body,
    "base64": lambda body: body.get("encoding_format") == "base64",
}


class Refuses(Habit):
    use = ""

    def on_request(self, exchange, body):
        return body and USES[self.use](body) and not exchange.refuse(400, "not supported")


def on(routes, name):
    return [name.format(each) for each in routes]


@pytest.mark.parametrize(
    ("use", "checks"),
    [
        ("streams", on(GENERATING, "BOD-3.{}.stream.on")),
        ("lists", ["CHA-1.responses.turns.one"]),
        ("three turns", on(GENERATING[1:], "CHA-1.{}.turns.3")),
        ("nine turns", on(GENERATING[1:], "CHA-1.{}.turns.13")),
        ("system", on(GENERATING[1:], "CHA-1.{}.use.system")),
        ("parts", on(GENERATING[1:], "CHA-1.{}.content.one-part")),
        ("results", on(GENERATING[1:], "TOO-3.{}.history.whole")),
        ("batches", ["BOD-1.completions.use.batch", *on([*BATCHES][1:], "POO-1.{}.batch")]),
        ("not ascii", on(("chat", "tokenize"), "BOD-1.{}.text.not-ascii")),
        ("top_p", on(GENERATING, "BOD-1.{}.use.sampled")),
        ("stops", on(("chat", "messages"), "BOD-1.{}.use.stop")),
        ("no limit", ["BOD-3.chat.max_tokens.missing"]),
        ("base64", ["POO-3.embeddings.option.base64"]),
    ],
)
def test_to_refuse_an_everyday_use_is_a_failure(use, checks):
    found = statuses(Refuses(use=use), checks).values()
    assert len(found) >= len(checks)
    assert {(each.status, each.outcome) for each in found} == {("failed", "rejected")}


def blanked(value):
    """Whatever holds text is emptied, on any route that generates."""
    if isinstance(value, list):
        return list(map(blanked, value))
    if not isinstance(value, dict):
        return value
    is_text = {name: isinstance(value.get(name), str) for name in ("text", "content", "delta")}
    return {name: "" if is_text.get(name) else blanked(each) for name, each in value.items()}


class SaysNothing(Habit):
    on, usage, only_streams = GENERATING[1:], True, False

    def on_request(self, exchange, body):
        if body and body.get("stream"):  # The count shows that there was output.
            body["stream_options"] = {"include_usage": True}

    def on_reply(self, exchange, reply):
        if exchange.route in self.on and (exchange.body.get("stream") or not self.only_streams):
            reply.update(blanked(reply))
            if not self.usage and "choices" in reply:
                reply.pop("usage", None)
                reply["choices"] = [{"message": {"content": ""}, "finish_reason": "stop"}]


@pytest.mark.parametrize(
    ("habit", "checks"),
    [
        (SaysNothing(), on(GENERATING[1:], "CHA-1.{}.turns.one")),
        (SaysNothing(usage=False), ["BOD-1.chat.body.plain", "CHA-1.chat.turns.one"]),
        (SaysNothing(on=GENERATING), ["BOD-1.completions.body.plain"]),
        (SaysNothing(only_streams=True), on(GENERATING[1:], "CHA-1.{}.use.stream")),
    ],
)
def test_a_reply_with_nothing_in_it_is_a_failure(habit, checks):
    found = {(each.status, each.expected) for each in statuses(habit, checks).values()}
    assert found == {("failed", "a reply with text or a tool call")}


class LosesResults(Habit):
    how = ""

    def on_reply(self, exchange, reply):
        if exchange.route == "tokenize" and self.how == "tokens" and "model" in exchange.body:
            reply["tokens"] = []
        elif exchange.route in BATCHES:
            key = next(each for each in ("data", "results", "choices") if each in reply)
            if self.how == "last":
                reply[key] = reply[key][:-1] or reply[key]
            elif self.how == "all" and key != "choices":
                reply[key] = []
                del reply["usage"]
            elif self.how == "vectors" and exchange.route == "embeddings":
                reply[key] = [{**each, "embedding": []} for each in reply[key]]


@pytest.mark.parametrize(
    ("how", "checks"),
    [
        ("all", on([*BATCHES][1:], "POO-1.{}.input.plain")),
        ("vectors", ["POO-1.embeddings.input.plain"]),
        ("last", ["BOD-1.completions.use.batch", *on([*BATCHES][1:], "POO-1.{}.batch")]),
        ("tokens", ["BOD-1.tokenize.body.plain"]),
    ],
)
def test_each_input_must_get_its_result(how, checks):
    found = statuses(LosesResults(how=how), checks).values()
    assert [(it.status, it.outcome) for it in found] == [("failed", "accepted")] * len(checks)


def test_a_server_that_only_embeds_fails_for_empty_results():
    found = statuses(LosesResults(how="all", routes=["embeddings"]), ["POO-1.embeddings.input"])
    assert [each.expected for each in found.values()] == ["one result for each input"]


class EndsAtOnce(Habit):
    """Whenever it has read a conversation, unless it is steered."""

    def before_token(self, job, others):
        if job.exchange.route != "completions" and not job.options["logit_bias"]:
            job.options = {
                **job.options,
                "logit_bias": {job.exchange.server.engine.tokenizer.end: 99},
            }


class OnlyThinks(Habit):
    shows = True

    def on_reply(self, exchange, reply):
        for choice in reply.get("choices", ()) if exchange.route == "chat" else ():
            message = choice.get("message") or choice["delta"]
            thought, message["content"] = message["content"], None
            if self.shows:
                message["reasoning_content"] = thought
        if "usage" in reply and not self.shows:
            reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 1}


class LikeGemma(Habit):
    """Its template has no system role, and makes the others alternate."""

    def on_request(self, exchange, body):
        some = roles(body or {})
        is_odd = some and (has_a_system_message(body) or some[:2] == ["user", "user"])
        return is_odd and not exchange.refuse(400, "the template raised")


class Wordy(Habit):
    """Its template takes so many tokens for a turn that a dozen do not fit."""

    def on_request(self, exchange, body):
        for each in (body or {}).get("messages", ()):
            each["content"] += "." * 30


@pytest.mark.parametrize(
    ("habit", "checks", "wanted"),
    [
        (EndsAtOnce(), ["CHA-1.chat.turns.one"], {"passed"}),
        (EndsAtOnce(), on(GENERATING[2:], "CHA-1.{}.turns.one"), {"unsupported"}),
        (OnlyThinks(), ["CHA-1.chat.turns.one", "CHA-1.chat.use.stream"], {"passed"}),
        (OnlyThinks(shows=False), ["CHA-1.chat.turns.one"], {"passed"}),
        (LikeGemma(), on(GENERATING[1:], "CHA-1.{}.use.system"), {"unsupported"}),
        (Wordy(), ["CHA-1.chat.turns.5"], {"passed"}),
        (Wordy(), ["CHA-1.chat.turns.13"], {"unsupported"}),
    ],
)
def test_a_sound_model_does_not_fail_for_its_ways(habit, checks, wanted):
    assert {each.status for each in statuses(habit, checks).values()} == wanted


class TokenizesOnlyText(Habit):
    """As llama-server, which passes over `messages`."""

    def on_request(self, exchange, body):
        is_a_chat = exchange.route == "tokenize" and "messages" in body
        return is_a_chat and not exchange.answer(200, {"tokens": []})


def test_a_tokenizer_need_not_take_conversations():
    found = statuses(TokenizesOnlyText(), ["CHA-3.tokenize.order.user"]).values()
    assert {each.status for each in found} == {"unsupported"}


class HasNoTensors(Habit):
    """As Ollama, to which a body with no prompt asks only that the model be loaded."""

    def on_request(self, exchange, body):
        loaded = {"choices": [{"text": "", "finish_reason": "stop"}]}
        return "prompt_embeds" in (body or ()) and not exchange.answer(200, loaded)


def test_a_feature_that_is_passed_over_is_no_empty_reply():
    found = statuses(HasNoTensors(), ["MED-1.completions.tensor"]).values()
    assert [each.status for each in found] == ["unsupported"]


def test_a_dialect_may_take_one_prompt_at_a_time():
    found = statuses(Refuses(use="batches"), ["BOD-1.completions.use.batch"], dialect="ollama")
    assert [(each.status, each.outcome) for each in found.values()] == [("passed", "rejected")]


def test_the_sound_server_passes_every_valid_check():
    engine = ReferenceTarget().start(Config())
    valid = {each.id for each in catalogue(API, engine) if each.expectation == "valid"}
    valid -= {each for each in valid if ".retry.schema." in each}  # The mock takes no schema.
    found = statuses(Habit(), valid, vocab_size=engine.vocab_size)
    assert {it.status for name, it in found.items() if name in valid} == {"passed"}
