"""The `text` guard: the text is the decoding of the tokens, whatever they are."""

from __future__ import annotations

import dataclasses
import json
import string
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Answer, Formula, Scenario, Send, Words, expect, rule
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from ..cases import texts
from ..cases import unscripted_text as unscripted
from ..cases.decoding import Decoder, Token
from ..cases.entries import Entry
from ..cases.subject import FAVOURED, Subject
from ..cases.suite import Row, Rows, Suite, dotted
from ..cases.told import Told, config_for, crossed, on_each_route, takes

suite = Suite("text")
BODIES = [Capability.ROUTES]
SCRIPTED: Any = {"needs": [Capability.EMITS, *BODIES], "oracle": "script"}
CHAT = {"": Config(task="chat")}
SIGNS = "ONE é日本語 TWO THREE 🙂"


@suite.check("TXT-1", cases=partial(on_each_route, texts.DECODED), **SCRIPTED)
@suite.check("TXT-2", cases=partial(on_each_route, texts.STOPPED), **SCRIPTED)
@suite.check("TXT-3", cases=partial(on_each_route, texts.ENDED), **SCRIPTED)
@suite.check("TXT-4", cases=partial(on_each_route, texts.SPECIAL), **SCRIPTED)
@suite.check("TXT-5", cases=partial(on_each_route, texts.BROKEN), **SCRIPTED)
@suite.check("TXT-6", cases=partial(on_each_route, texts.ECHOED), **SCRIPTED)
def the_text_is_known_in_advance(engine: Subject, case: Told) -> Plan:
    return crossed(engine, case)


@suite.check("TXT-7", cases=partial(on_each_route, texts.SCORED), **SCRIPTED)
def so_are_the_tokens_of_the_log_probabilities(engine: Subject, case: Told) -> Plan:
    return crossed(engine, case, scored=True)


# ---- Truncation


@dataclasses.dataclass(frozen=True, kw_only=True)
class Truncation(Row):
    on: str
    params: Mapping[str, Any]
    as_ids: bool = False


def truncations(engine: Subject) -> Rows[Truncation]:
    limit = "truncate_prompt_tokens"
    table: dict[str, dict[str, Any]] = {
        "to-four": {limit: 4},
        "to-one": {limit: 1},
        "to-more": {limit: 100},
        "streamed": {limit: 4, "stream": True, "stream_options": {"include_usage": True}},
        **{side: {limit: 4, "truncation_side": side} for side in ("left", "right")},
    }
    config = config_for(engine, texts.FALLBACK) if engine.can(Capability.EMITS) else CHAT[""]
    for route in ("completions", "chat"):
        for label, params in table.items():
            if all(takes(engine, route, each) for each in params.keys() - {"stream_options"}):
                case = Truncation(on=route, params=params, config=config)
                yield dotted(route, label), case
                if route == "completions" and engine.can(Capability.TOKENS):
                    yield dotted(route, label, "ids"), dataclasses.replace(case, as_ids=True)


@rule
def keeps_that_part_of_the_prompt(answer: Answer, whole: Answer, first: int | None) -> None:
    """`first` counts the tokens that the tokenizer puts before a text, if that is known."""
    params = answer.request.params
    limit, side = params["truncate_prompt_tokens"], params.get("truncation_side")
    if whole.reply.prompt_length is None or answer.reply.prompt_length is None:
        raise Unsupported("the server does not count the prompt's tokens")
    length = min(limit, whole.reply.prompt_length)
    got = answer.reply.prompt_length
    expect(got == length, f"a prompt of {length} tokens", str(got))
    ids, kept = _prompt_ids(whole), _prompt_ids(answer)
    if ids and kept:
        # Those first tokens stay where a side is named. Without one, that is left open.
        counts = [first] if side and first is not None else [0, 1]
        right = [ids[:count] + ids[len(ids) - length + count :] for count in counts]
        right = [ids[:length]] if side == "right" else right
        expect(kept in right, f"the prompt {right[-1]}, of {ids}", str(kept))


