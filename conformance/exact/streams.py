"""The `streams` guard: a stream is well-formed and, put together, equals the whole reply."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words
from pytest_vllm_guards.contract import Capability, Config
from pytest_vllm_guards.contract.routes import ROUTES

from ..cases import clients, events, lifecycles, wholes
from ..cases.bodies import WHOLE_BODIES
from ..cases.bulk import in_bulk
from ..cases.entries import Changes, Entry
from ..cases.pairing import Pair, Syntax
from ..cases.streamed import APIS, CHATTING, WITH_CHOICES, Streamed, all_cases
from ..cases.subject import Subject
from ..cases.suite import Row, Rows, Suite

suite = Suite("streams")


def cases_named(*labels: str, routes: Sequence[str] = ()) -> Callable[[Subject], Rows[Streamed]]:
    def cases(engine: Subject) -> Rows[Streamed]:
        for name, case in all_cases(engine):
            if name.partition(".")[2] in labels and (case.on in routes or not routes):
                yield name, case

    return cases


def well_formed(engine: Subject, case: Streamed, rules: Sequence[Formula]) -> Plan:
    return Pair(engine, case, lambda syntax, earlier: rules)


def compared(engine: Subject, case: Streamed, *rules: Callable[..., Formula]) -> Plan:
    return Pair(engine, case, lambda _, earlier: [it(*earlier) for it in rules], compares=True)


# The clients are slow, so they get one stream of each shape.
SHAPES = cases_named(
    *("plain", "one-token", "stop-first", "silent", "framing", "logprobs", "n", "echo+logprobs"),
    *("call", "call-without-arguments", "call-named", "call+n", "mixed+steps", "cut-52", "schema"),
    routes=APIS,
)


@suite.check("STR-1", cases=SHAPES, needs=WHOLE_BODIES, oracle="types")
def the_official_client_reads_it(engine: Subject, case: Streamed) -> Plan:
    rules = [clients.client_can_read(), clients.has_the_clients_types()]
    if case.on in ("chat", "messages"):
        rules.append(clients.client_gets_what_was_sent())
    if case.on == "chat":
        rules = [events.opens_its_choices_in_order(), *rules, clients.client_gets_one_role()]
    return well_formed(engine, case, rules)


FRAMING = {
    "type": events.is_an_event_stream(),
    "names": events.names_its_events(),
    "end": events.closes_once(),
    "id": events.is_one_reply(),
}
FRAMED = cases_named("plain", "one-token", "stop-first", "framing", "n", "batch", "call")


@suite.check("STR-2", cases=FRAMED, needs=WHOLE_BODIES, oracle="reply")
def it_is_the_events_of_one_reply(engine: Subject, case: Streamed) -> Plan:
    return well_formed(engine, case, list(FRAMING.values()))


LIFE_CYCLES = {
    "completions": {"finish": events.finishes_each_choice_once()},
    "chat": {
        "finish": events.finishes_each_choice_once(),
        "role": events.opens_with_the_role(),
        "calls": events.introduces_each_call(),
    },
    "responses": {
        "numbers": lifecycles.numbers_its_events(),
        "items": lifecycles.adds_each_item_before_its_events(),
        "item-ids": lifecycles.names_the_item_of_each_event(),
        "parts": lifecycles.adds_each_part_before_its_text(),
        "done": lifecycles.is_done_with_what_it_wrote(),
        "output": lifecycles.ends_with_the_items_that_it_streamed(),
        "output-ids": lifecycles.keeps_the_ids_of_its_items(),
        "status": lifecycles.closes_as_its_status_says(),
    },
    "messages": {
        "blocks": lifecycles.starts_each_block_before_its_deltas(),
        "deltas": lifecycles.has_deltas_that_fit_their_block(),
        "stop": lifecycles.says_why_it_stopped(),
    },
}


@suite.check("STR-3", cases=all_cases, needs=WHOLE_BODIES, oracle="reply")
def its_parts_begin_and_end(engine: Subject, case: Streamed) -> Plan:
    if case.on not in APIS:
        rules = [events.finishes_each_choice_once(), events.takes_no_text_back()]
        return well_formed(engine, case, rules)
    each_choice = [events.has_each_choice(case.choices)] if case.on in WITH_CHOICES else []
    return well_formed(engine, case, [*each_choice, *LIFE_CYCLES[case.on].values()])


# The same rules judge the streams of all other checks.
for label, framing in FRAMING.items():
    in_bulk(suite, f"STR-2.any.{label}", framing, {route: {"stream": True} for route in APIS})
for route, cycle in LIFE_CYCLES.items():
    for label, step in cycle.items():
        in_bulk(suite, f"STR-3.any.{label}", step, {route: {"stream": True}})


@dataclass(frozen=True, kw_only=True)
class Counted(Row):
    config: Config | None = CHATTING
    case: Streamed
    options: Changes
    rule: Formula


def usage_cases(engine: Subject) -> Rows[Counted]:
    running = {"include_usage": True, "continuous_usage_stats": True}
    crossed = ("plain", "n", "token-ids+n+stop", "call", "echo+batch+n", "echo+no-token")
    table: dict[str, tuple[Changes, Formula, Sequence[str]]] = {
        "asked": ({"include_usage": True}, events.ends_with_its_usage(), crossed),
        "unasked": ({}, events.has_no_usage_chunk(), ["plain"]),
        "declined": ({"include_usage": False}, events.has_no_usage_chunk(), ["plain"]),
        "running": (running, events.counts_as_it_goes(), [*crossed[:-1], "stop+steps"]),
    }
    for label, (options, rule, labels) in table.items():
        for name, case in cases_named(*labels, routes=WITH_CHOICES)(engine):
            counted = Counted(config=case.config, case=case, options=options, rule=rule)
            yield f"{name}.{label}", counted


@suite.check("STR-4", cases=usage_cases, needs=WHOLE_BODIES, oracle="reply")
def its_usage_is_as_asked(engine: Subject, counted: Counted) -> Plan:
    return Pair(engine, counted.case, lambda *_: [counted.rule], stream_options=counted.options)


@suite.check("STR-5", cases=all_cases, needs=WHOLE_BODIES, oracle="request")
def it_says_what_the_whole_reply_says(engine: Subject, case: Streamed) -> Plan:
    def rules(syntax: Syntax, earlier: list[Send]) -> list[Formula]:
        said = [wholes.streams_the_same_text(*earlier), wholes.streams_the_same_calls(*earlier)]
        if case.cuts_a_call:
            said = [wholes.streams_the_same_text_up_to_a_call(syntax.call, *earlier)]
        return [wholes.streams_the_same_reasoning(*earlier), *said]

    return Pair(engine, case, rules, compares=True)


@suite.check("STR-6", cases=all_cases, needs=WHOLE_BODIES, oracle="request")
def it_ends_as_the_whole_reply_does(engine: Subject, case: Streamed) -> Plan:
    rules = [wholes.streams_the_same_usage, wholes.streams_the_same_settings]
    if case.on == "responses" and not case.cuts_a_call:
        rules.append(wholes.streams_the_same_items)
    if isinstance(batch := case.fields.get("prompt"), list) and not engine.can(Capability.SAYS):
        # A server that bills one prompt of a batch may pick it by chance. REP-4 finds that fault.
        case = case.also({"prompt": batch[:1] * len(batch)})
    return compared(engine, case, wholes.streams_the_same_ending, *rules)


REASONED = cases_named("plain", "stop", "n", "mixed+steps", "cut-5", routes=("chat", "responses"))


@suite.check("STR-6.reasoning-tokens", cases=REASONED, needs=WHOLE_BODIES, oracle="request")
def it_counts_the_same_reasoning(engine: Subject, case: Streamed) -> Plan:
    return compared(engine, case, wholes.streams_the_same_reasoning_count)


def cases_with_token_data(engine: Subject) -> Rows[Streamed]:
    return (each for each in all_cases(engine) if each[1].has_token_data)


@suite.check("STR-7", cases=cases_with_token_data, needs=WHOLE_BODIES, oracle="request")
def it_has_the_tokens_of_the_whole_reply(engine: Subject, case: Streamed) -> Plan:
    rules = [wholes.streams_the_same_logprobs, wholes.streams_the_same_offsets]
    return compared(engine, case, wholes.streams_the_same_token_ids, *rules)


@dataclass(frozen=True, kw_only=True)
class Refusable(Row):
    config: Config | None = CHATTING
    on: str
    field: str
    harmless: Any
    wrong: Any
    words: str


def refusable_cases(engine: Subject) -> Rows[Refusable]:
    """Servers check some of these before a stream begins, and others only as it runs."""

    def of_a_string(**keywords: Any) -> Changes:
        schema = {"name": "a", "schema": {"type": "string", **keywords}}
        return {"type": "json_schema", "json_schema": schema}

    for route in APIS:
        text = ROUTES[route].texts[0]
        table: dict[str, tuple[str, Any, Any, str]] = {
            "long-prompt": (text, "a", lambda it: it.text(it.context + 1), "too long a prompt"),
            "top_p": ("top_p", 0.5, -1, "top_p=-1"),
        }
        if route == "chat":
            schemas = (of_a_string(enum=["a"]), of_a_string(pattern="("))
            table["schema"] = ("response_format", *schemas, "a schema that cannot be compiled")
        for label, (field, harmless, wrong, words) in table.items():
            case = Refusable(on=route, field=field, harmless=harmless, wrong=wrong, words=words)
            yield f"{route}.{label}", case


@dataclass(frozen=True)
class IfRefusedWhole:
    controls: list[Send]
    whole: Send
    streamed: Send

    def run(self, attempt: Attempt) -> Judgement:
        found = attempt(Scenario([*self.controls, self.whole]))
        if found.status != "passed":
            return found
        if found.answer and found.answer.is_served:
            return Judgement("unsupported", "the engine serves it when it is not streamed")
        return attempt(Scenario([*self.controls, self.streamed]))


@suite.check("STR-8", cases=refusable_cases, needs=WHOLE_BODIES, oracle="request")
def a_refusal_is_streamed_as_one(engine: Subject, case: Refusable) -> Plan:
    entry, wrong = Entry(case.on), {case.field: case.wrong}
    harmless = entry.request(engine, {case.field: case.harmless, "stream": True})
    about = {f"{case.on}+stream+{case.field}": Words(f"a stream with {case.words}")}
    # The client raises for neither of the events with which a response fails.
    rules = [] if case.on == "responses" else [clients.client_raises()]
    return IfRefusedWhole(
        [Send(entry.request(engine), "control"), Send(harmless, "ordinary")],
        Send(entry.request(engine, wrong), "either"),
        Send(entry.request(engine, {**wrong, "stream": True}), "invalid", rules, about=about),
    )
