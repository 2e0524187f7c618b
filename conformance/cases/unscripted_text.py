"""What must hold of the text of any server, whose model the kit cannot script.

Real weights may answer the same request in two ways, so a reply that merely differs fails nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, expect, formula, rule
from pytest_vllm_guards.contract import Unsupported

from .decoding import BROKEN

_STOP_LENGTH = 3


@formula
def a_stop_string_in(earlier: Answer) -> list[str]:
    """Of the letters that stand together in its text, those that come last for the first time."""
    text = earlier.reply.text or ""
    if earlier.reply.reasoning:
        raise Unsupported("the model reasons, and engines differ on stop strings there")
    if len(text) < earlier.length - 1:  # Letters that stand together may not have been said so.
        raise Unsupported("the server has dropped some of what the model said")
    pieces = (text[at : at + _STOP_LENGTH] for at in range(len(text) - _STOP_LENGTH))
    words = [each for each in pieces if each.isascii() and each.isalpha()]
    if not words:
        raise Unsupported("the model says no letters of which to make a stop string")
    return [max(words, key=text.index)]


@formula
def a_stop_string_begun_by(earlier: Answer) -> list[str]:
    return [(earlier.reply.text or "")[-_STOP_LENGTH:] + "#~#"]


@formula
def ids_of(earlier: Answer) -> Sequence[int]:
    ids = earlier.reply.tokens or earlier.reply.token_ids
    if not ids:
        raise Unsupported("the server does not show token IDs")
    return ids


@rule
def repeats(answer: Answer, earlier: Answer) -> None:
    expect(answer.reply.text and answer.reply.text == earlier.reply.text, "the same text twice")


@rule
def is_cut_at_the_stop_string(answer: Answer, earlier: Answer, stops: Sequence[str]) -> None:
    """White space at the ends is left aside, as parsers of chat trim it."""
    whole, text, (stop,) = earlier.reply.text or "", answer.reply.text or "", stops
    before = whole.partition(stop)[0]
    expected = f"the text {before!r}, which comes before the stop string"
    expect(stop not in text, expected, repr(text))
    if text.strip() != before.strip():
        has_leaked = len(text) > len(before) and whole.startswith(text)
        expect(not (has_leaked and answer.reply.finish_reason == "stop"), expected, repr(text))
        raise Unsupported("the model's output does not repeat")
    reason = answer.reply.finish_reason
    expect(reason == "stop", "the finish reason stop", str(reason))


@rule
def keeps_an_unfinished_stop_string(answer: Answer, earlier: Answer) -> None:
    whole, text = (earlier.reply.text or "").strip(), (answer.reply.text or "").strip()
    if text != whole:
        is_held = whole.startswith(text) and len(whole) - len(text) >= _STOP_LENGTH
        is_as_long = answer.reply.finish_reason == earlier.reply.finish_reason == "length"
        expect(not (is_held and is_as_long), f"the text {whole!r}", repr(text))
        raise Unsupported("the model's output does not repeat")


@rule
def has_the_text_of(answer: Answer, generated: Answer) -> None:
    """`answer` is from the route that detokenizes, which may spell special tokens out."""
    text, decoded = (_bare(each.reply.text) for each in (generated, answer))
    if generated.reply.finish_reason != "length" or not (decoded.isascii() and decoded.isalpha()):
        raise Unsupported("the model has not kept to letters")
    expect(text == decoded, f"the text {decoded!r} for its tokens", repr(text))


@rule
def has_a_letter_for_each_token(answer: Answer) -> None:
    text, length = answer.reply.text or "", as_request(answer.request).params["max_tokens"]
    if set(text) != {"a"} or answer.reply.finish_reason != "length":
        raise Unsupported("the model has not kept to the letter that it was steered to")
    expect(len(text) == length, f"the text {'a' * length!r}", repr(text))


@rule
def has_the_text(answer: Answer, text: str) -> None:
    got = answer.reply.text or ""
    if answer.reply.reasoning or answer.reply.finish_reason == "length":
        raise Unsupported("the model has not come to the end of what it must say")
    expect(got.strip() == text.strip(), f"the text {text!r}", repr(got))


@rule
def has_whole_characters(answer: Answer, text: str) -> None:
    """A tokenizer may lack a character or change it, but does not break it."""
    got = answer.reply.text or ""
    is_garbled = BROKEN in got or text[-1].encode().decode("latin-1") in got
    expect(not is_garbled, f"the text {text!r}", repr(got))
    if got.strip() != text:
        raise Unsupported(f"the tokenizer turns {text!r} into {got!r}")


@rule
def begins_with_the_prompt(answer: Answer, prompt: str, plain: Answer) -> None:
    text = answer.reply.text or ""
    is_claimed = "echo" in answer.engine.fields and "echo" not in answer.engine.unclaimed
    if text == plain.reply.text and not is_claimed:
        raise Unsupported("the server does not say that it has echo, and passes it over")
    expect(text.startswith(prompt), f"a text that begins with {prompt!r}", repr(text))


def _bare(text: str | None) -> str:
    return (text or "").strip()
