"""The `calls` guard: calls and reasoning come back as the model said them, and as was demanded."""

from __future__ import annotations

import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES
from pytest_vllm_guards.contract.syntaxes import ANY_PARSER, bare

from ..cases import demands, harmony, rendered, said, speeches, tool_kinds
from ..cases.beginnings import AsItsGrammarBegins
from ..cases.demands import FORMATS, F, G
from ..cases.entries import Changes, Entry
from ..cases.harmony import Turn
from ..cases.scripted import PACED
from ..cases.speeches import Speech
from ..cases.subject import Subject
from ..cases.suite import Row, Rows, Suite, dotted
from ..cases.voices import AT_ONCE, InItsVoice, Voice, streamed, tool

suite = Suite("calls")

APIS = ("chat", "responses", "messages")
NEEDS = [Capability.ROUTES]
# The parsers that the engine is started with, and those that the user names, get every speech.
# If the user names none, those of much-used models get a few. So do further names of a parser.
MUCH_USED = re.compile(
    r"\.(qwen3|deepseek.?[rv][134][12]?$|llama3|mistral|glm|kimi_k2|gemma4|pythonic)"
)
FEW = ("mixed", "before", "then-calls")
ON_EVERY_API = ("mixed", "no-arguments", "then-words-and-call", "in-arguments", "after-a-call")
IN_EVERY_PACE = ("two", "before", "one", "then-words-and-call")
USUAL_PACE = (3,)
"""A real token has about as many letters."""
PACES = [(7,), AT_ONCE]
MORE_PACES = [(2,), (5,), (11,), (4, 17), (26,)]
"""With these, a step ends at each place near a marker."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Case(Row):
    label: str
    parser: str = ""
    """Empty for those that the engine is started with."""
    api: str = "chat"
    paces: Sequence[Sequence[int]] = ((),)
    """An empty one is a whole reply."""


def config_for(engine: Subject, parser: str = "") -> Config:
    config = PACED if engine.can(Capability.PACE) else Config(task="chat")
    switches = parser and engine.can(Capability.PARSERS)
    return dataclasses.replace(config, parser=ANY_PARSER if switches else parser)


def parsers(engine: Subject, part: str) -> list[str]:
    """Those that the user has named, or else the much-used ones of the engine's registry."""
    names = engine.described.parsers
    if not names and engine.can(Capability.PARSERS):
        names = without_aliases(engine, [*filter(MUCH_USED.search, engine.described.syntaxes)])
    return sorted(each for each in names if each.startswith(f"{part}."))


def without_aliases(engine: Subject, names: Sequence[str]) -> list[str]:
    found: dict[tuple[str, str], str] = {}
    for name in names:
        learnt = engine.described.syntaxes.get(name, {})
        found.setdefault((name.partition(".")[0], learnt.get("code", name)), name)
    return [*found.values()]


def pairs(engine: Subject) -> Iterator[str]:
    """A tool parser with the reasoning parser of its name, or else of its class."""
    codes = {name: each.get("code") for name, each in engine.described.syntaxes.items()}
    for call in parsers(engine, "call") if engine.can(Capability.PARSERS) else ():
        alike = [it for it in codes if codes[it] and codes[it] == codes.get(call)]
        for other in [call.replace("call.", "reasoning.", 1), *alike]:
            if other.startswith("reasoning.") and other in codes:
                yield f"{call}+{other}"
                break


def ways(paces: Sequence[Sequence[int]]) -> dict[str, Sequence[Sequence[int]]]:
    return {"whole": [()], "streamed": paces}


def scripted(engine: Subject, table: Mapping[str, Speech], others: Sequence[str]) -> Rows[Case]:
    """Each speech whole and streamed. They do not exist where the model cannot be scripted."""
    deep = {"", *without_aliases(engine, engine.described.parsers)}
    for parser in ("", *others) if engine.can(Capability.SAYS) else ():
        is_deep, config = parser.partition("+")[0] in deep, config_for(engine, parser)
        for label in (each for each in table if is_deep or each in FEW):
            for api in APIS if is_deep and label in ON_EVERY_API else APIS[:1]:
                hows = ways([USUAL_PACE if is_deep else (7,)])
                if is_deep and label in IN_EVERY_PACE and api == "chat":
                    hows["by-token"] = [(1,)]
                    hows["in-steps"] = [*PACES, *([] if parser else MORE_PACES)]
                for how, each in hows.items():
                    case = Case(label=label, parser=parser, api=api, paces=each, config=config)
                    yield dotted(parser, api, label, how), case


