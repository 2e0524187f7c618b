"""REP-4, REP-5, REP-7 and REP-13 for gpt-oss, whose prompts engines write with no chat template."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Request

from ...cases import harmony, rendered, reply_pairs, stored
from ...cases.asked import Asked, has_field
from ...cases.harmony import Turn
from ...cases.subject import Subject
from ...cases.voices import streamed, tool
from .common import after, suite

ON_GPT_OSS: dict[str, Any] = {"configs": {harmony.FAMILY: harmony.CONFIG}, "oracle": "script"}


def if_spoken(table: Mapping[str, Any]) -> Callable[[Subject], Mapping[str, Any]]:
    return lambda engine: table if harmony.is_spoken_by(engine) else {}


class Prompt(NamedTuple):
    route: str
    body: Mapping[str, Any]
    turns: Sequence[tuple[str, str]] = (("user", "ask"),)
    developer: Sequence[str] = ()
    system: Sequence[str] = ()


def message(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


def texts(kind: str, *words: str) -> list[dict[str, str]]:
    return [{"type": kind, "text": each} for each in words]


def chat(*messages: Any, **more: Any) -> tuple[str, dict[str, Any]]:
    return "render_chat", {"messages": list(messages), **more}


def response(*items: Any, **more: Any) -> tuple[str, dict[str, Any]]:
    return "render_responses", {"input": list(items), **more}


ASK, AGAIN, ARGUMENTS = message("user", "ask"), message("user", "more"), '{"a": 1}'
_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
_OFFERED = ["namespace functions {", "// look it up", "type find = ", "name: string"]
_ANSWERED = [("user", "ask"), ("assistant final", "yes"), ("user", "more")]
_CALLED = [
    ("user", "ask"),
    ("assistant analysis", "so"),
    ("assistant commentary functions.find", ARGUMENTS),
    ("functions.find commentary", "ok"),
]
_FUNCTION = {"name": "find", "arguments": ARGUMENTS}
_CALLS = [{"id": "c", "type": "function", "function": _FUNCTION}]
_MUSED = {
    "type": "reasoning",
    "id": "r",
    "summary": [],
    "content": texts("reasoning_text", "so"),
}
_RULES = "# Instructions\n\ndo"
PROMPTS = {
    "chat.system": Prompt(*chat(message("system", "do"), ASK), developer=[_RULES]),
    "chat.developer": Prompt(
        *chat(message("developer", texts("text", "do")), ASK), developer=[_RULES]
    ),
    "chat.late-system": Prompt(*chat(ASK, message("system", "do")), developer=[_RULES]),
    "chat.parts": Prompt(*chat(message("user", texts("text", "a", "sk")))),
    "chat.effort": Prompt(*chat(ASK, reasoning_effort="high"), system=["Reasoning: high"]),
    "chat.tools": Prompt(
        *chat(ASK, tools=[tool("chat", "find", _SCHEMA, description="look it up")]),
        developer=_OFFERED,
    ),
    "chat.answered": Prompt(
        *chat(ASK, message("assistant", "yes", reasoning="so"), AGAIN), _ANSWERED
    ),
    "chat.called": Prompt(
        *chat(
            ASK,
            message("assistant", None, reasoning="so", tool_calls=_CALLS),
            message("tool", "ok", tool_call_id="c"),
        ),
        _CALLED,
    ),
    "responses.instructions": Prompt(*response(ASK, instructions="do"), developer=[_RULES]),
    "responses.developer": Prompt(*response(message("developer", "do"), ASK), developer=[_RULES]),
    "responses.late-system": Prompt(*response(ASK, message("system", "do")), developer=[_RULES]),
    "responses.parts": Prompt(*response(message("user", texts("input_text", "a", "sk")))),
    "responses.effort": Prompt(
        *response(ASK, reasoning={"effort": "low"}), system=["Reasoning: low"]
    ),
    "responses.tools": Prompt(
        *response(ASK, tools=[tool("responses", "find", _SCHEMA, description="look it up")]),
        developer=_OFFERED,
    ),
    "responses.answered": Prompt(
        *response(ASK, _MUSED, message("assistant", "yes"), AGAIN), _ANSWERED
    ),
    "responses.called": Prompt(
        *response(
            ASK,
            _MUSED,
            {"type": "function_call", "call_id": "c", **_FUNCTION},
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
        ),
        _CALLED,
    ),
}
"""Reasoning is kept until an answer on the final channel follows it, and is then dropped."""


def authored(role: str, text: str, name: str | None = None, **header: str) -> dict[str, Any]:
    return {"author": {"role": role, "name": name}, "content": texts("text", text), **header}


_BEFORE = "previous_input_messages"
_IN_HARMONY = [
    authored("user", "ask"),
    authored("assistant", "so", channel="analysis"),
    authored(
        "assistant",
        ARGUMENTS,
        channel="commentary",
        recipient="functions.find",
        content_type="json",
    ),
    authored("tool", "ok", "functions.find", channel="commentary", recipient="assistant"),
]
_IN_A_CHAT = [
    ASK,
    message("assistant", None, tool_calls=_CALLS),
    message("tool", "ok", name="find"),
]
HANDED_BACK = {
    "responses.previous-messages": Prompt(
        *response(AGAIN, **{_BEFORE: _IN_HARMONY}), [*_CALLED, ("user", "more")]
    ),
    "responses.previous-chat": Prompt(
        *response(AGAIN, **{_BEFORE: _IN_A_CHAT}), [_CALLED[0], *_CALLED[2:], ("user", "more")]
    ),
}
"""A client that keeps the conversation itself hands it back, where the server has that field."""


def prompts(engine: Subject) -> Mapping[str, Prompt]:
    hands_back = has_field(engine, "responses", _BEFORE)
    return if_spoken(PROMPTS | (HANDED_BACK if hands_back else {}))(engine)


@suite.check("REP-7", cases=prompts, **ON_GPT_OSS)
def each_part_has_its_place_in_the_prompt(engine: Subject, case: Prompt) -> Scenario:
    request = Request("", case.body, "json", route=case.route)
    rendering = Send(request, "control", about=harmony.about("a conversation", case.route))
    rules = [harmony.has_the_turns(case.turns), harmony.is_told_by("system", case.system)]
    rules.append(harmony.is_told_by("developer", case.developer))
    return after(rendering, rendered.as_text(rendering, *rules))


def on_gpt_oss(send: Send, words: str) -> Send:
    return dataclasses.replace(send, about=harmony.about(words, words.replace(" ", "-")))


EARLIER: dict[str, tuple[Turn, list[Any]]] = {
    "answered": (Turn("so", "yes"), [message("assistant", "yes"), AGAIN]),
    "called": (
        Turn("so", call=("find", {"a": 1})),
        PROMPTS["responses.called"].body["input"][1:],
    ),
}
"""What the model says, and the same as items, with the input that follows it."""


@suite.check("REP-13", cases=if_spoken(EARLIER), **ON_GPT_OSS)
def a_chain_is_the_conversation_so_far(engine: Subject, case: tuple[Turn, list[Any]]) -> Scenario:
    turn, items = case
    same: dict[str, Any] = {"says": Turn(words="b").text, "max_output_tokens": 64}
    same["tools"] = [tool("responses", "find", _SCHEMA)]
    first = stored.respond(**{**same, "says": turn.text}, input="ask")
    whole = stored.respond(input=[ASK, *items], **same)
    # The model and the engine may write the header of a call in different ways.
    leeway = 4 if turn.call else 0
    rule = reply_pairs.has_the_prompt_count_of("the whole conversation has", leeway, whole)
    own = stored.result_for(first) if turn.call else "more"
    last = stored.respond(rule, input=own, previous_response_id=stored.id_of(first), **same)
    return after(first, whole, on_gpt_oss(last, "a previous response"))


INSTRUCTIONS = {"dropped": ("do it all", None), "replaced": (None, "do it all")}
"""Those of a response, and of the next one."""


@suite.check("REP-13.instructions", cases=if_spoken(INSTRUCTIONS), **ON_GPT_OSS)
def only_its_own_instructions_hold(engine: Subject, case: tuple[Any, Any]) -> Scenario:
    old, new = case
    turn, items = EARLIER["answered"]
    same: dict[str, Any] = {"says": turn.text, "max_output_tokens": 64}
    first = stored.respond(input="ask", instructions=old, **same)
    whole = stored.respond(input=[ASK, *items], instructions=new, **same)
    rule = reply_pairs.has_the_prompt_count_of("it has with only its own instructions", 0, whole)
    previous = stored.id_of(first)
    last = stored.respond(
        rule, input="more", instructions=new, previous_response_id=previous, **same
    )
    return after(first, whole, on_gpt_oss(last, "instructions after a previous response"))


_THOUGHT = "one two three four five six seven eight"
_LENGTHS = {"chat": "max_tokens", "responses": "max_output_tokens"}
WAYS = {
    f"{route}.{how}": Asked(on=route, changes={length: 64, **changes}, config=None)
    for route, length in _LENGTHS.items()
    for how, changes in {"whole": {}, "streamed": streamed(route)}.items()
}


@suite.check("REP-4.reasoning", cases=if_spoken(WAYS), **ON_GPT_OSS)
def the_analysis_is_billed_as_reasoning(engine: Subject, case: Asked) -> Scenario:
    """Each word is a token. The message's own markers may count too, and the answer may not."""
    count = len(_THOUGHT.split())
    rule = reply_pairs.bills_the_reasoning(count, count + 6)
    send = case.send(engine, rule, says=Turn(_THOUGHT, _THOUGHT).text)
    return after(on_gpt_oss(send, "reasoning"))


_SCORED = {"include": ["message.output_text.logprobs"], "top_logprobs": 1}
OF_RESPONSES = {name: it.also(_SCORED) for name, it in WAYS.items() if it.on == "responses"}


@suite.check("REP-5", cases=if_spoken(OF_RESPONSES), **ON_GPT_OSS)
def only_the_answer_has_log_probabilities(engine: Subject, case: Asked) -> Scenario:
    turn = Turn("let me see", "it is so")
    send = case.send(engine, harmony.scores_the_tokens_of(turn.words), says=turn.text)
    return after(on_gpt_oss(send, "log-probabilities"))