def _prompt_ids(answer: Answer) -> list[int]:
    document = json.loads((answer.reply.events or [answer.reply.body or "{}"])[0])
    holders = [document, *(document.get("choices") or ())]
    return next(filter(None, (each.get("prompt_token_ids") for each in holders)), [])


@suite.check("TXT-8", cases=truncations, needs=BODIES, oracle="request")
def a_prompt_is_truncated(engine: Subject, case: Truncation) -> Scenario:
    prompt: Any = engine.prompt(9) if case.as_ids else "one two three four five six"
    asked = {ROUTES[case.on].texts[0]: prompt, "return_token_ids": True}
    first = None
    if case.as_ids or case.on == "chat":
        first = 0
    elif engine.described.tokenizer:
        first = _added_before(Decoder(engine.described), prompt)
    whole = Send(Entry(case.on).request(engine, asked), "control")
    request = Entry(case.on).request(engine, {**asked, **case.params})
    rules = [keeps_that_part_of_the_prompt(whole, first)]
    return Scenario([whole, Send(request, "control", rules, about=_about(case.on, case.params))])


def _added_before(decoder: Decoder, text: str) -> int:
    return decoder.encode(text, special=True).index(decoder.encode(text)[0])


# ---- The routes that tokenize and detokenize

TO_TOKENIZE = {
    "characters": [SIGNS],
    "spaces": ["  ONE .\n\n it 's \t"],
    "added": ["ONE", Token.ADDED, " TWO", Token.SPECIAL, " THREE"],
}


def awkward(engine: Subject) -> dict[str, Config]:
    return {each: config_for(engine, each) for each in texts.BOTH if engine.can(Capability.EMITS)}


@rule
def has_the_tokens(answer: Answer, tokens: Sequence[int]) -> None:
    expect(answer.reply.tokens == tokens, f"the tokens {tokens}", str(answer.reply.tokens))


@rule
def has_one_of_the_texts(answer: Answer, right: Sequence[str]) -> None:
    expect(answer.reply.text in right, f"the text {right[0]!r}", repr(answer.reply.text))


@rule
def begins_once(answer: Answer, token: int) -> None:
    ids = answer.reply.tokens or _prompt_ids(answer)
    if not ids:
        raise Unsupported("the server does not show the prompt's IDs")
    expect(ids.count(token) <= 1, f"a prompt with the ID {token} once at most", str(ids))


@suite.check("TXT-9.tokenize", cases=TO_TOKENIZE, configs=awkward, **SCRIPTED)
def a_text_is_encoded(engine: Subject, pieces: Sequence[Any]) -> Scenario:
    decoder, steps = Decoder(engine.described), []
    text = decoder.added_text(decoder.tokens(*pieces), skip=False)
    for special in (False, True):
        request = _to_tokenize(engine, text, add_special_tokens=special)
        rules = [has_the_tokens(decoder.encode(text, special=special))]
        about = _about("tokenize", {"add_special_tokens": special})
        steps.append(Send(request, "control", rules, about=about))
    return Scenario(steps)


@suite.check("TXT-9.detokenize", cases=TO_TOKENIZE, configs=awkward, **SCRIPTED)
def tokens_are_decoded(engine: Subject, pieces: Sequence[Any]) -> Scenario:
    decoder = Decoder(engine.described)
    tokens = decoder.tokens("ONE", *pieces)
    right = [decoder.decode(tokens, skip=each) for each in (False, True)]
    request = Entry("detokenize").request(engine, {"tokens": tokens})
    about = _about("detokenize", {})
    return Scenario([Send(request, "control", [has_one_of_the_texts(right)], about=about)])


def conversations(engine: Subject) -> Rows[Truncation]:
    for route in ("chat", "tokenize") if engine.can(Capability.EMITS) else ():
        yield route, Truncation(on=route, params={}, config=config_for(engine, texts.FALLBACK))


