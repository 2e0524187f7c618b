"""The requests that the guard `streams` sends both whole and streamed.

A model that takes a script is told what to say. Any other is asked, or held to a schema that
allows one answer. Stop strings are taken from what it has said without them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, Formula, Words, expect, rule
from pytest_vllm_guards.contract import Capability, Config
from pytest_vllm_guards.contract.routes import ROUTES

from .entries import in_words
from .outputs import FUNCTION, TOOL
from .scripted import PACED
from .subject import Subject
from .suite import Row, Rows
from .text_routes import GENERATE

WITH_CHOICES = ("completions", "chat")
APIS = (*WITH_CHOICES, "responses", "messages")
CHATTING = Config(task="chat")
TOOLS = {
    "chat": TOOL,
    "responses": {"type": "function", **FUNCTION},
    "messages": {"name": "f", "input_schema": FUNCTION["parameters"]},
}
NAMED = {"type": "function", "function": {"name": "f"}}
QUESTION = "Count from one to twenty in words."
_ANSWER = " one, two and three "
_WIDE = "\u00e9 \u65e5\u672c \U0001f99c\U0001fab8"
_FRAMING = '"\\\n\ndata: [DONE]\r\n\u2028\t%s'
_MIXED = "{thought}one two{call}\n{call}"
_CUTS = (5, 15, 40, 52, 95)
"""Where a letter is a token, these limits fall in the reasoning, in the text and in each call."""
# Some servers refuse several choices unless they are sampled. With so low a top_p they repeat.
_TWO = {"n": 2, "temperature": 1, "top_p": 1e-6}
_IDS = {"return_token_ids": True}


@dataclass(frozen=True, kw_only=True)
class Streamed(Row):
    config: Config | None = CHATTING
    on: str
    """One of `APIS`, or a server's token route."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """A value may be a function of the engine."""
    question: str = QUESTION
    script: str = "{thought}" + _ANSWER
    """What a model that takes a script says, with the fields of `pairing.Syntax`."""
    pace: Sequence[int] = ()
    limit: int | None = None
    stop: str = ""
    """Where the stop string is in the output: "first", "inside", or "begun" at its end."""
    cuts_a_call: bool = False
    choices: int = 1
    evidence: Sequence[Formula] = ()
    """Of the whole reply: that the engine has not passed over the fields."""
    matters: str = ""
    """As evidence too: without this field, the whole reply must be another."""
    optional: bool = False
    """A server may refuse to stream it, or end it with no output."""
    words: Sequence[str] = ()
    """What is special in it, apart from its fields."""

    @property
    def about(self) -> dict[str, Words]:
        """So that a fault of the plain stream explains the same one with more in the request."""
        names = [self.on, "stream", *self.fields, *self.words]
        shown = {name: it for name, it in self.fields.items() if name != "tools"}
        said = [in_words(shown, "as sent") if shown else "", " and ".join(self.words)]
        return {"+".join(names): Words(" with ".join(filter(None, ["a stream", *said])))}

    @property
    def has_token_data(self) -> bool:
        return self.on not in APIS or bool({"logprobs", "include", *_IDS} & {*self.fields})

    def also(self, fields: Mapping[str, Any] | None = None, **changes: Any) -> Streamed:
        """Its fields, evidence and words are added to, and the rest is replaced."""
        for name in ("evidence", "words"):
            changes[name] = (*getattr(self, name), *changes.get(name, ()))
        return replace(self, fields={**self.fields, **(fields or {})}, **changes)

    def stopped(self, where: str = "inside") -> Streamed:
        return self.also(stop=where, words=["a stop string"])

    def wide(self) -> Streamed:
        return self.also(
            question=f"Repeat this: {_WIDE} {_WIDE} {_WIDE}",
            script="{thought}" + _WIDE,
            evidence=[has_a_wide_character()],
            words=["characters of several tokens"],
        )

    def in_steps(self, *pace: int) -> Streamed:
        return self.also(pace=pace, config=PACED, words=["several tokens a step"])

    def cut_at(self, limit: int) -> Streamed:
        return self.also(limit=limit, words=["an output that meets its limit"])


Table = dict[str, Streamed]


def all_cases(engine: Subject) -> Rows[Streamed]:
    is_scripted = engine.can(Capability.SAYS)
    token_routes = [each for each in engine.described.routes if each not in ROUTES]
    if engine.described.configurable and not engine.described.routes:
        token_routes = [GENERATE]  # Such a target may start its server only for whole bodies.
    for route in (*APIS, *token_routes):
        plain = Streamed(on=route)
        table = _texts(plain) | _token_data(plain) | _echoes(plain)
        table |= (_scripted(plain) | _parsed(plain)) if is_scripted else _forced(plain)
        if engine.can(Capability.PACE):
            table |= _paced(table)
        yield from ((f"{route}.{label}", case) for label, case in table.items())