def about(engine: Subject, case: Case, speech: Speech, what: str) -> dict[str, Words]:
    """One finding then holds a parser's aliases and speeches, and that of whole replies streams."""
    names = (case.parser or ("reasoning" if speech.thought else "call")).split("+")
    codes = [engine.described.syntaxes.get(each, {}).get("code", each) for each in names]
    marker = "marker" if speeches.OWN_END in str(speech.calls) else ""
    own = [speech.topic] if speech.topic else [*codes, *speech.beside, marker]
    return suspects(case, what, *own)


def suspects(case: Case, what: str, *more: str) -> dict[str, Words]:
    """A fault with fewer of these explains one with more."""
    stream = "streamed" if case.paces[0] else ""
    key = "+".join(filter(None, [*more, "" if case.api == "chat" else case.api, stream]))
    words = filter(None, [case.label.replace("-", " "), case.parser, stream])
    return {key or "chat": Words(f"{what} ({', '.join(words)})")}


def comes_out(engine: Subject, case: Case, given: Speech, what: str) -> Plan:
    def scenarios(voice: Voice) -> Iterator[Scenario]:
        if given.schema.get("required"):  # It is strict.
            if not voice.grammar:
                raise Unsupported("the parser does not tell the grammar of a strict tool")
            voice = in_its_grammar(voice)
        speech = voice.fitted(given)
        if "include_reasoning" in speech.beside and not knows_include_reasoning(voice):
            raise Unsupported("the engine has no field include_reasoning")
        unparsed = voice.unparsed(voice.text(speech))
        rules = [said.said_it_all(unparsed), *rules_for(speech, voice)]
        requests = (voice.request(speech, case.api, pace) for pace in case.paces)
        sends = (
            Send(it, "valid", rules, about=about(engine, case, given, what)) for it in requests
        )
        yield Scenario([ordinary(voice, speech, case), *sends, unparsed])

    return InItsVoice(engine, case.parser, scenarios, given.opened)


def knows_include_reasoning(voice: Voice) -> bool:
    return voice.engine.described.name == "vllm"


def ordinary(voice: Voice, speech: Speech, case: Case) -> Send:
    """An engine that refuses it lacks the API, or the field."""
    plain = Speech(words="a", beside=speech.beside, opened=speech.opened)
    return Send(voice.request(plain, case.api), "ordinary")


def rules_for(speech: Speech, voice: Voice) -> list[Formula]:
    thought = speech.thought if speech.beside.get("include_reasoning", True) else ""
    content = said.has_content(speech.words)
    if speech.after:
        # Unless its grammar lets the model go on after a call, an engine may stop reading there.
        allowed = [f"{speech.words}\0{speech.after}", *([] if voice.grammar else [speech.words])]
        content = said.has_content(*allowed)
    return [
        said.has_calls(list(speech.calls)),
        said.has_reasoning(thought),
        content,
        said.finishes_with("tool_calls" if speech.calls else "stop"),
        said.tells_its_calls_apart(),
    ]


@suite.check(
    "CAL-1",
    cases=lambda it: scripted(it, speeches.CALLS, parsers(it, "call")),
    needs=NEEDS,
    oracle="script",
)
def calls_come_out_as_they_were_made(engine: Subject, case: Case) -> Plan:
    return comes_out(engine, case, speeches.CALLS[case.label], "a tool call")


def kinds_of_tool(engine: Subject) -> Rows[Case]:
    if engine.can(Capability.SAYS) and engine.can(Capability.TEMPLATE):
        for label, (how, paces) in itertools.product(tool_kinds.KINDS, ways([(1,), (7,)]).items()):
            case = Case(label=label, api="responses", paces=paces, config=config_for(engine))
            yield dotted(label, how), case


@suite.check("CAL-1.responses.kind", cases=kinds_of_tool, needs=NEEDS, oracle="script")
def a_call_comes_out_as_an_item_of_its_tools_kind(engine: Subject, case: Case) -> Scenario:
    def calling(kind: tool_kinds.Kind, pace: Sequence[int] = ()) -> Request:
        body = {**kind.body, "max_output_tokens": _MOST_TOKENS, "stream": bool(pace)}
        return Voice(engine, "").saying(Entry("responses").request(engine, body), kind.says, pace)

    kind, plain = tool_kinds.KINDS[case.label], tool_kinds.PLAIN
    parses = Send(calling(plain), "control", evidence=[tool_kinds.has_the_item(plain.item)])
    rendering = Send(Entry("render_responses").request(engine, kind.body), "control")
    offers = [rendered.spells(each) for each in kind.offer]
    shown = dataclasses.replace(rendered.as_text(rendering), evidence=offers)
    rules, suspect = [tool_kinds.has_the_item(kind.item)], suspects(case, "a tool call", case.label)
    sends = (Send(calling(kind, pace), "valid", rules, about=suspect) for pace in case.paces)
    return Scenario([parses, rendering, shown, *sends])


