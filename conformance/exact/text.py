"""The `text` guard: the text is the decoding of the tokens, whatever they are."""

from __future__ import annotations

import dataclasses
import json
import string
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from ..cases import prompt_rules, texts
from ..cases import unscripted_text as unscripted
from ..cases.decoding import Decoder, Part, Piece, Token
from ..cases.entries import Entry
from ..cases.subject import FAVOURED, Subject
from ..cases.suite import Rows, Suite, dotted
from ..cases.text_routes import takes
from ..cases.text_rules import keeps_its_own_logprob
from ..cases.told import Told, config_for, crossed, on_each_route

suite = Suite("text")
SIGNS = "ONE é日本語 TWO THREE 🙂"


def one_start(engine: Subject) -> dict[str, Config]:
    return {"": config_for(engine, texts.FALLBACK)}


def each_tokenizer(engine: Subject) -> dict[str, Config]:
    return {each: config_for(engine, each) for each in texts.BOTH if engine.can(Capability.EMITS)}


SCRIPTED: Any = {"needs": [Capability.EMITS, Capability.ROUTES], "oracle": "script"}
ANY_SERVER: Any = {"needs": [Capability.ROUTES], "configs": one_start}

# ---- The model is told what to say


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


@suite.check("TXT-7.spelt-alike", configs=each_tokenizer, **SCRIPTED)
def candidates_with_one_spelling_keep_the_sampled_one(engine: Subject) -> Scenario:
    """Completions key the candidates by their text, and parts of characters share theirs."""
    first, second = Decoder(engine.described).tokens(Part("語", 0, 2))
    params = {"logprobs": 2, "max_tokens": 1}
    request = Entry("completions").request(engine, params)
    request = dataclasses.replace(request, logits={first: FAVOURED, second: FAVOURED - 2})
    rules = [keeps_its_own_logprob()]
    return Scenario([_legal(request, rules, "completions", {"logprobs": 2})])


# ---- The prompt


class Truncation(NamedTuple):
    route: str
    params: Mapping[str, Any]
    as_ids: bool = False


def truncations(engine: Subject) -> Rows[Truncation]:
    table: dict[str, dict[str, Any]] = {
        "whole": {},
        "streamed": {"stream": True},
        "left": {"truncation_side": "left"},
        "right": {"truncation_side": "right"},
    }
    for route in ("completions", "chat"):
        for label, params in table.items():
            if all(takes(engine, route, each) for each in ("truncate_prompt_tokens", *params)):
                yield dotted(route, label), Truncation(route, params)
                if route == "completions" and engine.can(Capability.TOKENS):
                    yield dotted(route, label, "ids"), Truncation(route, params, as_ids=True)


@suite.check("TXT-8", cases=truncations, oracle="request", **ANY_SERVER)
def a_prompt_is_truncated(engine: Subject, case: Truncation) -> Scenario:
    prompt: Any = engine.prompt(9) if case.as_ids else "one two three four five six"
    entry = Entry(case.route, {ROUTES[case.route].texts[0]: prompt, "return_token_ids": True})
    first = 0 if case.as_ids or case.route == "chat" else None
    if first is None and engine.described.tokenizer:
        first = len(Decoder(engine.described).before_a_text)
    steps = [whole := Send(entry.request(engine), "control")]
    for limit in (4, 1, 100):
        params = {"truncate_prompt_tokens": limit, **case.params}
        usage = {"stream_options.include_usage": True} if "stream" in params else {}
        rules = [prompt_rules.keeps_that_part_of_the_prompt(whole, first)]
        steps.append(_legal(entry.request(engine, params | usage), rules, case.route, params))
    return Scenario(steps)


TO_TOKENIZE: dict[str, Sequence[Piece]] = {
    "characters": [SIGNS],
    "spaces": ["  ONE .\n\n it 's \t"],
    "added": ["ONE", Token.ADDED, " TWO", Token.SPECIAL, " THREE"],
}


