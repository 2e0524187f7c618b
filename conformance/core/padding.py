"""The `padding` guard: the -1 that pads a speculative draft is never handed to a grammar."""

from __future__ import annotations

import dataclasses

from hypothesis import strategies as st

from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.checks.search import Search

from ..cases.drafts import (
    PADDING,
    UNPADDED,
    drafting,
    drafts_arrive,
    grammar_gets,
    grammar_gets_no_padding,
    grammar_gets_only,
    row_of,
    schedulers,
)
from ..cases.rules import fits, same_as, samples
from ..cases.subject import Subject
from ..cases.suite import Suite

suite = Suite("padding")

DRAFTS = {
    "trailing": "ab--",
    "last": "abc-",
    "leading": "-bcd",
    "middle": "a-cd",
    "twice": "a-c-",
    "all": "----",
    "zero-before": "a0--",
    "zero-first": "0-cd",
    "zero-after": "a-0-",
}
# Here "t" is the token that the model will really choose, and "z" one that the grammar forbids.
GUESSES = {"trailing": "tt--", "middle": "t-tt", "leading": "-zzz", "wrong": "tz--"}
CLEAN = [grammar_gets_no_padding()]


@suite.check("PAD-1", cases=DRAFTS, configs=schedulers)
def no_negative_id_reaches_a_grammar(engine: Subject, draft: str) -> Scenario:
    return Scenario([drafts_arrive(engine), Send(drafting(engine, draft), "valid", CLEAN)])


@suite.check("PAD-1.grammar-ends", configs=schedulers)
def no_negative_id_reaches_a_grammar_that_is_ending(engine: Subject) -> Scenario:
    """The drafts reach its end, and the output stops short of the end token: that is GRA-1's."""
    cases = [
        Send(drafting(engine, draft, regex=pattern, max_tokens=count), "valid", CLEAN)
        for pattern, count in (("[xy]{3}", 3), ("[xy]{3,}", 6))
        for draft in ("xx--", "y---")
    ]
    return Scenario([drafts_arrive(engine), *cases])


@suite.check("PAD-1.batch", configs=schedulers)
def no_negative_id_reaches_a_grammar_in_a_batch(engine: Subject) -> Scenario:
    drafts = [UNPADDED, DRAFTS["trailing"], DRAFTS["leading"], UNPADDED]
    batch = tuple(Send(drafting(engine, each), "valid", CLEAN) for each in drafts)
    return Scenario([drafts_arrive(engine), batch])


@suite.check("PAD-2", cases={"none": UNPADDED, "only-zero": "abc0", **DRAFTS}, configs=schedulers)
def exactly_the_draft_before_the_padding_reaches_the_grammar(
    engine: Subject, draft: str
) -> Scenario:
    prefix, sampled = row_of(engine, draft.partition("-")[0]), [engine.letter("x")]
    calls_are_seen = Send(drafting(engine, ""), "control", evidence=[grammar_gets(sampled)])
    rules = [grammar_gets(prefix), grammar_gets_only(prefix + sampled)]
    control = calls_are_seen if draft == UNPADDED else drafts_arrive(engine)
    return Scenario([control, Send(drafting(engine, draft), "valid", rules)])


@suite.check("PAD-3", cases=GUESSES, configs=schedulers)
def padding_does_not_change_the_output(engine: Subject, guess: str) -> Scenario:
    return Scenario([drafts_arrive(engine), *guessing(engine, "abcdefghijkl", guess)])


@suite.check("PAD-4", configs=schedulers)
def padding_does_not_harm_the_batch(engine: Subject) -> Scenario:
    pairs = [
        guessing(engine, "lkjihgfedcba", "tttt"),
        guessing(engine, "abcdefghijkl", "t-t-"),
        guessing(engine, "y" * 12, "tt--", constrained=False),
        guessing(engine, "ghijklabcdef", "----"),
        guessing(engine, "y" * 12, "tttt", constrained=False),
        guessing(engine, "defabcjklghi", "tttt"),
    ]
    alone, batch = zip(*pairs, strict=True)
    return Scenario([drafts_arrive(engine), *alone, batch])


@suite.check("PAD-2.search", configs=schedulers)
def search_drafts(engine: Subject) -> Search:
    symbols = "a-bcd0" if 0 in engine.described.characters else "a-bcd"
    drafts = st.lists(st.sampled_from(symbols), min_size=1, max_size=len(UNPADDED)).map("".join)
    return Search(
        drafts, lambda each: exactly_the_draft_before_the_padding_reaches_the_grammar(engine, each)
    )


def guessing(
    engine: Subject, word: str, guess: str, *, constrained: bool = True
) -> tuple[Send, Send]:
    """A request that spells the word, and the same with a drafter that knows the word."""
    # How a backend ends a grammar is not this guard's matter, so the output stops short of it.
    output = list(map(engine.letter, word[:-1]))
    request = engine.request(engine.prompt(3), engine.favouring(word[0]), max_tokens=len(output))
    rules = []
    if constrained:
        # Only the right mask at every position makes this model, which wants "z", spell the word.
        # A second choice in each place keeps a backend from forcing a longer token.
        pattern = "".join(f"[{letter}{chr(ord(letter) + 12)}]" for letter in word)
        params = {**request.params, "regex": pattern}
        request = dataclasses.replace(request, params=params, logits=engine.favouring("z" + word))
        rules = [fits(pattern, 0)]
    fixed, padded = {"-": PADDING, "z": engine.letter("z")}, output + [PADDING] * len(guess)
    drafts = [
        [fixed.get(each, padded[done + n]) for n, each in enumerate(guess)]
        for done in range(len(output) + 1)
    ]
    plain = Send(request, "control", rules, [samples(output)])
    return plain, Send(dataclasses.replace(request, drafts=drafts), "valid", [same_as(plain)])
