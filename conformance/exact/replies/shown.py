"""REP-8: the routes that show a prompt or an output, and truncation."""

from __future__ import annotations

from dataclasses import replace

from pytest_vllm_guards.checks.scenario import Scenario, Send, Words
from pytest_vllm_guards.contract import Capability, Request
from pytest_vllm_guards.contract.routes import POOLING, ROUTES

from ...cases import parts, rendered, reply_pairs, stored
from ...cases.asked import CHAT, Asked, on_each
from ...cases.bodies import WHOLE_BODIES, turns
from ...cases.entries import MISSING
from ...cases.parts import Worded
from ...cases.subject import Subject
from ...cases.suite import Rows, dotted
from .common import COUNTED, HELLO, SAID, SCRIPTED, after, alone, suite
from .prompts import switches


def each_showing(engine: Subject) -> Rows[tuple[Worded, str]]:
    for _, body in parts.bodies(engine, parts.SHOWN_BY):
        for route in parts.SHOWN_BY[body.on]:
            yield dotted(route, body.name), (body, route)


@suite.check("REP-8", cases=each_showing, configs={"": CHAT}, needs=WHOLE_BODIES, oracle="request")
def a_shown_prompt_is_the_one_that_runs(engine: Subject, case: tuple[Worded, str]) -> Scenario:
    """Anthropic calls its count an estimate. A tokenizer's route may leave its first token out."""
    body, route = case
    run, leeway = body.send(), 0 if engine.can(Capability.TEMPLATE) else 4
    rule = reply_pairs.has_the_prompt_count_of(f"{body.on} has", leeway, run)
    return after(run, body.send(rule, to=route))


def shown_switches(engine: Subject) -> Rows[tuple[Asked, str]]:
    for _, case in switches(engine):
        for route in parts.SHOWN_BY[case.on]:
            yield dotted(route, *case.changes), (case, route)


@suite.check(
    "REP-8.switch", cases=shown_switches, configs={"": CHAT}, needs=COUNTED, oracle="request"
)
def a_shown_prompt_follows_a_switch(engine: Subject, case: tuple[Asked, str]) -> Scenario:
    asking, route = case
    run, shown = asking.send(engine), replace(asking, on=route)
    if route == "tokenize":
        shown = shown.also({**dict.fromkeys(ROUTES[route].texts, MISSING), "messages": HELLO})
    rule = reply_pairs.has_the_prompt_count_of(f"{asking.on} has", 0, run)
    return after(run, shown.send(engine, rule))


CALL = {"tools": [{"type": "function", "function": {"name": "f"}}], "max_tokens": 128}
DERENDERED: dict[str, tuple[Asked, str]] = {
    "completions": (Asked(on="completions"), "b c"),
    "completions.n": (Asked(on="completions", changes={"n": 2, "temperature": 1}), "b c"),
    "chat": (Asked(on="chat"), SAID),
    "chat.n": (Asked(on="chat", changes={"n": 2, "temperature": 1}), SAID),
    "chat.cut": (Asked(on="chat", changes={"max_tokens": 6}), SAID),
    "chat.call": (Asked(on="chat", changes=CALL), stored.calling("b")),
}


@suite.check(
    "REP-8.derender", cases=DERENDERED, configs={"": CHAT}, needs=SCRIPTED, oracle="request"
)
def tokens_are_derendered_as_their_route_would(
    engine: Subject, case: tuple[Asked, str]
) -> Scenario:
    asking, says = case
    run = asking.also({"return_token_ids": True}).send(engine, says=says)
    names = {"chat": ("chat_request", "generate_response")}.get(
        asking.on, ("completion_request", "generate_responses")
    )
    values = asking.request(engine).params, rendered.as_generated(run, asking.on != "chat")
    request = Request(
        "", dict(zip(names, values, strict=True)), "json", route=f"derender_{asking.on}"
    )
    rule = reply_pairs.has_the_choices_of(f"{asking.on} gives", run)
    return after(run, Send(request, "control", [rule], about={request.route: Words("an output")}))


@suite.check("REP-8.tokenize.text", configs={"": CHAT}, needs=WHOLE_BODIES, oracle="request")
def a_text_is_tokenized_as_it_runs(engine: Subject) -> Scenario:
    text, leeway = "the quick fox", 0 if engine.can(Capability.TEMPLATE) else 2
    run = Asked(on="completions", changes={"prompt": text}).send(engine)
    rule = reply_pairs.has_the_prompt_count_of("completions has", leeway, run)
    case = Asked(on="tokenize", changes=dict.fromkeys(ROUTES["tokenize"].texts, text))
    tokens = case.send(engine, rule)
    return after(run, tokens, rendered.as_text(tokens, rendered.spells(text)))


@suite.check("REP-8.tokenize.count", configs={"": CHAT}, needs=WHOLE_BODIES, oracle="reply")
def the_count_is_that_of_the_tokens(engine: Subject) -> Scenario:
    case = Asked(on="tokenize", changes={"return_token_strs": True})
    return alone(engine, case, rendered.counts_its_tokens())


@suite.check(
    "REP-8.parameters", cases=on_each(*rendered.PARAMETERS), needs=WHOLE_BODIES, oracle="reply"
)
def a_rendering_has_the_parameters(engine: Subject, case: Asked) -> Scenario:
    fields = rendered.PARAMETERS[case.on]
    return alone(engine, case.also(fields), rendered.passes_on(fields))


TRUNCATED = on_each("completions", "chat", *POOLING)


@suite.check("REP-8.truncated", cases=TRUNCATED, needs=[Capability.TRUNCATION], oracle="request")
def a_prompt_is_truncated(engine: Subject, case: Asked) -> Scenario:
    """A model may score the two texts of a pair apart, and then each is cut."""
    shape, kept = ROUTES[case.on], 9
    has_pairs = case.on in ("score", "rerank")
    long = {shape.batch: [engine.text(24)]} if has_pairs else {shape.texts[0]: engine.text(24)}
    whole = case.also(long).send(engine)
    rule = reply_pairs.is_cut_to(whole, *((1, 2 * kept) if has_pairs else (kept, kept)))
    cut = case.also({**long, "truncate_prompt_tokens": kept})
    return after(whole, cut.send(engine, rule))


@suite.check("REP-8.truncated.responses", configs={"": CHAT}, needs=COUNTED, oracle="reply")
def a_response_is_truncated_to_fit(engine: Subject) -> Scenario:
    changes = {"input": [*turns("user", content="a" * engine.context), *turns("user")]}
    case = Asked(on="responses", changes={**changes, "truncation": "auto"})
    return alone(engine, case, reply_pairs.fits_the_context(engine.context))
