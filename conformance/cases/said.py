"""Rules for a reply to a model that was told what to say."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, expect, formula, rule
from pytest_vllm_guards.contract import Choice, Unsupported

NO_ROOM_TO_REASON = "the engine's grammar did not let the model reason first"
_BENT = "the engine's grammar did not let the model say what it was told to"


def choices_of(answer: Answer) -> Sequence[Choice]:
    if not answer.reply.choices or {"text", "choices"} & {*answer.reply.abridged}:
        raise Unsupported("the target does not show the whole reply")
    return answer.reply.choices


def content_of(choice: Choice) -> str:
    """APIs leave the white space at its ends open."""
    return (choice.text or "").replace(choice.reasoning or "", "", 1).strip()


def calls_of(answer: Answer, choice: Choice) -> list[tuple[str, Any]]:
    """Arguments that are no JSON stay text. Only a chat's stream must spell out empty ones."""
    empty = "" if as_request(answer.request).route == "chat" else "{}"
    return [(name, from_json(arguments or empty)) for name, arguments in choice.calls]


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def is_same(one: Any, other: Any) -> bool:
    """As JSON values: 1 equals 1.0, and differs from true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(one[it], other[it]) for it in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


@formula
def tokens_before_the_end(answer: Answer) -> int:
    return answer.length - 1


@rule
def said_it_all(answer: Answer, unconstrained: Answer) -> None:
    """Or the right reply is not known. Where a grammar bars its token, a model takes ID 0."""
    choices, stray = choices_of(answer), answer.engine.characters.get(0, "\0")
    has_strayed = stray in str(choices) and stray not in as_request(answer.request).says
    if has_strayed or (len(choices) == 1 and answer.length != unconstrained.length):
        raise Unsupported(_BENT)


@rule
def could_reason(answer: Answer, thought: str) -> None:
    """An engine may hold the output to its grammar from the first token."""
    if any((each.reasoning or "").strip() != thought for each in choices_of(answer)):
        raise Unsupported(NO_ROOM_TO_REASON)


@rule
def began_as_told(answer: Answer, first: tuple[str, Any]) -> None:
    """A grammar of another syntax may bend the output, and leave its length as it is."""
    if not all(is_same(calls_of(answer, each)[:1], [first]) for each in choices_of(answer)):
        raise Unsupported(_BENT)


@rule
def has_calls(answer: Answer, wanted: Sequence[tuple[str, Any]]) -> None:
    for choice in choices_of(answer):
        got = calls_of(answer, choice)
        expected = f"the calls that the model made, {list(wanted)}"
        expect(is_same(got, wanted), expected, f"{got}, and the text {content_of(choice)!r}")


@rule
def has_content(answer: Answer, *allowed: str) -> None:
    """A NUL in a text stands for a call, which may leave any white space behind."""
    patterns = [r"\s*".join(map(re.escape, each.strip().split("\0"))) for each in allowed]
    expected = f"the text that the model wrote, {allowed[0].replace(chr(0), ' ')!r}"
    for got in map(content_of, choices_of(answer)):
        expect(any(re.fullmatch(each, got) for each in patterns), expected, repr(got))


@rule
def has_reasoning(answer: Answer, wanted: str) -> None:
    for choice in choices_of(answer):
        got = (choice.reasoning or "").strip()
        expected = f"the model's reasoning, {wanted!r}" if wanted else "no reasoning"
        expect(got == wanted.strip(), expected, f"{got!r}, and the text {content_of(choice)!r}")


@rule
def finishes_with(answer: Answer, *reasons: str) -> None:
    """In a chat's words. A response has no reason of its own for calls."""
    if as_request(answer.request).route == "responses":
        reasons = tuple("stop" if each == "tool_calls" else each for each in reasons)
    for got in (each.finish_reason for each in choices_of(answer)):
        expect(got in reasons, f"the finish reason {reasons[0]!r}", repr(got))


@rule
def invents_nothing(answer: Answer, begun: Sequence[tuple[str, Any]], words: str) -> None:
    """The last call was cut. It may come as text, in part, or not at all."""
    for choice in choices_of(answer):
        got = calls_of(answer, choice)
        names, whole = [name for name, _ in got], got[: len(begun) - 1]
        holds = names == [name for name, _ in begun[: len(got)]]
        holds = holds and is_same(whole, begun[: len(whole)])
        expect(holds, f"only calls that the model had begun, {list(begun)}", str(got))
        content = content_of(choice)
        expect(content.startswith(words), f"the text before the call, {words!r}", repr(content))


@rule
def tells_its_calls_apart(answer: Answer) -> None:
    """A client answers a call by its ID, and puts a stream's pieces together by their index."""
    for number, choice in enumerate(choices_of(answer)):
        pieces = list(_pieces_of_calls(answer, number))
        ids = [each for _, each in pieces if each]
        holds = len(set(ids)) == len(choice.calls)
        expect(holds, "one ID of its own for each call", f"{ids} for {len(choice.calls)} calls")
        indices = list(dict.fromkeys(index for index, _ in pieces))
        holds = indices == list(range(len(choice.calls)))
        expect(holds, "calls that are numbered from 0, in order", f"the indices {indices}")


def _pieces_of_calls(answer: Answer, number: int) -> Iterator[tuple[Any, Any]]:
    """The index and the ID of each, in that choice."""
    reply = answer.reply
    if "events" in reply.abridged or (reply.events is None and "body" in reply.abridged):
        raise Unsupported("the reply is too long for the kit to keep")
    texts = [reply.body or "{}"] if reply.events is None else reply.events
    calls: list[Any] = []
    for part in (each for each in map(from_json, texts) if isinstance(each, dict)):
        for choice in (it for it in part.get("choices") or () if it.get("index", 0) == number):
            deltas = (choice.get("delta") or {}).get("tool_calls") or ()
            yield from ((each.get("index"), each.get("id")) for each in deltas)
            calls += (choice.get("message") or {}).get("tool_calls") or ()
        blocks = [part.get("content_block"), *(part.get("content") or part.get("output") or ())]
        if part.get("type") == "response.output_item.added":
            blocks.append(part.get("item"))
        calls += (it for it in blocks if it and it.get("type") in ("tool_use", "function_call"))
    yield from enumerate(each.get("call_id", each.get("id")) for each in calls)