@suite.check(
    "CAL-2",
    cases=lambda it: scripted(it, speeches.WORDS, parsers(it, "call")),
    needs=NEEDS,
    oracle="script",
)
def no_text_is_lost_and_no_marker_leaks(engine: Subject, case: Case) -> Plan:
    return comes_out(engine, case, speeches.WORDS[case.label], "text from a model with tools")


def thoughts(engine: Subject) -> Rows[Case]:
    yield from scripted(engine, speeches.THOUGHTS, parsers(engine, "reasoning"))
    yield from scripted(engine, speeches.THOUGHTS_AND_CALLS, [*pairs(engine)])


@suite.check("CAL-3", cases=thoughts, needs=NEEDS, oracle="script")
def reasoning_comes_apart_from_the_answer(engine: Subject, case: Case) -> Plan:
    speech = (speeches.THOUGHTS | speeches.THOUGHTS_AND_CALLS)[case.label]
    return comes_out(engine, case, speech, "output with reasoning")


def switches(engine: Subject) -> Rows[Case]:
    table = {"mixed": Speech()}
    for name, case in scripted(engine, table, [*parsers(engine, "reasoning"), *pairs(engine)]):
        if case.api == "chat" and case.paces[0]:
            yield name.replace("mixed", "answer"), dataclasses.replace(case, label="switched-off")


@suite.check("CAL-3.switched-off", cases=switches, needs=NEEDS, oracle="script")
def with_reasoning_off_a_stream_has_none(engine: Subject, case: Case) -> Plan:
    """Not every model has the switch. The whole reply shows whether its parser knows one."""

    def scenarios(voice: Voice) -> Iterator[Scenario]:
        if voice.thinking is None:
            raise Unsupported("no reasoning is known that the parser reads")
        closed = voice.thinking.opening + voice.thinking.closing
        off = {"enable_thinking": False, "thinking": False, "reply_begins": closed}
        voice, speech = dataclasses.replace(voice, thinking=None), Speech(words="it is so")
        if voice.syntax:
            speech = voice.fitted(Speech(speeches.ONE))
        changes, rules = {"chat_template_kwargs": off}, rules_for(speech, voice)
        whole = Send(voice.request(speech, changes=changes), "control", evidence=rules)
        request = voice.request(speech, pace=case.paces[0], changes=changes)
        suspect = about(engine, case, Speech(thought="a", beside=changes), "output")
        yield Scenario([whole, Send(request, "valid", rules, about=suspect)])

    return InItsVoice(engine, case.parser, scenarios)


def cuts(engine: Subject) -> Rows[Case]:
    yield from scripted(engine, speeches.CUT_CALLS, parsers(engine, "call"))
    yield from scripted(engine, speeches.CUT_THOUGHTS, parsers(engine, "reasoning"))


@suite.check("CAL-4", cases=cuts, needs=NEEDS, oracle="script")
def output_that_is_cut_says_so(engine: Subject, case: Case) -> Plan:
    def scenarios(voice: Voice) -> Iterator[Scenario]:
        speech = voice.fitted((speeches.CUT_CALLS | speeches.CUT_THOUGHTS)[case.label])
        unparsed, length = voice.unparsed(before_the_cut(voice, speech)), ROUTES[case.api].length
        what = f"{'a tool call' if speech.calls else 'reasoning'} that {length} cuts"
        request = voice.request(speech, case.api, case.paces[0])
        limited = {**request.params, length: said.tokens_before_the_end(unparsed)}
        request = dataclasses.replace(request, params=limited)
        controls = [unparsed, ordinary(voice, speech, case)]
        rules, suspect = rules_if_cut(speech), about(engine, case, speech, what)
        yield Scenario([*controls, Send(request, "valid", rules, about=suspect)])
        # The reason is the server's doing, whichever parser it has.
        rules, suspect = [said.finishes_with("length")], suspects(case, what, length)
        yield Scenario([*controls, Send(request, "valid", rules, about=suspect)])

    return InItsVoice(engine, case.parser, scenarios)


