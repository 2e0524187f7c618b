"""The `calls` guard: calls and reasoning come back as the model said them, and as was demanded."""

from __future__ import annotations

import dataclasses
import fnmatch
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES
from pytest_vllm_guards.contract.syntaxes import ANY_PARSER, bare

from ..cases import demands, said, speeches
from ..cases.demands import FORMATS, F, G
from ..cases.entries import Changes, Entry
from ..cases.scripted import PACED
from ..cases.speeches import Speech
from ..cases.subject import Subject
from ..cases.suite import Row, Rows, Suite, dotted
from ..cases.voices import AT_ONCE, InItsVoice, Voice, streamed

suite = Suite("calls")

APIS = ("chat", "responses", "messages")
NEEDS = [Capability.ROUTES]
# Without the option `parsers`, the engine's own parsers get every speech and the others these.
FOR_EVERY_PARSER = ("mixed",)
FOR_MUCH_USED = ("mixed", "before", "opened", "then-calls")
MUCH_USED = (
    "*.qwen3*",
    "*.deepseek*",
    "*.llama3*",
    "*.mistral",
    "*.glm4*",
    "*.kimi_k2",
    "*.gemma4",
)
ON_EVERY_API = ("mixed", "no-arguments", "before", "then-words-and-call", "in-arguments")
# With these, a step ends at each place before and after a marker.
EVERY_PACE = ("two", "before", "one", "then-calls", "then-words-and-call")
PACES = [(1,), (5,), AT_ONCE]
MORE_PACES = [(2,), (3,), (7,), (11,), (4, 17), (26,)]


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
    """Those that the user has named, and one name of each other class in the engine's registry."""
    named, syntaxes = engine.described.parsers, engine.described.syntaxes
    others: dict[str, str] = {}
    for name in sorted(syntaxes, key=lambda it: not is_much_used(it)):
        if name.startswith(f"{part}.") and engine.can(Capability.PARSERS) and not named:
            others.setdefault(syntaxes[name].get("code", name), name)
    return sorted([*others.values(), *(each for each in named if each.startswith(f"{part}."))])


def pairs(engine: Subject) -> Iterator[str]:
    """A tool parser with the reasoning parser of its name, or else of its class."""
    codes = {name: each.get("code") for name, each in engine.described.syntaxes.items()}
    for call in parsers(engine, "call") if engine.can(Capability.PARSERS) else ():
        alike = [it for it in codes if codes[it] and codes[it] == codes.get(call)]
        for other in [call.replace("call.", "reasoning.", 1), *alike]:
            if other.startswith("reasoning.") and other in codes:
                yield f"{call}+{other}"
                break


def is_much_used(parser: str) -> bool:
    return any(fnmatch.fnmatch(parser.partition("+")[0], each) for each in MUCH_USED)


def scripted(engine: Subject, table: Mapping[str, Speech], others: Sequence[str]) -> Rows[Case]:
    """Each speech whole and streamed. They do not exist where the model cannot be scripted."""
    for parser in ("", *others) if engine.can(Capability.SAYS) else ():
        is_deep = not parser or bool(engine.described.parsers)
        chosen = FOR_MUCH_USED if is_much_used(parser) else FOR_EVERY_PARSER
        for label in (each for each in table if is_deep or each in chosen):
            paces = PACES + MORE_PACES if label in EVERY_PACE else PACES
            hows = {"whole": [()], "streamed": paces if is_deep else PACES[1:2]}
            for api in APIS if is_deep and label in ON_EVERY_API else APIS[:1]:
                for how, each in hows.items():
                    config = config_for(engine, parser)
                    case = Case(label=label, parser=parser, api=api, paces=each, config=config)
                    yield dotted(parser, api, label, how), case


def about(engine: Subject, case: Case, pace: Sequence[int], what: str) -> dict[str, Words]:
    """So one finding has a parser's aliases and all speeches, and a whole reply's has streams."""
    part = "reasoning" if "reasoning" in what else "call"
    names = case.parser.split("+") if case.parser else [part]
    codes = [engine.described.syntaxes.get(each, {}).get("code", each) for each in names]
    route = [] if case.api == "chat" else [case.api]
    key = "+".join([*dict.fromkeys(codes), *route, *(["stream"] if pace else [])])
    words = [case.label.replace("-", " "), case.parser, "streamed" if pace else ""]
    return {key: Words(f"{what} ({', '.join(filter(None, words))})")}


def comes_out(engine: Subject, case: Case, given: Speech, what: str) -> Plan:
    def scenarios(voice: Voice) -> Iterator[Scenario]:
        speech = voice.fitted(given)
        if "include_reasoning" in speech.beside and not knows_include_reasoning(voice):
            raise Unsupported("the engine has no field include_reasoning")
        unparsed = voice.unparsed(voice.text(speech))
        rules = [said.said_it_all(unparsed), *rules_for(speech, voice)]
        for pace in case.paces:
            request = voice.request(speech, case.api, pace)
            send = Send(request, "valid", rules, about=about(engine, case, pace, what))
            yield Scenario([unparsed, ordinary(voice, speech, case), send])

    return InItsVoice(engine, case.parser, scenarios)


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
        allowed = [f"{speech.words} {speech.after}", *([] if voice.grammar else [speech.words])]
        content = said.keeps_the_text_around(*allowed)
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


def cuts(engine: Subject) -> Rows[Case]:
    yield from scripted(engine, speeches.CUT_CALLS, parsers(engine, "call"))
    yield from scripted(engine, speeches.CUT_THOUGHTS, parsers(engine, "reasoning"))