def _texts(plain: Streamed) -> Table:
    table = {
        "plain": plain,
        "wide": plain.wide(),
        "one-token": plain.cut_at(1).also(optional=True),
    }
    if plain.on != "responses":
        table |= {
            "stop": plain.stopped(),
            "stop-begun": plain.stopped("begun"),
            "stop-first": plain.stopped("first"),
        }
    if plain.on in WITH_CHOICES:
        kept = "include_stop_str_in_output"
        table["stop-kept"] = plain.stopped().also({kept: True}, matters=kept, optional=True)
    return table


def _token_data(plain: Streamed) -> Table:
    """Several choices belong here too, as each has data of its own."""
    if plain.on == "messages":
        return {}
    spellings: dict[str, dict[str, Any]] = {
        "chat": {"logprobs": True, "top_logprobs": 2},
        "responses": {"include": ["message.output_text.logprobs"], "top_logprobs": 1},
    }
    logprobs = spellings.get(plain.on, {"logprobs": 2})
    scored = plain.also(logprobs, evidence=[has_logprobs()], optional=True)
    table = {"logprobs": scored, "logprobs+wide": scored.wide()}
    if plain.on == "responses":
        return table
    table |= {
        "logprobs+stop": scored.stopped(),
        "n": plain.also(_TWO, choices=2, optional=True),
        "logprobs+n": scored.also(_TWO, choices=2),
    }
    if plain.on in WITH_CHOICES:
        with_ids = plain.also(_IDS, evidence=[has_token_ids()], optional=True)
        as_ids = "return_tokens_as_token_ids"
        table |= {
            "logprobs-0": scored.also({"top_logprobs" if plain.on == "chat" else "logprobs": 0}),
            "logprobs-as-ids": scored.also({as_ids: True}, matters=as_ids),
            "token-ids": with_ids,
            "token-ids+n+stop": with_ids.also(_TWO, choices=2).stopped(),
        }
    return table


def _echoes(plain: Streamed) -> Table:
    """Several prompts belong here too, as each has an echo of its own."""
    echo = plain.also({"echo": True}, evidence=[has_in_its_text(QUESTION)], optional=True)
    if plain.on == "chat":
        turns = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": QUESTION}]
        going_on = {"continue_final_message": True, "add_generation_prompt": False}
        return {"echo": echo.also({"messages": turns, **going_on}, script=_ANSWER)}
    if plain.on != "completions":
        return {}
    batch, scored = {"prompt": [QUESTION, "a b"]}, echo.also({"logprobs": 2})
    as_ids = replace(echo, evidence=()).also({"prompt": lambda it: it.tokens(3)}, matters="echo")
    with_ids = replace(scored, evidence=()).also(_IDS, evidence=[has_token_ids()])
    return {
        "batch": plain.also(batch, choices=2, optional=True),
        "batch+token-ids": plain.also(batch | _IDS, choices=2, evidence=[has_token_ids()]),
        "echo": echo,
        "echo+prompt-of-ids": as_ids,
        "echo+logprobs": scored,
        "echo+logprobs+stop": scored.stopped(),
        "echo+logprobs+token-ids": with_ids,
        "echo+logprobs+batch": scored.also(batch, choices=2),
        "echo+batch+n": echo.also(batch | _TWO, choices=4),
        "echo+no-token": echo.also(limit=0, words=["max_tokens=0"]),
        "echo+logprobs+no-token": scored.also(limit=0, words=["max_tokens=0"]),
    }


def _scripted(plain: Streamed) -> Table:
    table = {
        "limit": plain.cut_at(16),
        "limit+wide": plain.wide().also(script=_WIDE).cut_at(16),
        "framing": plain.also(script="{thought}a" + _FRAMING + "b", words=["line breaks"]),
        "silent": plain.also(script="", words=["a model that ends at once"]),
    }
    if plain.on in WITH_CHOICES:
        ends = {"stop_token_ids": lambda engine: [engine.letter("w")]}
        table["stop-token"] = plain.also(ends, matters="stop_token_ids", optional=True)
    return table