@suite.check("TXT-9.first-token", cases=conversations, **SCRIPTED)
def a_conversation_begins_once(engine: Subject, case: Truncation) -> Scenario:
    """A template writes the token that begins a text, so the tokenizer must not add another."""
    decoder = Decoder(engine.described)
    if not _added_before(decoder, "a"):
        raise Unsupported("the tokenizer puts no token before a text")
    body = {**ROUTES["chat"].probe, "return_token_ids": True}
    if case.on == "tokenize":
        body = {"messages": body["messages"]}
    rules = [begins_once(decoder.encode("a", special=True)[0])]
    request = Request("", body, "json", route=case.on)
    return Scenario([Send(request, "control", rules, about=_about(case.on, {}))])


# ---- Any server, with no script


@suite.check("TXT-9.round-trip", configs=CHAT, needs=BODIES, oracle="request")
def a_text_comes_back_from_its_tokens(engine: Subject) -> Scenario:
    there = Send(_to_tokenize(engine, SIGNS, add_special_tokens=False), "control")
    back = Request("", {"tokens": unscripted.ids_of(there)}, "json", route="detokenize")
    rules = [unscripted.has_whole_characters(SIGNS)]
    return Scenario([there, Send(back, "control", rules, about=_about("detokenize", {}))])


@suite.check("TXT-1.detokenized", configs=CHAT, needs=BODIES, oracle="request")
def the_text_is_what_the_server_detokenizes(engine: Subject) -> Scenario:
    generated = Send(engine.request("a b c", _letters(engine), max_tokens=12), "control")
    back = Request("", {"tokens": unscripted.ids_of(generated)}, "json", route="detokenize")
    rules = [unscripted.has_the_text_of(generated)]
    return Scenario([generated, Send(back, "control", rules, about=_about("completions", {}))])


WAYS = {
    dotted(route, "streamed" if stream else "whole"): (route, stream)
    for route in ("completions", "chat", "messages")
    for stream in (False, True)
}


def _twice(engine: Subject, way: tuple[str, bool], stop: Any, holds: Any) -> Plan:
    """A request is sent until its reply is seen to repeat, and then with a stop string from it."""
    route, stream = way

    def scenario(sampling: Mapping[str, Any]) -> Scenario:
        request = Entry(route).request(engine, {"max_tokens": 16, **sampling})
        request = dataclasses.replace(request, logits=_letters(engine))
        first = Send(request, "control")
        earlier = Send(request, "control", evidence=[repeats(first)])
        added = {"stop_sequences" if route == "messages" else "stop": stop(earlier)}
        added |= {"stream": True} if stream else {}
        stopped = dataclasses.replace(request, params={**request.params, **added})
        about = _about(route, {"stop": "...", **({"stream": True} if stream else {})})
        return Scenario([first, earlier, Send(stopped, "valid", [holds(earlier)], about=about)])

    # A model with random weights says one letter over and over, unless it samples.
    seeded = [] if route == "messages" else [scenario({"temperature": 1, "seed": 7})]
    return FirstOf(*seeded, scenario({}))


@rule
def repeats(answer: Answer, earlier: Answer) -> None:
    expect(answer.reply.text and answer.reply.text == earlier.reply.text, "the same text twice")


@suite.check("TXT-2.repeated", cases=WAYS, configs=CHAT, needs=BODIES, oracle="request")
def a_stop_string_from_an_earlier_reply_cuts_there(engine: Subject, way: tuple[str, bool]) -> Plan:
    def holds(earlier: Send) -> Formula:
        return unscripted.is_cut_at_the_stop_string(earlier, unscripted.a_stop_string_in(earlier))

    return _twice(engine, way, unscripted.a_stop_string_in, holds)


@suite.check("TXT-2.begun", cases=WAYS, configs=CHAT, needs=BODIES, oracle="request")
def the_start_of_a_stop_string_is_not_lost(engine: Subject, way: tuple[str, bool]) -> Plan:
    rules = unscripted.keeps_an_unfinished_stop_string
    return _twice(engine, way, unscripted.a_stop_string_begun_by, rules)


