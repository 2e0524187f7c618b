"""What several guards ask of a reply."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Unsupported

# What joins or repeats the parts of a pattern, or else a part that matches one character.
_SYNTAX_OR_PART = re.compile(r"(?s)(\(\?s\)|\{[\d,]+\}|[()|*+?])|(\\.|\[(?:\\.|[^\]])+\]|.)")


def ids_of(answer: Answer) -> list[int]:
    if answer.reply.token_ids is None:
        raise Unsupported("the target does not show the IDs that were sampled")
    return list(answer.reply.token_ids)


def text_of(answer: Answer) -> str:
    """The reply's own, or else that of its IDs."""
    reply, engine = answer.reply, answer.engine
    if "text" in reply.abridged:
        raise Unsupported("the text of a reply is too long for the kit to keep")
    ids = [each for each in reply.token_ids or () if each not in engine.added]
    if reply.text or (reply.text == "" and answer.length <= 1):
        return reply.text
    if not reply.token_ids or not set(ids) <= set(engine.characters):
        raise Unsupported("the target does not show the text of a reply")
    return "".join(engine.characters[each] for each in ids)


def after_reasoning(answer: Answer) -> str:
    """A constraint holds only once the model has stopped thinking."""
    text = text_of(answer).removeprefix(answer.reply.reasoning or "")
    if answer.reply.reasoning and not text.strip():
        raise Unsupported("the model was still thinking when its reply ended")
    return text


def can_begin(pattern: str, text: str) -> bool:
    """Whether the text is the start of a match: any part of the pattern may meet the text's end.

    The `regex` package can tell that too, but a finding's script has only the standard library.
    """
    lenient = _SYNTAX_OR_PART.sub(lambda found: found[1] or rf"(?:{found[2]}|\Z)", pattern)
    return bool(re.fullmatch(lenient, text))


def output_of(answer: Answer) -> tuple[str | None, list[int]]:
    if not (answer.reply.text or answer.reply.token_ids):
        raise Unsupported("the target shows neither the text nor the IDs of a reply")
    return answer.reply.text, list(answer.reply.token_ids or ())


@rule
def samples(answer: Answer, wanted: Sequence[int]) -> None:
    expect(ids_of(answer) == list(wanted), f"the IDs {wanted}", f"sampled {ids_of(answer)}")


@rule
def never_samples(answer: Answer, banned: Collection[int]) -> None:
    ids = ids_of(answer)
    expect(set(ids).isdisjoint(banned), f"none of the IDs {banned}", f"sampled {ids}")


@rule
def same_as(answer: Answer, other: Answer) -> None:
    wanted, reply = output_of(other), answer.reply
    got = reply.text, list(reply.token_ids or ())
    expect(got == wanted, f"{wanted}, as the same request gets alone", str(got))


@rule
def differs_from(answer: Answer, other: Answer) -> None:
    got = output_of(answer)
    expect(got != output_of(other), "other output than without the parameter", str(got))


@rule
def has_length(answer: Answer, least: int, most: int) -> None:
    if least and answer.reply.text and not answer.length:
        raise Unsupported("the target does not say how many tokens a reply has")
    expect(least <= answer.length <= most, f"{least} to {most} tokens", f"{answer.length} tokens")


@rule
def fits(answer: Answer, pattern: str, most_tokens: int) -> None:
    """A reply may be unfinished if it has `most_tokens`, or if its length is not known."""
    text = after_reasoning(answer)
    partial = answer.reply.finish_reason == "length" or not 0 < answer.length < most_tokens
    holds = can_begin(pattern, text) if partial else re.fullmatch(pattern, text)
    expect(holds, "output that fits the constraint", repr(text))


@rule
def does_not_fit(answer: Answer, pattern: str) -> None:
    text = after_reasoning(answer)
    expect(not can_begin(pattern, text), "output that the constraint would change", repr(text))


@rule
def contains(answer: Answer, words: str) -> None:
    expect(words in text_of(answer), f"a text that holds {words!r}", repr(text_of(answer)))


@rule
def accepts_drafts(answer: Answer) -> None:
    count = answer.reply.drafts_accepted
    expect(count, "a drafted token in the output", "none" if count == 0 else "no word of drafts")


@rule
def is_truncated(answer: Answer, length: int) -> None:
    if (seen := answer.reply.prompt_length) is None:
        raise Unsupported("the target does not say how many tokens a prompt has")
    expect(seen <= length, f"a prompt of {length} tokens", f"{seen} tokens")