def before_the_cut(voice: Voice, speech: Speech) -> str:
    if speech.cut_after == speeches.OWN_END and voice.syntax:
        first = dataclasses.replace(speech, calls=speech.calls[:1])
        return voice.text(first).removesuffix(voice.syntax.closing)
    start, found, _ = voice.text(speech).partition(speech.cut_after)
    if not found:
        raise Unsupported("this model cannot write that much")
    return start + found


def rules_if_cut(speech: Speech) -> list[Formula]:
    def kept(text: str) -> str:
        return "".join(text.partition(speech.cut_after)[:2])

    if speech.cut_after in speech.thought:
        return [said.has_reasoning(kept(speech.thought)), said.has_content("")]
    if speech.cut_after in speech.words:
        rules = [said.has_calls([]), said.has_content(kept(speech.words))]
        return [*rules, said.has_reasoning(speech.thought)]
    return [said.invents_nothing(list(speech.calls), speech.words)]


# What the request demands, what the model would say, and which tools it may call.
CHOICES: dict[str, tuple[str, Speech, str]] = {
    "required": ("required", Speech([F, G]), "fg"),
    "named": ("named", Speech([G]), "g"),
    "none": ("none", Speech([F]), ""),
    "required-defied": ("required", Speech(words="no"), "fg"),
    "named-defied": ("named", Speech([F]), "g"),
    "allowed-defied": ("allowed", Speech([F]), "g"),
    "strict-defied": ("auto", Speech([("f", {"a": "tan"})]), "fg"),
}
_MOST_TOKENS, _THOUGHT = 200, "hm"


def demanding(engine: Subject, labels: Sequence[str], *, of_each: Sequence[str] = ()) -> Rows[Case]:
    """The first three labels on every API. `of_each` are for the parsers that the user names."""
    named = [
        it for it in without_aliases(engine, engine.described.parsers) if it.startswith("call.")
    ]
    for parser in ("", *named):
        for place, label in enumerate(of_each if parser else labels):
            is_common = place < 3 and not parser
            for api in APIS if is_common else APIS[:1]:
                for how, paces in ways([(7,)]).items():
                    config = config_for(engine, parser)
                    case = Case(label=label, parser=parser, api=api, paces=paces, config=config)
                    yield dotted(parser, api, label, how), case


def unscripted(engine: Subject, case: Case, changes: Changes, field: str, *rules: Formula) -> Plan:
    """The prompt asks for nothing of the kind, so a model that obeys was made to."""
    pace, api = case.paces[0], case.api
    more = {ROUTES[api].length: _MOST_TOKENS, **(streamed(api) if pace else {})}
    request = Entry(api).request(engine, {**changes, **more})
    send = Send(request, "either", rules, about=suspects(case, field, field, case.parser))
    return Scenario([engine.plain(), send])


def told(
    voice: Voice, case: Case, speech: Speech, changes: Changes, pace: Sequence[int]
) -> Request:
    speech = dataclasses.replace(speech, thought=_THOUGHT if voice.thinking else "")
    most = len(voice.text(speech).encode()) + _MOST_TOKENS // 2
    return voice.request(speech, case.api, pace, {**changes, ROUTES[case.api].length: most})


def in_its_grammar(voice: Voice) -> Voice:
    if voice.syntax is None:
        raise voice.without_calls
    return dataclasses.replace(voice, syntax=voice.grammar or voice.syntax)


