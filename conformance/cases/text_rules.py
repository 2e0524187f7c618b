"""What must hold of a reply whose tokens are known."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Choice, Unsupported

from .decoding import BROKEN, Ending
from .text_routes import TAKE_IDS

_EVEN_ODDS = -0.69  # The logarithm of a half.
_ESCAPES = (BROKEN, "bytes:", "\\x", "<0x")


@dataclasses.dataclass(frozen=True)
class Right:
    """All that a reply may be."""

    endings: Sequence[Ending]
    echoes: Sequence[Sequence[str]]
    """For each choice, what may stand before its output."""
    ignored: str = ""
    """Characters of which engines write more or fewer."""


@dataclasses.dataclass(frozen=True)
class Run:
    """Tokens that end where a character does."""

    tokens: Sequence[int]
    spellings: Sequence[str]


class Entry(NamedTuple):
    """A token, as it comes with its log-probability."""

    token: Any
    data: Sequence[int] | None
    offset: int | None
    likeliest: Any
    """How it is spelt as the likeliest token at its place, if it is that."""


@rule
def is_the_decoding(answer: Answer, right: Right, plain: Answer | None) -> None:
    """Of several right texts, an engine must keep to the one that it gave the `plain` request."""
    endings = right.endings
    if plain and plain.reply.text is not None:
        endings = [each for each in endings if each.text == plain.reply.text] or endings
    for choice, echoes in zip(_choices(answer, len(right.echoes)), right.echoes, strict=True):
        text = _less(choice.text, right.ignored)
        fitting = [
            each
            for each in endings
            if any(_less(echo + each.text, right.ignored) == text for echo in echoes)
        ]
        expect(fitting, f"the text {echoes[0] + endings[0].text!r}", repr(choice.text))
        reasons = sorted({reason for each in fitting for reason in each.reasons})
        expect(
            choice.finish_reason in reasons,
            f"the finish reason {' or '.join(reasons)}",
            f"{choice.finish_reason}, after {choice.text!r}",
        )


@rule
def has_no_token_past_its_end(answer: Answer, right: Right) -> None:
    most = max(each.length for each in right.endings)
    choices, usage = _choices(answer, len(right.echoes)), answer.reply.usage or {}
    billed = usage.get("completion_tokens") or usage.get("output_tokens") or 0
    length = max(-(-billed // len(choices)), *(len(each.token_ids or ()) for each in choices))
    expect(length <= most, f"an output of at most {most} tokens", str(length))


@rule
def spells_its_tokens(
    answer: Answer, runs: Sequence[Sequence[Run]], spare: int, as_ids: bool
) -> None:
    """`runs` are for each choice. All but its last `spare` tokens must have an entry."""
    for entries, own in zip(_entries(answer, len(runs)), runs, strict=True):
        count = sum(len(each.tokens) for each in own)
        spelt = repr([each.token for each in entries])
        expect(count - spare <= len(entries) <= count, f"entries for {count} tokens", spelt)
        for run, some in _paired(own, entries):
            tokens = [each.token for each in some]
            if as_ids:
                named = [f"token_id:{each}" for each in run.tokens]
                expect(tokens == named, f"the tokens {named}", repr(tokens))
            else:
                expect(_spell(tokens, run), f"tokens that spell {run.spellings[0]!r}", spelt)
        for each in entries:
            if each.likeliest is not None:
                expected = "the same spelling of a token among the likeliest"
                expect(each.likeliest == each.token, expected, repr([each.token, each.likeliest]))


@rule
def gives_the_bytes_of_its_tokens(answer: Answer, runs: Sequence[Sequence[Run]]) -> None:
    for entries, own in zip(_entries(answer, len(runs)), runs, strict=True):
        for run, some in _paired(own, entries):
            if any(each.data is not None for each in some):
                data = bytes(byte for each in some for byte in each.data or ())
                expected = f"bytes that join to {run.spellings[0]!r}"
                expect(data in map(str.encode, run.spellings), expected, repr(data))


@rule
def keeps_its_own_logprob(answer: Answer) -> None:
    """Of a whole completion. The API always has the sampled token among the candidates."""
    given = json.loads(answer.reply.body or "{}").get("choices", [{}])[0].get("logprobs") or {}
    columns = (given.get(each) or () for each in ("tokens", "token_logprobs", "top_logprobs"))
    rows = [(own, top[token]) for token, own, top in zip(*columns, strict=False) if token in top]
    if not rows:
        raise Unsupported("the reply does not list the sampled token among its candidates")
    for own, listed in rows:
        expected = "the sampled token's own log-probability among the candidates"
        expect(listed >= own - 1e-3, expected, f"{listed} in place of {own}")


@rule
def gives_the_offsets_of_its_tokens(answer: Answer, prompts: Sequence[str]) -> None:
    """They may count from the start of the text or of the prompt, and by the text or the tokens."""
    choices = _choices(answer, len(prompts))
    for entries, choice, prompt in zip(
        _entries(answer, len(prompts)), choices, prompts, strict=True
    ):
        offsets = [each.offset for each in entries if each.offset is not None]
        if not offsets or max(offsets) < 0:  # So a server says that it has none.
            continue
        first = (
            0 if as_request(answer.request).params.get("echo") or offsets[0] == 0 else len(prompt)
        )
        tokens = [str(each.token) for each in entries]
        counted = list(itertools.accumulate(map(len, tokens), initial=first))[:-1]
        is_by_text = offsets == sorted(offsets) and all(
            choice.text.startswith(token, offset - first)
            for token, offset in zip(tokens, offsets, strict=False)
            if token.isascii() and token.strip().isalpha() and token in choice.text
        )
        has_words = any(each.strip().isalpha() and each in choice.text for each in tokens)
        expect(
            offsets == counted or (has_words and is_by_text),
            f"the text_offset {counted}",
            f"{offsets} for {tokens}",
        )


def _choices(answer: Answer, count: int) -> Sequence[Choice]:
    if as_request(answer.request).route in TAKE_IDS and '"text"' not in (answer.reply.body or ""):
        raise Unsupported("the route gives only token IDs")
    choices = answer.reply.choices or ()
    expect(len(choices) == count, f"{count} choices", str(len(choices)))
    return choices


def _less(text: str, characters: str) -> str:
    return text.translate(dict.fromkeys(map(ord, characters)))


def _spell(tokens: Sequence[Any], run: Run) -> bool:
    """No document says how to write a part of a character, so only other text is wrong there."""
    joined = "".join(map(str, tokens))
    if joined in run.spellings or len(tokens) == 1:
        return joined in run.spellings
    as_latin = run.spellings[0].encode().decode("latin-1")
    return not joined.strip() or joined == as_latin or any(each in joined for each in _ESCAPES)


def _paired(runs: Sequence[Run], entries: Sequence[Entry]) -> Iterator[tuple[Run, list[Entry]]]:
    left = iter(entries)
    for run in runs:
        if len(some := list(itertools.islice(left, len(run.tokens)))) == len(run.tokens):
            yield run, some


def _entries(answer: Answer, count: int) -> list[list[Entry]]:
    """For each choice."""
    reply, found = answer.reply, [list[Entry]() for _ in range(count)]
    if {"body", "events"} & {*reply.abridged} or not reply.body:
        raise Unsupported("the reply's body is not to be seen")
    for data in reply.events or [reply.body]:
        document = json.loads(data) if data.strip() not in ("", "[DONE]") else {}
        holders = list(document.get("choices") or ())
        holders += [it for each in document.get("output") or () for it in each.get("content") or ()]
        if document.get("type") == "response.output_text.delta":
            holders.append(document)
        for holder in holders:
            found[(holder.get("index") or 0) % count] += _read(holder.get("logprobs") or [])
    if not any(found):
        raise Unsupported("the reply has no log-probabilities")
    return found


def _read(logprobs: Any) -> Iterator[Entry]:
    """Completions give columns, and the others an entry for each token."""
    if isinstance(logprobs, dict) and logprobs.get("tokens"):
        names = ("tokens", "token_logprobs", "text_offset", "top_logprobs")
        for token, own, offset, top in itertools.zip_longest(
            *(logprobs.get(it) or () for it in names)
        ):
            is_likeliest = top and own is not None and own > _EVEN_ODDS  # A prompt's may not be.
            yield Entry(token, None, offset, max(top, key=top.get) if is_likeliest else None)
        return
    for each in logprobs if isinstance(logprobs, list) else logprobs.get("content") or ():
        top = each.get("top_logprobs") or [{}]
        yield Entry(each.get("token"), each.get("bytes"), None, top[0].get("token"))