def forcings(engine: Subject) -> Rows[tuple[str, str, bool]]:
    """A grammar of one sentence is a script that any weights obey."""
    for field in [each for each in ("regex", "grammar") if engine.knows(each)][:1]:
        for form in ("plain", "chat"):
            for stream in (False, True) if engine.can(Capability.STREAMING) else (False,):
                route = "chat" if form == "chat" else "completions"
                yield dotted(route, "streamed" if stream else "whole"), (field, form, stream)


def _forced(engine: Subject, way: Any, text: str, right: str, **params: Any) -> Scenario:
    field, form, stream = way

    def saying(sentence: str) -> Request:
        grammar = sentence if field == "regex" else f'root ::= "{sentence}"'
        request = engine.request("a b c", max_tokens=64, **{field: grammar})
        return dataclasses.replace(request, form=form)

    control = Send(saying("ONE TWO"), "control", evidence=[unscripted.has_the_text("ONE TWO")])
    request = saying(text)
    request = dataclasses.replace(request, params={**request.params, **params}, stream=stream)
    about = _about("chat" if form == "chat" else "completions", {field: text, **params})
    rules = [unscripted.has_the_text(right)]
    return Scenario([control, Send(request, "control", rules, about=about)])


@suite.check("TXT-1.forced", cases=forcings, oracle="request")
def characters_that_a_grammar_forces_come_back(engine: Subject, way: Any) -> Scenario:
    return _forced(engine, way, SIGNS, SIGNS)


@suite.check("TXT-2.forced", cases=forcings, oracle="request")
def a_stop_string_cuts_what_a_grammar_forces(engine: Subject, way: Any) -> Scenario:
    return _forced(engine, way, "ONE TWO THREE FOUR", "ONE T", stop=["FOUR", "WO THR"])


@suite.check("TXT-1.steered", cases=WAYS, configs=CHAT, needs=BODIES, oracle="reply")
def one_letter_comes_once_for_each_token(engine: Subject, way: tuple[str, bool]) -> Scenario:
    route, stream = way
    changes: dict[str, Any] = {"max_tokens": 8, **({"stream": True} if stream else {})}
    request = dataclasses.replace(
        Entry(route).request(engine, changes), logits={engine.letter("a"): FAVOURED}
    )
    return Scenario([Send(request, "control", [has_a_letter_for_each_token()])])


@rule
def has_a_letter_for_each_token(answer: Answer) -> None:
    text, length = answer.reply.text or "", answer.request.params["max_tokens"]
    if set(text) != {"a"} or answer.reply.finish_reason != "length":
        raise Unsupported("the model has not kept to the letter that it was steered to")
    expect(len(text) == length, f"the text {'a' * length!r}", repr(text))


@suite.check("TXT-6.any", configs=CHAT, needs=BODIES, oracle="reply")
def an_echo_begins_with_the_prompt(engine: Subject) -> Scenario:
    entry = Entry("completions", {"prompt": "one two three"})
    plain = Send(entry.request(engine), "control")
    rules = [unscripted.begins_with_the_prompt("one two three", plain)]
    echoed = entry.request(engine, {"echo": True})
    about = _about("completions", {"echo": True})
    return Scenario([plain, Send(echoed, "control", rules, about=about)])


def _letters(engine: Subject) -> dict[int, float]:
    """Logits that leave the model the choice among the letters. None if it cannot be steered."""
    known = engine.described.characters.items() if engine.can(Capability.LOGITS) else ()
    return {token: FAVOURED for token, text in known if text in string.ascii_lowercase}


def _to_tokenize(engine: Subject, text: str, *, add_special_tokens: bool) -> Request:
    switches = dict.fromkeys(("add_special_tokens", "add_special"), add_special_tokens)
    return Entry("tokenize").request(
        engine, {**dict.fromkeys(ROUTES["tokenize"].texts, text), **switches}
    )


def _about(route: str, params: Mapping[str, Any]) -> dict[str, Words]:
    names = [*([] if route == "completions" else [route]), *params]
    said = (f"{name}={json.dumps(each, ensure_ascii=False)}" for name, each in params.items())
    return {"+".join(names): Words(" with ".join(said) or "an ordinary request")}