def _parsed(plain: Streamed) -> Table:
    if plain.on not in TOOLS:
        return {}
    tools = plain.also({"tools": [TOOLS[plain.on]]}, words=["tools"])
    call = tools.also(script="{thought}{call}", evidence=[has_calls(1)], words=["a call"])
    forced = call.also(script="{thought}{required_call}", optional=True)
    unproven = tools.also(script=_MIXED, words=["a call", "text beside it"])
    mixed = unproven.also(evidence=[has_calls(2)])
    never = {"type": "none"} if plain.on == "messages" else "none"
    table = {
        "only-reasoning": plain.also(script="{thought}", words=["nothing but reasoning"]),
        "no-call": tools.also(script="{thought}one < two"),
        "call": call,
        "call-without-arguments": call.also(script="{thought}{bare_call}", words=["no arguments"]),
        "call-then-text": call.also(script="{thought}{call} one", words=["text after it"]),
        "call-forbidden": unproven.also({"tool_choice": never}, matters="tool_choice"),
        "call-required": forced.also({"tool_choice": _required(plain.on)}),
        "mixed": mixed,
        **{f"cut-{it}": unproven.cut_at(it).also(cuts_a_call=True) for it in _CUTS},
    }
    if plain.on != "responses":
        stop = {"stop_sequences" if plain.on == "messages" else "stop": ["b c"]}
        table["stop-in-a-call"] = unproven.also(stop, matters=next(iter(stop)), cuts_a_call=True)
    if plain.on != "messages":
        for name, case in (("include_reasoning", plain), ("parallel_tool_calls", unproven)):
            table[f"no-{name}"] = case.also({name: False}, matters=name, optional=True)
    if plain.on == "chat":
        data = {"logprobs": True, "top_logprobs": 1, **_IDS}
        table |= {
            "marker-begun": tools.also(script="{thought}one <", words=["an end like a marker"]),
            "call-named": forced.also({"tool_choice": NAMED}, script="{thought}{named_call}"),
            "call+n": call.also(_TWO, choices=2, optional=True),
            "call+logprobs+token-ids": call.also(data, evidence=[has_logprobs()], optional=True),
        }
    if plain.on == "responses":
        table["schema"] = _held_to(plain, "one").also(script='{thought}"one"')
    return table


def _forced(plain: Streamed) -> Table:
    """With no script, a schema or a forced call still decides what even a random model says."""
    if plain.on not in TOOLS:
        return {}
    tools = {"tools": [TOOLS[plain.on]], "tool_choice": _required(plain.on)}
    call = plain.also(tools, question="Call f.", limit=64, evidence=[has_calls(1)], optional=True)
    if plain.on == "messages":
        return {"call": call}
    table = {"call": call, "schema+wide": _held_to(plain, _WIDE).wide()}
    if plain.on == "chat":
        words = _held_to(plain, _ANSWER)
        table |= {f"schema+stop-{it}": words.stopped(it) for it in ("inside", "begun")}
    return table


def _paced(table: Table) -> Table:
    labels = ("stop", "wide", "logprobs+stop", "echo+logprobs", "mixed", "cut-52")
    paced = {f"{it}+steps": table[it].in_steps(3, 2, 7) for it in labels if it in table}
    if "mixed" in table:
        paced["mixed+one-step"] = table["mixed"].in_steps(200)
    return paced


def _required(route: str) -> Any:
    return {"type": "any"} if route == "messages" else "required"


def _held_to(plain: Streamed, text: str) -> Streamed:
    schema = {"name": "answer", "schema": {"type": "string", "enum": [text]}}
    fields: dict[str, Any] = {"text": {"format": {"type": "json_schema", **schema}}}
    if plain.on == "chat":
        fields = {"response_format": {"type": "json_schema", "json_schema": schema}}
    return plain.also(fields, evidence=[has_in_its_text('"')], optional=True)


@rule
def has_calls(answer: Answer, count: int) -> None:
    reply = answer.reply
    holds = len(reply.calls) >= count and reply.finish_reason != "length"
    expect(holds, f"{count} whole tool calls", f"{len(reply.calls)}, and {reply.finish_reason}")


@rule
def has_logprobs(answer: Answer) -> None:
    holds = any(answer.reply.scored or ()) or '"logprob"' in (answer.reply.body or "")
    expect(holds, "log-probabilities", "none")


@rule
def has_token_ids(answer: Answer) -> None:
    expect(answer.reply.token_ids, "token IDs", "none")


@rule
def has_a_wide_character(answer: Answer) -> None:
    text = answer.reply.text or ""
    expect(not text.replace("\ufffd", "").isascii(), "a character beyond ASCII", repr(text))


@rule
def has_in_its_text(answer: Answer, part: str) -> None:
    expect(part in (answer.reply.text or ""), f"{part!r} in the text", repr(answer.reply.text))