@suite.check("TXT-9.tokenize", cases=TO_TOKENIZE, configs=each_tokenizer, **SCRIPTED)
def a_text_is_encoded(engine: Subject, pieces: Sequence[Piece]) -> Scenario:
    decoder, steps = Decoder(engine.described), []
    text = decoder.added_text(decoder.tokens(*pieces), skip=False)
    for special in (False, True):
        request = _to_tokenize(engine, text, add_special_tokens=special)
        rules = [prompt_rules.has_the_tokens(decoder.encode(text, special=special))]
        steps.append(_legal(request, rules, "tokenize", {"add_special_tokens": special}))
    return Scenario(steps)


@suite.check("TXT-9.detokenize", cases=TO_TOKENIZE, configs=each_tokenizer, **SCRIPTED)
def tokens_are_decoded(engine: Subject, pieces: Sequence[Piece]) -> Scenario:
    decoder = Decoder(engine.described)
    tokens = decoder.tokens("ONE", *pieces)
    right = [decoder.decode(tokens, skip=each) for each in (False, True)]
    request = Entry("detokenize").request(engine, {"tokens": tokens})
    return Scenario([_legal(request, [prompt_rules.has_one_of_the_texts(right)], "detokenize")])


CONVERSATIONS = {
    "chat": {**ROUTES["chat"].probe, "return_token_ids": True},
    "tokenize": {"messages": ROUTES["chat"].probe["messages"]},
}


@suite.check(
    "TXT-9.first-token", cases={it: it for it in CONVERSATIONS}, configs=one_start, **SCRIPTED
)
def a_conversation_begins_once(engine: Subject, route: str) -> Scenario:
    """A template writes the token that begins a text, so the tokenizer must not add another."""
    if not (first := Decoder(engine.described).before_a_text):
        raise Unsupported("the tokenizer puts no token before a text")
    request = Request("", CONVERSATIONS[route], "json", route=route)
    return Scenario([_legal(request, [prompt_rules.begins_once(first[0])], route)])


# ---- Any server, with no script


class Way(NamedTuple):
    route: str
    stream: bool

    @property
    def params(self) -> dict[str, Any]:
        return {"stream": True} if self.stream else {}


WAYS = {
    dotted(route, "streamed" if stream else "whole"): Way(route, stream)
    for route in ("completions", "chat", "messages")
    for stream in (False, True)
}


@suite.check("TXT-1.steered", cases=WAYS, oracle="reply", **ANY_SERVER)
def one_letter_comes_once_for_each_token(engine: Subject, way: Way) -> Scenario:
    request = Entry(way.route).request(engine, {"max_tokens": 8, **way.params})
    request = dataclasses.replace(request, logits={engine.letter("a"): FAVOURED})
    rules = [unscripted.has_a_letter_for_each_token()]
    return Scenario([_legal(request, rules, way.route, way.params)])


@suite.check("TXT-1.detokenized", oracle="request", **ANY_SERVER)
def the_text_is_what_the_server_detokenizes(engine: Subject) -> Scenario:
    generated = Send(engine.request("a b c", _letters(engine), max_tokens=12), "control")
    back = Request("", {"tokens": unscripted.ids_of(generated)}, "json", route="detokenize")
    return Scenario(
        [generated, _legal(back, [unscripted.has_the_text_of(generated)], "detokenize")]
    )


@suite.check("TXT-2.repeated", cases=WAYS, oracle="request", **ANY_SERVER)
def a_stop_string_from_an_earlier_reply_cuts_there(engine: Subject, way: Way) -> Plan:
    """And one that the reply only begins takes nothing from it."""

    def scenario(sampling: Mapping[str, Any]) -> Scenario:
        request = Entry(way.route).request(engine, {"max_tokens": 16, **sampling})
        request = dataclasses.replace(request, logits=_letters(engine))
        first = Send(request, "control")
        earlier = Send(request, "control", evidence=[unscripted.repeats(first)])

        def stopping(stop: Formula, holds: Formula, words: str) -> Send:
            added = {"stop_sequences" if way.route == "messages" else "stop": stop, **way.params}
            stopped = dataclasses.replace(request, params={**request.params, **added})
            about = _about(way.route, {"stop": Words(words), **way.params})
            return Send(stopped, "valid", [holds], about=about)

        inside = unscripted.a_stop_string_in(earlier)
        cut = unscripted.is_cut_at_the_stop_string(earlier, inside)
        begun = unscripted.a_stop_string_begun_by(earlier)
        kept = unscripted.keeps_an_unfinished_stop_string(earlier)
        return Scenario(
            [
                *(first, earlier),
                stopping(inside, cut, "a stop string"),
                stopping(begun, kept, "a stop string that max_tokens leaves unfinished"),
            ]
        )

    # A model with random weights says one letter over and over, unless it samples.
    seeded = [] if way.route == "messages" else [scenario({"temperature": 1, "seed": 7})]
    return FirstOf(*seeded, scenario({}))