@suite.check(
    "CAL-5",
    cases=lambda it: (
        demanding(it, [*CHOICES], of_each=["required", "named", "none", "named-defied"])
        if it.can(Capability.SAYS)
        else ()
    ),
    needs=NEEDS,
    oracle="script",
)
def tool_choice_is_obeyed(engine: Subject, case: Case) -> Plan:
    choice, speech, allowed = CHOICES[case.label]
    changes, is_defied = demands.offering(case.api, choice), case.label.endswith("defied")

    def scenario(voice: Voice, speech: Speech, calls: Any, pace: Sequence[int]) -> Scenario:
        request = told(voice, case, speech, changes, pace)
        unparsed = voice.unparsed(request.says)
        rules = [demands.calls_as_chosen([*allowed], int(choice != "auto"))]
        if choice == "none":
            rules = [demands.calls_nothing()]
        elif not is_defied:
            rules += [said.said_it_all(unparsed), said.began_as_told(calls[0])]
            rules += [said.has_calls(calls), said.has_content("")]
            # OpenAI's own API ends a forced call with `stop`. Anthropic's does not.
            reasons = ["tool_calls"] if case.api == "messages" else ["tool_calls", "stop"]
            rules += [said.finishes_with(*reasons), said.tells_its_calls_apart()]
        about = suspects(case, "tool_choice", "tool_choice", case.parser)
        return Scenario([unparsed, Send(request, "either", rules, about=about)])

    def plans(voice: Voice) -> Iterator[Plan]:
        voice = in_its_grammar(voice)
        calls = list(voice.fitted(speech).calls)
        spoken = [dataclasses.replace(speech, calls=calls)]
        if choice in ("required", "named") and not is_defied:
            # Where a parser has no grammar, engines make the model write bare JSON.
            listed = [{"name": name, "parameters": arguments} for name, arguments in calls]
            spoken += [Speech(words=json.dumps(each)) for each in (listed, calls[0][1])]
        for pace in case.paces:
            yield FirstOf(*(scenario(voice, each, calls, pace) for each in spoken))

    return InItsVoice(engine, case.parser, plans)


@suite.check(
    "CAL-5.unscripted",
    cases=lambda it: () if it.can(Capability.SAYS) else demanding(it, ["required", "named"]),
    needs=NEEDS,
    oracle="reply",
)
def any_model_is_made_to_call(engine: Subject, case: Case) -> Plan:
    choice, _, allowed = CHOICES[case.label]
    rules = demands.calls_as_chosen([*allowed], 1), said.tells_its_calls_apart()
    return unscripted(engine, case, demands.offering(case.api, choice), "tool_choice", *rules)


@suite.check(
    "CAL-6",
    cases=lambda it: (
        demanding(it, ["auto", "required"], of_each=["auto"]) if it.can(Capability.SAYS) else ()
    ),
    needs=NEEDS,
    oracle="script",
)
def parallel_calls_can_be_forbidden(engine: Subject, case: Case) -> Plan:
    changes = demands.offering(case.api, case.label, parallel=False)

    def scenarios(voice: Voice) -> Iterator[Scenario]:
        voice = in_its_grammar(voice)
        if len(voice.fitted(Speech([F, G])).calls) == 1:
            raise Unsupported("this model makes one call at a time")
        for pace in case.paces:
            request = told(voice, case, Speech([F, G]), changes, pace)
            about = suspects(case, "parallel_tool_calls", "parallel_tool_calls", case.parser)
            yield Scenario(
                [engine.plain(), Send(request, "either", [demands.calls_once()], about=about)]
            )

    return InItsVoice(engine, case.parser, scenarios)


def formats(engine: Subject) -> Rows[Case]:
    for name, case in demanding(engine, [*FORMATS]):
        is_common = case.label in ("object", "any-object")
        is_offered = (case.api, case.label) != ("messages", "any-object")
        if is_offered and (is_common or (case.api == "chat" and not case.paces[0])):
            yield name, case
        if (
            case.label == "enum"
            and case.api == "chat"
            and case.paces[0]
            and engine.can(Capability.PACE)
        ):
            # The reasoning ends at each place in a draft.
            paces = [(3,), (4,), (5,), AT_ONCE]
            yield name.replace("streamed", "in-steps"), dataclasses.replace(case, paces=paces)


@suite.check(
    "CAL-7",
    cases=lambda it: formats(it) if it.can(Capability.SAYS) else (),
    needs=NEEDS,
    oracle="script",
)
def the_answer_has_the_demanded_format(engine: Subject, case: Case) -> Plan:
    schema, fitting, defiant = FORMATS[case.label]
    changes = demands.formatted(case.api, schema)

    def scenarios(voice: Voice, gap: str = "") -> Iterator[Scenario]:
        voice = dataclasses.replace(voice, syntax=None)
        first = [said.could_reason(_THOUGHT)] if voice.thinking else []
        for pace in case.paces:
            about = suspects(case, "response_format", "response_format", case.parser)
            for value in (fitting, defiant):
                words = bare(value)
                request = told(voice, case, Speech(words=gap + words), changes, pace)
                unparsed, rules = voice.unparsed(request.says), [demands.fits_the_format(schema)]
                if value is fitting:
                    rules += [said.said_it_all(unparsed), said.has_content(words)]
                yield Scenario([unparsed, Send(request, "either", [*first, *rules], about=about)])

    def without_reasoning(voice: Voice) -> Iterator[Scenario]:
        return scenarios(dataclasses.replace(voice, thinking=None))

    ways_to_begin = scenarios, partial(scenarios, gap="\n\n"), without_reasoning
    return AsItsGrammarBegins(*(InItsVoice(engine, case.parser, it) for it in ways_to_begin))