@suite.check("CAL-4", cases=cuts, needs=NEEDS, oracle="script")
def output_that_is_cut_says_so(engine: Subject, case: Case) -> Plan:
    def scenarios(voice: Voice) -> Iterator[Scenario]:
        speech = voice.fitted((speeches.CUT_CALLS | speeches.CUT_THOUGHTS)[case.label])
        start, found, _ = voice.text(speech).partition(speech.cut_after)
        if not found:
            raise Unsupported("this model cannot write that much")
        unparsed, length = voice.unparsed(start + found), ROUTES[case.api].length
        what = f"{'a tool call' if speech.calls else 'reasoning'} that {length} cuts"
        for pace in case.paces:
            request = voice.request(speech, case.api, pace)
            limited = {**request.params, length: said.tokens_before_the_end(unparsed)}
            request = dataclasses.replace(request, params=limited)
            send = Send(
                request, "valid", rules_if_cut(speech), about=about(engine, case, pace, what)
            )
            # The reason is the server's doing, whichever parser it has.
            words = Words(what)
            key = "+".join([case.api, *(["stream"] if pace else [])])
            reason = Send(request, "valid", [said.finishes_with("length")], about={key: words})
            yield Scenario([unparsed, ordinary(voice, speech, case), send])
            yield Scenario([unparsed, reason])

    return InItsVoice(engine, case.parser, scenarios)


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
_MOST_TOKENS = 200


def demanding(engine: Subject, labels: Sequence[str], *, of_each: Sequence[str] = ()) -> Rows[Case]:
    """The first three labels on every API. `of_each` are for the parsers that the user names."""
    named = [each for each in engine.described.parsers if each.startswith("call.")]
    for parser in ("", *named):
        for place, label in enumerate(of_each if parser else labels):
            is_common = place < 3 and not parser
            for api in APIS if is_common else APIS[:1]:
                for how, paces in {"whole": [()], "streamed": [(3,), AT_ONCE]}.items():
                    config = config_for(engine, parser)
                    case = Case(label=label, parser=parser, api=api, paces=paces, config=config)
                    yield dotted(parser, api, label, how), case


def unscripted(engine: Subject, case: Case, changes: Changes, rule: Formula, field: str) -> Plan:
    """The prompt asks for nothing of the kind, so a model that obeys was made to."""
    pace, api = case.paces[0], case.api
    more = {ROUTES[api].length: _MOST_TOKENS, **(streamed(api) if pace else {})}
    request = Entry(api).request(engine, {**changes, **more})
    send = Send(request, "either", [rule], about=about_a_demand(case, pace, field))
    return Scenario([engine.plain(), send])


def about_a_demand(case: Case, pace: Sequence[int], field: str) -> dict[str, Words]:
    key = "+".join([field, case.api, case.parser, "stream" if pace else ""])
    words = [case.label.replace("-", " "), case.parser, "streamed" if pace else ""]
    return {key: Words(f"{field} ({', '.join(filter(None, words))})")}


def told(
    voice: Voice, case: Case, speech: Speech, changes: Changes, pace: Sequence[int]
) -> Request:
    speech = dataclasses.replace(speech, thought="hm" if voice.thinkings else "")
    most = len(voice.text(speech).encode()) + _MOST_TOKENS // 2
    return voice.request(speech, case.api, pace, {**changes, ROUTES[case.api].length: most})


def in_its_grammar(voice: Voice) -> Voice:
    if voice.syntax is None:
        raise Unsupported("no well-formed call is known for this parser")
    return dataclasses.replace(voice, syntax=voice.grammar or voice.syntax)


@suite.check(
    "CAL-5",
    cases=lambda it: (
        demanding(it, [*CHOICES], of_each=[*CHOICES]) if it.can(Capability.SAYS) else ()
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
            rules += [said.said_it_all(unparsed), said.has_calls(calls), said.has_content("")]
            rules += [said.finishes_with("tool_calls", "stop"), said.tells_its_calls_apart()]
        about = about_a_demand(case, pace, "tool_choice")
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
    rule = demands.calls_as_chosen([*allowed], 1)
    return unscripted(engine, case, demands.offering(case.api, choice), rule, "tool_choice")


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
            about = about_a_demand(case, pace, "parallel_tool_calls")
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


@suite.check(
    "CAL-7",
    cases=lambda it: formats(it) if it.can(Capability.SAYS) else (),
    needs=NEEDS,
    oracle="script",
)
def the_answer_has_the_demanded_format(engine: Subject, case: Case) -> Plan:
    schema, fitting, defiant = FORMATS[case.label]
    changes = demands.formatted(case.api, schema)

    def scenarios(voice: Voice) -> Iterator[Scenario]:
        voice = dataclasses.replace(voice, syntax=None)
        for pace in case.paces:
            about = about_a_demand(case, pace, "response_format")
            for value in (fitting, defiant):
                words = bare(value)
                request = told(voice, case, Speech(words=words), changes, pace)
                unparsed, rules = voice.unparsed(request.says), [demands.fits_the_format(schema)]
                if value is fitting:
                    rules += [said.said_it_all(unparsed), said.has_content(words)]
                yield Scenario([unparsed, Send(request, "either", rules, about=about)])

    return InItsVoice(engine, case.parser, scenarios)


@suite.check(
    "CAL-7.unscripted",
    cases=lambda it: () if it.can(Capability.SAYS) else formats(it),
    needs=NEEDS,
    oracle="reply",
)
def any_model_is_held_to_the_format(engine: Subject, case: Case) -> Plan:
    schema = FORMATS[case.label].schema
    rule = demands.fits_the_format(schema)
    return unscripted(engine, case, demands.formatted(case.api, schema), rule, "response_format")