def with_a_grammar(engine: Subject) -> Rows[Way]:
    if engine.knows("regex") or engine.knows("grammar"):
        for label, way in WAYS.items():
            if way.route != "messages" and (engine.can(Capability.STREAMING) or not way.stream):
                yield label, way


@suite.check("TXT-1.forced", cases=with_a_grammar, oracle="request")
def characters_that_a_grammar_forces_come_back(engine: Subject, way: Way) -> Scenario:
    return _forced(engine, way, SIGNS, SIGNS)


@suite.check("TXT-2.forced", cases=with_a_grammar, oracle="request")
def a_stop_string_cuts_what_a_grammar_forces(engine: Subject, way: Way) -> Scenario:
    return _forced(engine, way, "ONE TWO THREE FOUR", "ONE T", stop=["FOUR", "WO THR"])


@suite.check("TXT-6.any", oracle="reply", **ANY_SERVER)
def an_echo_begins_with_the_prompt(engine: Subject) -> Scenario:
    entry = Entry("completions", {"prompt": "one two three"})
    plain, params = Send(entry.request(engine), "control"), {"echo": True}
    rules = [unscripted.begins_with_the_prompt("one two three", plain)]
    return Scenario([plain, _legal(entry.request(engine, params), rules, "completions", params)])


@suite.check("TXT-9.round-trip", oracle="request", **ANY_SERVER)
def a_text_comes_back_from_its_tokens(engine: Subject) -> Scenario:
    there = Send(_to_tokenize(engine, SIGNS, add_special_tokens=False), "control")
    back = Request("", {"tokens": unscripted.ids_of(there)}, "json", route="detokenize")
    return Scenario([there, _legal(back, [unscripted.has_whole_characters(SIGNS)], "detokenize")])


def _forced(engine: Subject, way: Way, text: str, right: str, **params: Any) -> Scenario:
    """A grammar of one sentence is a script that any weights obey."""
    field = "regex" if engine.knows("regex") else "grammar"

    def saying(sentence: str, **more: Any) -> Request:
        grammar = sentence if field == "regex" else f'root ::= "{sentence}"'
        request = engine.request("a b c", max_tokens=64, **{field: grammar}, **more)
        return dataclasses.replace(request, form="chat" if way.route == "chat" else "plain")

    control = Send(saying("ONE TWO"), "control", evidence=[unscripted.has_the_text("ONE TWO")])
    request = dataclasses.replace(saying(text, **params), stream=way.stream)
    suspects = {field: text, **params, **way.params}
    return Scenario(
        [control, _legal(request, [unscripted.has_the_text(right)], way.route, suspects)]
    )


def _letters(engine: Subject) -> dict[int, float]:
    """Logits that leave the model the choice among the letters. None if it cannot be steered."""
    known = engine.described.characters.items() if engine.can(Capability.LOGITS) else ()
    return {token: FAVOURED for token, text in known if text in string.ascii_lowercase}


def _to_tokenize(engine: Subject, text: str, *, add_special_tokens: bool) -> Request:
    switches = dict.fromkeys(("add_special_tokens", "add_special"), add_special_tokens)
    return Entry("tokenize", switches).request(
        engine, dict.fromkeys(ROUTES["tokenize"].texts, text)
    )


def _legal(
    request: Request, rules: Sequence[Formula], route: str, params: Mapping[str, Any] | None = None
) -> Send:
    """A server may lack it. If it is served, the rules must hold."""
    return Send(request, "control", rules, about=_about(route, params or {}))


def _about(route: str, params: Mapping[str, Any]) -> dict[str, Words]:
    names = [*([] if route == "completions" else [route]), *params]
    said = (
        each if isinstance(each, Words) else f"{name}={json.dumps(each, ensure_ascii=False)}"
        for name, each in params.items()
    )
    return {"+".join(names): Words(" with ".join(said) or "an ordinary request")}
