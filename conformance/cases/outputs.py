"""What a model may say to its tool and reasoning parsers: whole, cut short and malformed.

The kit knows no parser by name. The model first says a call in each syntax, and the one that comes
back as a call is the parser's own. A stream hands the parser one token at a time.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send, Words, expect, formula, rule
from pytest_vllm_guards.contract import Config, Request, Unsupported
from pytest_vllm_guards.contract.syntaxes import CALLS, MARKER, REASONINGS, THOUGHT

from .entries import Entry
from .rules import contains
from .subject import Subject
from .suite import Row, Rows

FUNCTION = {
    "name": "f",
    "parameters": {"type": "object", "properties": {"a": {"type": "string"}}},
}
TOOL = {"type": "function", "function": FUNCTION}
# A server with only a reasoning parser refuses tools.
_ENTRIES = {
    "call": Entry("chat", {"tools": [TOOL], "max_tokens": 200}),
    "reasoning": Entry("chat", {"max_tokens": 200}),
}
# A parser may swallow all that was said. The count of tokens then shows that there was output.
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
EACH_SYNTAX = "each-syntax"
_ANSWER, _CUTS = "done", 12

Change = Callable[[str], str]


def _swap(old: str, new: str) -> Change:
    return lambda text: text.replace(old, new)


def _cut(twelfths: int) -> Change:
    return lambda text: text[: max(1, len(text) * twelfths // _CUTS)]


def _markers(change: Callable[[list[str]], list[str]]) -> Change:
    def changed(text: str) -> str:
        markers = iter(change(MARKER.findall(text)))
        return MARKER.sub(lambda _: next(markers, ""), text)

    return changed


WELL_FORMED: dict[str, Change] = {
    "whole": lambda text: text,
    "astral": _swap("b c", "b \u00e9\U0001f600"),
    "brackets": _swap("b c", "b }] c"),
}
_ANY: dict[str, Change] = {
    **{f"cut-{each}": _cut(each) for each in range(1, _CUTS)},
    "last-letter-cut": lambda text: text[:-1],
    "twice": lambda text: text * 2,
    "among-words": lambda text: f"a {text} b",
    "inside-itself": lambda text: text[: len(text) // 2] + text + text[len(text) // 2 :],
    "no-start": _markers(lambda markers: ["", *markers[1:]]),
    "no-end": _markers(lambda markers: markers[:-1]),
    "end-first": _markers(lambda markers: markers[::-1]),
    "markers-alone": lambda text: "".join(MARKER.findall(text)) or " ",
}
MALFORMED: dict[str, dict[str, Change]] = {
    "reasoning": {**_ANY, "blank": _swap(THOUGHT, "")},
    "call": {
        **_ANY,
        "no-quotes": _swap('"', ""),
        "single-quotes": _swap('"', "'"),
        "no-braces": _swap("}", ""),
        "more-braces": _swap("}", "}}"),
        "no-name": _swap('"name"', '"b"'),
        "null-name": _swap('"f"', "null"),
        "number-name": _swap('"f"', "5"),
        "other-name": lambda text: text.replace('"f"', '"g"').replace("=f>", "=g>"),
        "no-arguments": lambda text: text.replace('"arguments"', '"b"').replace(
            '"parameters"', '"b"'
        ),
        **{
            f"arguments-{label}": _swap('{"a": "b c"}', value)
            for label, value in {
                "null": "null",
                "list": "[1]",
                "text": '"b"',
                "empty": "{}",
            }.items()
        },
        **{
            f"value-{label}": _swap("b c", value)
            for label, value in {
                "quote": 'b"c',
                "backslash": "b\\",
                "line-break": "b\nc",
                "surrogate": "\\ud800",
            }.items()
        },
        "value-nan": _swap('"b c"', "NaN"),
    },
}


@dataclasses.dataclass(frozen=True)
class Saying(Row):
    parser: str
    part: str
    label: str


def sayings(engine: Subject) -> Rows[Saying]:
    for parser in ("", *engine.described.parsers):
        config = Config(task="chat", parser=parser)
        for part in (each for each in MALFORMED if parser.startswith(each) or not parser):
            sound = WELL_FORMED if part == "call" else ["whole"]
            for label in (EACH_SYNTAX, *sound, *MALFORMED[part]):
                yield f"{parser or part}.{label}", Saying(parser, part, label, config=config)


def takes_each_syntax(engine: Subject, parser: str, part: str) -> Scenario:
    """The other checks have these as controls, where a refusal would show nothing."""
    saying = functools.partial(_saying, engine, part)
    controls = [engine.plain(), Send(saying(_ANSWER), "control", evidence=[contains(_ANSWER)])]
    texts: dict[str, Any] = {label: text + _ANSWER for label, text in REASONINGS.items()}
    if part == "call":
        controls += (thoughts := _thoughts(engine, part))
        texts = {label: joined(own_reasoning(*thoughts), text) for label, text in CALLS.items()}
    whole, streamed = (
        [Send(saying(it, **how), "valid", about=_about(parser, part, k)) for k, it in texts.items()]
        for how in ({}, STREAMED)
    )
    # It cannot be sent unless a parser has read one of them.
    own = changed((own_call if part == "call" else own_reasoning)(*whole), part, "whole")
    return Scenario([*controls, *whole, *streamed, Send(saying(own), "valid")])


def is_parsed(engine: Subject, parser: str, part: str, label: str) -> Scenario:
    saying = functools.partial(_saying, engine, part)
    thoughts = _thoughts(engine, part)
    opening, trials = own_reasoning(*thoughts), []
    if part == "call":
        trials = [Send(saying(joined(opening, each)), "control") for each in CALLS.values()]
        said = joined(opening, changed(own_call(*trials), part, label))
    else:
        said = joined(changed(opening, part, label), _ANSWER if label == "whole" else "")
    about = _about(parser, part, label)
    whole = Send(saying(said), "valid", about=about)
    rules = [agrees_with(whole)] if label in WELL_FORMED else []
    streamed = Send(saying(said, **STREAMED), "valid", rules, about=about)
    return Scenario([engine.plain(), *thoughts, *trials, whole, streamed])


def _thoughts(engine: Subject, part: str) -> list[Send]:
    return [Send(_saying(engine, part, each + _ANSWER), "control") for each in REASONINGS.values()]


def _saying(engine: Subject, part: str, text: Any, **changes: Any) -> Request:
    return dataclasses.replace(_ENTRIES[part].request(engine, changes), says=text)


def _about(parser: str, part: str, label: str) -> dict[str, Words]:
    what = "a tool call" if part == "call" else "reasoning"
    how = ", ".join(filter(None, [label.replace("-", " "), parser.partition(".")[2]]))
    return {parser or part: Words(f"model output with {what} ({how})")}


@formula
def own_reasoning(*answers: Answer) -> str:
    """Empty where no reasoning parser is on."""
    replies = zip(REASONINGS.values(), (each.reply for each in answers), strict=True)
    return next((text for text, it in replies if (it.reasoning or "").strip() == THOUGHT), "")


@formula
def own_call(*answers: Answer) -> str:
    replies = zip(CALLS.values(), answers, strict=True)
    own = [(text, it) for text, it in replies if _calls(it) == [("f", {"a": "b c"})]]
    # A parser may also find its call among words that mean nothing to it.
    return min(own, key=lambda each: len(each[1].reply.text or ""), default=("",))[0]


@formula
def changed(text: str, part: str, label: str) -> str:
    if not text:
        raise Unsupported(
            f"no parser of the engine reads a {part} in any syntax that the kit knows"
        )
    return {**WELL_FORMED, **MALFORMED[part]}[label](text)


@formula
def joined(first: str, second: str) -> str:
    return first + second


@rule
def agrees_with(answer: Answer, whole: Answer) -> None:
    def shown(each: Answer) -> tuple[object, ...]:
        texts = (each.reply.reasoning, each.reply.text)
        return _calls(each), *("".join((it or "").split()) for it in texts)

    expect(shown(answer) == shown(whole), f"{shown(whole)}, as unstreamed", str(shown(answer)))


def _calls(answer: Answer) -> list[tuple[str, Any]]:
    def read(arguments: str) -> Any:
        try:
            return json.loads(arguments)
        except ValueError:
            return arguments

    return [(name, read(arguments)) for name, arguments in answer.reply.calls]