@suite.check(
    "CAL-7.unscripted",
    cases=lambda it: () if it.can(Capability.SAYS) else formats(it),
    needs=NEEDS,
    oracle="reply",
)
def any_model_is_held_to_the_format(engine: Subject, case: Case) -> Plan:
    schema = FORMATS[case.label].schema
    rule = demands.fits_the_format(schema)
    return unscripted(engine, case, demands.formatted(case.api, schema), "response_format", rule)


_NESTED = {"town": "Köln", "days": [1, 2.5], "more": {"quote": 'a "b"\n'}}
_WIDE = "naïve 日本語 🦀"
TURNS = {
    "CAL-1": {
        "call": Turn("let me see", call=("f", _NESTED)),
        "named-first": Turn("let me see", call=("f", {"a": 1}), header=harmony.AFTER_THE_ROLE),
        "no-arguments": Turn(call=("get_it", {})),
    },
    "CAL-2": {
        "answer": Turn(words="it is so"),
        "preamble": Turn("let me see", "I will look", ("f", {"a": 1})),
    },
    "CAL-3": {"one": Turn("let me see", "it is so"), "wide": Turn(_WIDE, f"{_WIDE}!")},
}
CUT_TURNS = {"thought": Turn("let me see"), "answer": Turn("let me see", "it is so")}


def on_gpt_oss(table: Mapping[str, Turn]) -> Callable[[Subject], Rows[Case]]:
    def rows(engine: Subject) -> Rows[Case]:
        for label, api in itertools.product(table if harmony.is_spoken_by(engine) else (), APIS):
            for how, paces in ways([(1,), (16,)]).items():
                case = Case(label=label, api=api, paces=paces, config=harmony.CONFIG)
                yield dotted(harmony.FAMILY, api, label, how), case

    return rows


def in_harmony(engine: Subject, case: Case, turn: Turn, says: str, most: Any) -> list[Send]:
    """Each must be read as this turn. It ends for its length unless the model says just that."""
    body = {"tools": [tool(case.api, name, {"type": "object"}) for name in ("f", "get_it")]}
    reason = "length" if says != turn.text else "tool_calls" if turn.call else "stop"
    rules = [said.has_calls([turn.call] if turn.call else []), said.has_reasoning(turn.thought)]
    rules += [said.has_content(turn.words), said.finishes_with(reason)]
    rules.append(said.tells_its_calls_apart())
    sends = []
    for pace in case.paces:
        request = Entry(case.api).request(engine, body | (streamed(case.api) if pace else {}))
        params = {**request.params, ROUTES[case.api].length: most}
        request = dataclasses.replace(request, params=params, says=says, pace=pace)
        how = [case.api, *(["streamed"] if pace else [])]
        words = f"output ({', '.join([case.label.replace('-', ' '), *how])})"
        sends.append(Send(request, "valid", rules, about=harmony.about(words, *how)))
    return sends


@suite.check("CAL-1", cases=on_gpt_oss(TURNS["CAL-1"]), needs=NEEDS, oracle="script")
@suite.check("CAL-2", cases=on_gpt_oss(TURNS["CAL-2"]), needs=NEEDS, oracle="script")
@suite.check("CAL-3", cases=on_gpt_oss(TURNS["CAL-3"]), needs=NEEDS, oracle="script")
def each_channel_of_harmony_comes_out_in_its_place(engine: Subject, case: Case) -> Scenario:
    (turn,) = (table[case.label] for table in TURNS.values() if case.label in table)
    return Scenario([engine.plain(), *in_harmony(engine, case, turn, turn.text, _MOST_TOKENS)])


@suite.check("CAL-4", cases=on_gpt_oss(CUT_TURNS), needs=NEEDS, oracle="script")
def a_message_of_harmony_that_is_cut_is_kept(engine: Subject, case: Case) -> Scenario:
    turn = CUT_TURNS[case.label]
    counted = Send(dataclasses.replace(engine.request(max_tokens=64), says=turn.text), "control")
    most = said.tokens_before_the_end(counted)
    return Scenario([counted, *in_harmony(engine, case, turn, f"{turn.text} and more", most)])
