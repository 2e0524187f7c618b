"""The `replies` guard: a reply has its API's shape, and agrees with itself and its request."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words, answer_to
from pytest_vllm_guards.contract import Capability, Request, Unsupported
from pytest_vllm_guards.contract.routes import POOLING, ROUTES

from ..cases import agreement, parts, refusals, rendered, reply_pairs, stored, vectors
from ..cases.asked import (
    CHAT,
    GENERATING,
    LIMIT,
    POOLED,
    TOKEN_ROUTE,
    Asked,
    asked,
    has_field,
    on_each,
)
from ..cases.bodies import WHOLE_BODIES, turns
from ..cases.bulk import PLAIN, in_bulk
from ..cases.clients import has_the_clients_types
from ..cases.entries import MISSING, Changes, Entry, in_words
from ..cases.parts import FILLER, Worded
from ..cases.subject import Subject
from ..cases.suite import Rows, Suite, dotted

suite = Suite("replies")

COUNTED = [*WHOLE_BODIES, Capability.TEMPLATE]
SCRIPTED = [*COUNTED, Capability.SAYS]
WITH_CHOICES = (PLAIN, "completions", "chat")
ALL_ROUTES = (*GENERATING, *POOLING)
HELLO = ROUTES["chat"].probe["messages"]
SAID = "<think>bc</think>defg"
STOPS = {"completions": "stop", "chat": "stop", "messages": "stop_sequences"}


def probes(*routes: str) -> dict[str, Changes]:
    return {each: {} for each in routes}


def alone(engine: Subject, case: Asked, *rules: Formula, says: str = "") -> Scenario:
    return Scenario([case.send(engine, *rules, says=says)])


def after(*sends: Send) -> Scenario:
    return Scenario(sends)


# REP-1: the shape.


def on_official_routes(engine: Subject) -> Rows[Asked]:
    yield from asked(routes=GENERATING)(engine)
    for label, case in on_each("embeddings").items():
        yield label, case
        yield dotted(label, "base64"), case.also({"encoding_format": "base64", "input": ["a", "b"]})


@suite.check("REP-1.types", cases=on_official_routes, needs=WHOLE_BODIES, oracle="types")
def the_official_client_reads_it(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, has_the_clients_types(), agreement.is_sound_json())


def is_an_ordinary_whole_reply(request: Request) -> bool:
    """With no generation prompt, vLLM gives the reply the role of the last message by design."""
    return not request.params.get("stream") and "add_generation_prompt" not in request.params


in_bulk(suite, "REP-1.all.json", agreement.is_sound_json(), probes(*ALL_ROUTES))
in_bulk(
    suite,
    "REP-1.all.types",
    has_the_clients_types(),
    probes(*GENERATING, "embeddings"),
    "types",
    only=is_an_ordinary_whole_reply,
)


# REP-2: choices.


@suite.check("REP-2", cases=asked("n", "batch", "echo-alone+n"), oracle="reply")
def each_prompt_has_its_choices(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, agreement.has_each_choice())


@suite.check("REP-2.order", cases={"batch": 1, "batch+n": 2}, configs={"": CHAT}, oracle="request")
def choices_come_in_the_order_of_their_prompts(engine: Subject, count: int) -> Scenario:
    if count > 1 and not engine.knows("n"):
        raise Unsupported("the server has no n")
    case, prompts = Asked(on="completions", changes={"echo": True}), ["c d e f g h", "b", "i j k"]
    rows = [case.also({"prompt": each}).send(engine) for each in prompts]
    batch = case.also({"prompt": prompts, **({"n": count, "temperature": 1} if count > 1 else {})})
    return after(*rows, batch.send(engine, reply_pairs.has_the_texts_of(count, *rows)))


CONVERSATIONS = [turns("user", content="a b"), turns("system", "user"), turns("user", "assistant")]
OF_A_BATCH: dict[str, Changes] = {
    "plain": {},
    "newer-limit": {"max_tokens": MISSING, "max_completion_tokens": 6},
    "stop": {"stop": ["ef"], "include_stop_str_in_output": True},
    "logprobs": {"logprobs": True, "top_logprobs": 1},
    "no-reasoning": {"include_reasoning": False},
    "no-thinking": {"chat_template_kwargs": {"enable_thinking": False}},
    "echo": {"echo": True, "continue_final_message": True, "add_generation_prompt": False},
}


@suite.check(
    "REP-2.chat_batch.rows", cases=OF_A_BATCH, configs={"": CHAT}, needs=SCRIPTED, oracle="request"
)
def a_batch_of_chats_has_the_choices_of_its_rows(engine: Subject, changes: Changes) -> Scenario:
    one, batch = (Asked(on=each, changes=changes) for each in ("chat", "chat_batch"))
    rows = [one.also({"messages": each}).send(engine, says=SAID) for each in CONVERSATIONS]
    rules = [
        reply_pairs.has_the_choices_of("its conversations get alone", *rows),
        reply_pairs.has_the_prompt_count_of("its rows have", 0, *rows),
    ]
    return after(*rows, batch.also({"messages": CONVERSATIONS}).send(engine, *rules, says=SAID))


in_bulk(suite, "REP-2.all", agreement.has_each_choice(), probes(*WITH_CHOICES))


# REP-3: how it ends.


@suite.check("REP-3.limit", cases=asked("plain", "one", "newer", "n", "batch"), oracle="reply")
def a_model_that_never_ends_is_cut_at_the_limit(engine: Subject, case: Asked) -> Scenario:
    if not case.logits(engine):
        raise Unsupported("the model cannot be steered on this route")
    return alone(engine, case, reply_pairs.ends_because("limit"), reply_pairs.reaches_its_limit())


@suite.check("REP-3.cut", cases=on_each(*GENERATING), needs=WHOLE_BODIES, oracle="request")
def an_output_that_would_go_on_says_that_it_was_cut(engine: Subject, case: Asked) -> Scenario:
    def up_to(limit: int, *rules: Formula) -> Send:
        return case.also({ROUTES[case.on].length: limit}).send(engine, *rules)

    shorter, longer = up_to(LIMIT), up_to(LIMIT + 8)
    return after(shorter, longer, up_to(LIMIT + 2, reply_pairs.is_cut_short(shorter, longer)))


@suite.check("REP-3.stopped", cases=on_each(*STOPS), needs=WHOLE_BODIES, oracle="request")
def an_output_that_meets_a_stop_string_says_so(engine: Subject, case: Asked) -> Scenario:
    field = STOPS[case.on]
    if case.logits(engine):
        stopped = case.also({field: ["aaa"]}).send(engine, reply_pairs.is_stopped_early())
        return after(case.send(engine), stopped)
    case = case.also({"max_tokens": 48})
    whole = case.send(engine)
    stopped = case.also({field: ["a"]}).send(engine, reply_pairs.is_stopped(whole))
    return after(whole, with_field(stopped, field, reply_pairs.stop_in(whole)))


def with_field(send: Send, name: str, value: Formula) -> Send:
    request: Any = send.call
    return replace(send, call=replace(request, params={**request.params, name: value}))


def endings(engine: Subject) -> Rows[tuple[Asked, str]]:
    for route, case in on_each(*GENERATING).items():
        roomy = case.also({ROUTES[route].length: 64})
        yield dotted(route, "end"), (roomy, "end")
        if route in STOPS:
            yield dotted(route, "stop"), (roomy.also({STOPS[route]: ["zz", "ef"]}), "stop")
            yield dotted(route, "unmet-stop"), (roomy.also({STOPS[route]: ["gz"]}), "end")


@suite.check("REP-3.said", cases=endings, configs={"": CHAT}, needs=SCRIPTED, oracle="script")
def the_finish_reason_is_what_ended_it(engine: Subject, case: tuple[Asked, str]) -> Scenario:
    asking, cause = case
    rules = [reply_pairs.ends_because(cause)]
    if asking.on in STOPS:
        rules.append(reply_pairs.names_its_stop("ef" if cause == "stop" else None))
    return alone(engine, asking, *rules, says=SAID)


@suite.check("REP-3.context", cases=on_each("chat", "responses"), needs=COUNTED, oracle="script")
def with_no_limit_it_fills_the_context(engine: Subject, case: Asked) -> Scenario:
    if not case.logits(engine):
        raise Unsupported("the model cannot be steered on this route")
    shape, room = ROUTES[case.on], LIMIT + 4
    field, body = ("messages", turns("user")) if case.on == "chat" else (shape.texts[0], "a")
    short = case.also({field: body}).send(engine)
    rules = reply_pairs.ends_because("context"), reply_pairs.fills_the_context(engine.context)
    free = case.also({shape.length: MISSING}).send(engine, *rules, words="no limit")
    return after(short, with_field(free, field, reply_pairs.leaving_room(short, body, room)))


in_bulk(suite, "REP-3.all.limit", agreement.ends_at_its_limit(), probes(PLAIN, *GENERATING))
in_bulk(suite, "REP-3.all.why", agreement.says_why_it_ended(), probes("responses", "messages"))


# REP-4: usage.


@suite.check("REP-4.total", cases=asked("plain", "n", "batch", "echo"), oracle="reply")
def the_usage_adds_up(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, agreement.usage_adds_up())


@suite.check(
    "REP-4.output", cases=asked("shown-ids", "n", "batch+", "batch-of-ids", "echo-"), oracle="reply"
)
def the_usage_counts_every_choice(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, agreement.usage_counts_the_output())


def with_ids(engine: Subject) -> Rows[Asked]:
    for label, case in asked()(engine):
        if callable(case.changes.get("prompt")) or label.startswith(TOKEN_ROUTE):
            yield label, case


@suite.check("REP-4.prompt", cases=with_ids, needs=[Capability.TOKENS], oracle="reply")
def the_usage_counts_each_prompt_once(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, agreement.usage_counts_the_prompt())


TEXTS = [
    "a b c d",
    "e",
    "f g h",
]  # They end differently, as a vector may be that of the last token.
BATCHES: dict[str, list[Any]] = {
    **dict.fromkeys(("completions", "embeddings"), TEXTS),
    "chat_batch": [turns("user", content=each) for each in TEXTS],
}


@suite.check("REP-4.batch", cases=on_each(*BATCHES), needs=WHOLE_BODIES, oracle="request")
def a_batch_has_the_prompt_tokens_of_its_rows(engine: Subject, case: Asked) -> Scenario:
    field, inputs = ROUTES[case.on].batch, BATCHES[case.on]
    rows = [case.also({field: [each]}).send(engine) for each in inputs]
    rule = reply_pairs.has_the_prompt_count_of("its rows have", 0, *rows)
    return after(*rows, case.also({field: inputs}).send(engine, rule))


@suite.check("REP-4.n", cases=on_each("completions", "chat"), fields=["n"], oracle="request")
def several_choices_share_one_prompt(engine: Subject, case: Asked) -> Scenario:
    one = case.send(engine)
    rule = reply_pairs.has_the_prompt_count_of("one choice has", 0, one)
    return after(one, case.also({"n": 3, "temperature": 1}).send(engine, rule))


def sayings(engine: Subject) -> Rows[tuple[Asked, int]]:
    for route, case in on_each(*GENERATING).items():
        yield route, (case, 1)
    yield "chat.n", (Asked(on="chat", changes={"n": 2, "temperature": 1}), 2)
    yield "chat_batch", (Asked(on="chat_batch", changes={"messages": BATCHES["chat_batch"]}), 3)


@suite.check("REP-4.said", cases=sayings, configs={"": CHAT}, needs=SCRIPTED, oracle="script")
def the_usage_counts_what_the_model_said(engine: Subject, case: tuple[Asked, int]) -> Scenario:
    """A server may bill the token that ends the output."""
    asking, choices = case
    rule = reply_pairs.bills_what_was_said(7 * choices, 8 * choices)
    return alone(engine, asking, rule, says="bcdefgh")


@suite.check("REP-4.reasoning", cases=sayings, configs={"": CHAT}, needs=SCRIPTED, oracle="script")
def the_usage_counts_the_reasoning(engine: Subject, case: tuple[Asked, int]) -> Scenario:
    """It may count the two markers as reasoning."""
    asking, choices = case
    rule = reply_pairs.bills_the_reasoning(7 * choices, 9 * choices)
    roomy = asking.also({ROUTES[asking.on].length: 64})
    return alone(engine, roomy, rule, says="<think>bcdefgh</think>ijklm")


def cached(engine: Subject) -> Rows[Asked]:
    for route, case in on_each(*GENERATING).items():
        yield route, replace(case, config=stored.EXTRAS)


def long_text(case: Asked, first: str) -> str:
    """Of several blocks of a cache. No other check's prompt begins so."""
    return f"{first} {case.on} " + "q z x j " * 12


@suite.check("REP-4.cached", cases=cached, needs=WHOLE_BODIES, oracle="request")
def a_prompt_from_the_cache_is_still_counted(engine: Subject, case: Asked) -> Scenario:
    case = case.also({ROUTES[case.on].texts[0]: long_text(case, "u")})
    first = case.send(engine)
    rule = reply_pairs.has_the_prompt_count_of("it had the first time", 0, first)
    again = case.send(engine, rule, agreement.usage_adds_up(), words="a prompt that is sent again")
    return after(first, replace(again, evidence=[reply_pairs.has_cached_tokens()]))


@suite.check("REP-4.cached.batch", configs={"": stored.EXTRAS}, needs=COUNTED, oracle="request")
def a_batch_has_the_cached_tokens_of_its_rows(engine: Subject) -> Scenario:
    """Only on an engine that the kit has to itself does a cache keep what it was given."""
    case = Asked(on="completions")
    prompts = [long_text(case, "v"), long_text(case, "w") * 2]
    firsts, rows = ([case.also({"prompt": it}).send(engine) for it in prompts] for _ in range(2))
    rule = reply_pairs.has_the_cached_tokens_of("its rows have", *rows)
    batch = case.also({"prompt": prompts}).send(engine, rule, words="a batch of cached prompts")
    return after(*firsts, *rows, batch)


in_bulk(suite, "REP-4.all.total", agreement.usage_adds_up(), probes(PLAIN, *ALL_ROUTES))
in_bulk(suite, "REP-4.all.output", agreement.usage_counts_the_output(), probes(*WITH_CHOICES))
in_bulk(suite, "REP-4.all.prompt", agreement.usage_counts_the_prompt(), probes(*WITH_CHOICES[:2]))


# REP-5: log-probabilities.


@suite.check("REP-5.tokens", cases=asked("logprobs", "shown-ids+"), oracle="reply")
def each_token_has_a_log_probability(engine: Subject, case: Asked) -> Scenario:
    rules = agreement.scores_each_token(), agreement.has_no_more_alternatives()
    is_scripted = case.on == "responses" and engine.can(Capability.SAYS)
    # Reasoning has no log-probabilities there, so the model must end that at once.
    return alone(engine, case, *rules, says="</think>" + "a" * 32 if is_scripted else "")


@suite.check("REP-5.top", cases=asked("logprobs-1", "logprobs-3"), oracle="script")
def each_token_has_its_alternatives(engine: Subject, case: Asked) -> Scenario:
    if not case.logits(engine) or engine.described.steers_by_bias:
        raise Unsupported("two of the likeliest tokens may be spelt alike")
    return alone(engine, case, reply_pairs.has_each_alternative())


SCORED: dict[str, Changes] = {
    **dict.fromkeys((PLAIN, "completions"), {"logprobs": 2}),  # noqa: RUF024
    "chat": {"logprobs": True, "top_logprobs": 2},
}
in_bulk(suite, "REP-5.all.tokens", agreement.scores_each_token(), SCORED)
in_bulk(suite, "REP-5.all.top", agreement.has_no_more_alternatives(), SCORED)


# REP-6: what names it.


@suite.check("REP-6.id", cases=on_each(*GENERATING), needs=WHOLE_BODIES, oracle="request")
def two_replies_have_two_ids(engine: Subject, case: Asked) -> Scenario:
    first = case.send(engine)
    return after(first, case.send(engine, reply_pairs.has_new_ids(first)))


@suite.check("REP-6.model", cases=on_each(*ALL_ROUTES), needs=WHOLE_BODIES, oracle="request")
def a_reply_names_its_model(engine: Subject, case: Asked) -> Scenario:
    first = replace(case, on="embeddings" if case.on in POOLING else "chat").send(engine)
    named = case.send(engine, reply_pairs.names_the_model_of(first))
    return after(first, with_field(named, "model", reply_pairs.model_of(first)))


ECHOED: dict[str, Changes] = {
    "sampling": {"temperature": 0.5, "top_p": 0.25, "max_output_tokens": LIMIT + 1},
    "instructions": {"instructions": "b"},
    "metadata": {"metadata": {"a": "b"}, "user": "c", "truncation": "auto"},
    "tools": {"tools": stored.TOOLS, "tool_choice": "none"},
    "text": {"text": {"format": {"type": "text"}}, "reasoning": {"effort": "low"}},
    "cache-key": {"prompt_cache_key": "a", "safety_identifier": "b", "max_tool_calls": 2},
}


@suite.check("REP-6.echo", cases=ECHOED, configs={"": CHAT}, needs=WHOLE_BODIES, oracle="reply")
def a_response_repeats_its_request(engine: Subject, fields: Mapping[str, Any]) -> Scenario:
    send = Asked(on="responses", changes=fields).send(engine, reply_pairs.echoes(fields))
    return after(replace(send, about={"responses": Words(", ".join(fields))}))


in_bulk(suite, "REP-6.all.time", reply_pairs.is_dated_in_seconds(), probes(*GENERATING[:3]))


# REP-7: all of it reaches the model.


def each_part(engine: Subject) -> Rows[Worded]:
    for label, body in parts.bodies(engine):
        for part in body.parts:
            yield dotted(label, part), replace(body, part=part)


@suite.check("REP-7.part", cases=each_part, needs=WHOLE_BODIES, oracle="request")
def a_longer_part_makes_a_longer_prompt(engine: Subject, case: Worded) -> Plan:
    """Another's template may leave a part out. It then does so on each route."""
    is_ours = engine.can(Capability.TEMPLATE) and case.part not in parts.OPTIONAL

    def on(route: str) -> Scenario:
        shorter = case.send(to=route)
        rule = parts.reaches_the_model(shorter, is_ours)
        if is_ours or case.part in parts.NEVER_DROPPED:
            return after(shorter, case.send(rule, longer=True, to=route))
        seen = case.send(longer=True, to=route), case.send(to=route)
        if case.part in parts.DROPPED_ALIKE and case.name in parts.BODIES["chat"]:
            chat = replace(case, on="chat")
            seen = chat.send(longer=True), chat.send()
        longer = case.send(parts.is_not_left_out(*seen), rule, longer=True, to=route)
        return after(*seen, shorter, longer)

    return FirstOf(on("messages"), on("count_tokens")) if case.on == "messages" else on(case.on)


def of_several_parts(engine: Subject) -> Rows[Worded]:
    return (row for row in parts.bodies(engine, GENERATING) if row[1].parts[1:])


@suite.check("REP-7.order", cases=of_several_parts, needs=COUNTED, oracle="request")
def the_parts_are_in_order(engine: Subject, case: Worded) -> Plan:
    words = {parts.word_of(place): part for place, part in enumerate(case.parts)}
    shown = (case.send(to=each) for each in parts.SHOWN_BY[case.on])
    rule = rendered.has_in_order(words)
    return FirstOf(*(after(each, rendered.as_text(each, rule)) for each in shown))


ROLES = {each: each for each in ("system", "assistant")}


@suite.check("REP-7.role", cases=ROLES, configs={"": CHAT}, needs=COUNTED, oracle="request")
def a_role_reaches_the_model(engine: Subject, role: str) -> Plan:
    def on(route: str) -> Scenario:
        def spoken_by(first: str, *rules: Formula) -> Send:
            changes = {"messages": turns(first, "user")}
            if route == "tokenize":
                changes |= dict.fromkeys(ROUTES[route].texts, MISSING)
            return Asked(on=route, changes=changes).send(engine, *rules)

        user = spoken_by("user")
        return after(user, spoken_by(role, rendered.has_other_tokens_than(user)))

    return FirstOf(*map(on, parts.SHOWN_BY["chat"]))


def on_every_api(engine: Subject) -> Rows[Worded]:
    for label, body in parts.bodies(engine, ("responses", "messages")):
        if body.name in ("turns", "system", "call"):
            yield label, body


@suite.check("REP-7.as-chat", cases=on_every_api, needs=COUNTED, oracle="request")
def each_api_makes_the_same_prompt(engine: Subject, case: Worded) -> Scenario:
    chat, own = (replace(case, on=it).send(to=f"render_{it}") for it in ("chat", case.on))
    wanted = rendered.as_text(chat)
    rule = rendered.begins_as(wanted, parts.word_of(len(case.parts) - 1))
    return after(chat, wanted, own, rendered.as_text(own, rule))


@suite.check("REP-7.prefill", cases=on_each("chat", "messages"), needs=COUNTED, oracle="request")
def a_prefill_is_continued(engine: Subject, case: Asked) -> Scenario:
    without = case.also({"messages": turns("user")}).send(engine)
    prefill = Worded(on=case.on, name="prefill")
    return after(without, prefill.send(parts.continues_the_prefill(without)))


SWITCHES: dict[str, Changes] = {
    "chat": {
        "add_generation_prompt": False,
        "chat_template_kwargs": {"enable_thinking": False},
        "reasoning_effort": "high",
    },
    "responses": {"reasoning.effort": "high", "chat_template_kwargs": {"enable_thinking": False}},
    "messages": {"output_config.effort": "high", "thinking.type": "disabled"},
}


def switches(engine: Subject) -> Rows[Asked]:
    for route, fields in SWITCHES.items():
        for name, value in fields.items():
            if has_field(engine, route, name):
                yield dotted(route, name), Asked(on=route, changes={name: value})


@suite.check("REP-7.switch", cases=switches, needs=COUNTED, oracle="request")
def a_switch_reaches_the_template(engine: Subject, case: Asked) -> Scenario:
    without = replace(case, changes={}).send(engine)
    return after(without, case.send(engine, reply_pairs.changes_the_prompt(without)))


# REP-8: the routes that show a prompt.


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


# REP-9 and REP-10: vectors and scores.

INPUTS, DOCUMENTS = ("embeddings", "pooling", "classify"), ("score", "rerank")


def with_inputs(case: Asked, inputs: list[Any] = TEXTS) -> Asked:
    return case.also({ROUTES[case.on].batch: inputs})


@suite.check("REP-9.batch", cases=on_each(*INPUTS), needs=WHOLE_BODIES, oracle="request")
@suite.check("REP-10.batch", cases=on_each(*DOCUMENTS), needs=WHOLE_BODIES, oracle="request")
def a_batch_has_the_results_of_its_rows(engine: Subject, case: Asked) -> Scenario:
    rows = [with_inputs(case, [each]).send(engine) for each in TEXTS]
    mixed = [2, 0, 1, 0]  # Not in the order of their lengths, and one of them twice.
    rule = vectors.has_the_results_of("that its inputs have alone", *(rows[it] for it in mixed))
    batch = with_inputs(case, [TEXTS[each] for each in mixed])
    return after(*rows, batch.send(engine, vectors.has_each_result(), rule))


ENCODINGS: dict[str, Changes] = {
    "float": {"encoding_format": "float"},
    "base64": {"encoding_format": "base64"},
    "big-endian": {"encoding_format": "base64", "endianness": "big"},
    "float16": {"encoding_format": "base64", "embed_dtype": "float16"},
    "bfloat16": {"encoding_format": "base64", "embed_dtype": "bfloat16", "endianness": "big"},
}


def encodings(engine: Subject) -> Rows[Asked]:
    for route, case in on_each("embeddings", "pooling").items():
        for label, changes in ENCODINGS.items():
            extensions = changes.keys() - {"encoding_format"}
            if all(has_field(engine, "embeddings", each) for each in extensions):
                yield dotted(route, label), case.also(changes)


@suite.check("REP-9.encoding", cases=encodings, needs=WHOLE_BODIES, oracle="request")
def an_encoding_changes_no_vector(engine: Subject, case: Asked) -> Scenario:
    plain = with_inputs(replace(case, changes={})).send(engine, vectors.is_encoded_as_asked())
    rules = (
        vectors.is_encoded_as_asked(),
        vectors.has_the_results_of("that it has as floats", plain),
    )
    return after(plain, with_inputs(case).send(engine, *rules))


EMBEDDINGS = on_each("embeddings")
ROWS = ((2, 40), (7, 50), (5, 60))
"""Of token IDs: the length of each, and where in the vocabulary it begins."""


@suite.check("REP-9.dimensions", cases=EMBEDDINGS, needs=WHOLE_BODIES, oracle="request")
def vectors_have_the_dimensions_asked_for(engine: Subject, case: Asked) -> Scenario:
    """Only some models have the field, so the others' servers may pass over it."""
    whole = with_inputs(case).send(engine)
    rules = [vectors.has_dimensions(whole, 4), vectors.stays_normalised(whole)]
    return after(whole, with_inputs(case).also({"dimensions": 4}).send(engine, *rules))


@suite.check("REP-9.ids", cases=EMBEDDINGS, needs=[Capability.TRUNCATION], oracle="request")
def a_truncated_input_has_the_vector_of_what_is_left(engine: Subject, case: Asked) -> Scenario:
    rows = [engine.prompt(length, variant) for length, variant in ROWS]
    ends = [[each[:3] for each in rows], [each[-3:] for each in rows]]
    heads, tails = (with_inputs(case, each).send(engine) for each in ends)
    cut = with_inputs(case, rows).also({"truncate_prompt_tokens": 3})
    if engine.prefers_text:
        raise Unsupported("the server takes no token IDs")
    return after(heads, tails, cut.send(engine, vectors.keeps_one_end(heads, tails)))


ALIKE: dict[str, tuple[str, Changes, str, Changes]] = {
    "pooling": ("pooling", {}, "embeddings", {}),
    "cohere": ("cohere_embed", {}, "embeddings", {}),
    "cohere.base64": ("cohere_embed", {"embedding_types": ["base64"]}, "embeddings", {}),
    "cohere.dimensions": ("cohere_embed", {"output_dimension": 4}, "embeddings", {"dimensions": 4}),
    "cohere.max_tokens": (
        *("cohere_embed", {"max_tokens": 3, "truncate": "END"}),
        *("embeddings", {"truncate_prompt_tokens": 3, "truncation_side": "right"}),
    ),
}
SCORED_ALIKE: dict[str, tuple[str, Changes, str, Changes]] = {"rerank": ("rerank", {}, "score", {})}


@suite.check("REP-9.route", cases=ALIKE, configs={"": POOLED}, needs=WHOLE_BODIES, oracle="request")
@suite.check(
    "REP-10.route", cases=SCORED_ALIKE, configs={"": POOLED}, needs=COUNTED, oracle="request"
)
def two_routes_give_the_same_results(
    engine: Subject, case: tuple[str, Changes, str, Changes]
) -> Scenario:
    """By its URL alone, a model may be one that pools each token, or frames a query."""
    if not engine.described.configurable:
        raise Unsupported("only for the kit's own model are the routes known to be alike")
    own, other = (
        with_inputs(Asked(on=case[0], changes=case[1])),
        with_inputs(Asked(on=case[2], changes=case[3])),
    )
    wanted = other.send(engine)
    rule = vectors.has_the_results_of(f"that {other.on} gives", wanted)
    return after(wanted, own.send(engine, rule))


def if_it_has(route: str, table: Mapping[str, Changes]) -> Callable[[Subject], Rows[Asked]]:
    """The cases whose fields the route claims."""

    def rows(engine: Subject) -> Rows[Asked]:
        for label, changes in table.items():
            if all(has_field(engine, route, each) for each in changes):
                yield label, Asked(on=route, changes=changes, config=POOLED)

    return rows


RAW = if_it_has("embeddings", {"": {"use_activation": False}})
SIDES = if_it_has("embeddings", {it: {"truncation_side": it} for it in ("left", "right")})
LIMITS = {it: {it: 3} for it in ("max_tokens_per_query", "max_tokens_per_doc")}


@suite.check("REP-9.raw", cases=RAW, needs=WHOLE_BODIES, oracle="request")
def a_vector_can_be_had_before_it_is_normalised(engine: Subject, case: Asked) -> Scenario:
    plain = with_inputs(replace(case, changes={})).send(engine)
    return after(plain, with_inputs(case).send(engine, vectors.points_as(plain)))


@suite.check("REP-9.side", cases=SIDES, needs=[Capability.TOKENS], oracle="request")
def an_input_is_truncated_on_the_side_asked_for(engine: Subject, case: Asked) -> Scenario:
    rows = [engine.prompt(length, variant) for length, variant in ROWS]
    kept = slice(-3, None) if case.changes["truncation_side"] == "left" else slice(3)
    wanted = with_inputs(replace(case, changes={}), [it[kept] for it in rows]).send(engine)
    rule = vectors.has_the_results_of("of the tokens that are to be kept", wanted)
    return after(
        wanted, with_inputs(case, rows).also({"truncate_prompt_tokens": 3}).send(engine, rule)
    )


@suite.check(
    "REP-10.limit", cases=if_it_has("rerank", LIMITS), needs=WHOLE_BODIES, oracle="request"
)
def a_query_or_a_document_is_cut_to_its_limit(engine: Subject, case: Asked) -> Scenario:
    texts = {"query": engine.text(12), "documents": [engine.text(12)]}
    whole = replace(case, changes=texts).send(engine)
    return after(whole, case.also(texts).send(engine, reply_pairs.changes_the_prompt(whole)))


@suite.check("REP-10.pairs", cases=on_each("score"), needs=WHOLE_BODIES, oracle="request")
def two_lists_are_scored_in_pairs(engine: Subject, case: Asked) -> Scenario:
    lefts = ["i", "j k", "l"]
    pairs = zip(lefts, TEXTS, strict=True)
    rows = [case.also({"text_1": one, "text_2": [other]}).send(engine) for one, other in pairs]
    rule = vectors.has_the_results_of("that its pairs have alone", *rows)
    return after(*rows, case.also({"text_1": lefts, "text_2": TEXTS}).send(engine, rule))


@suite.check("REP-10.top_n", cases=on_each("rerank"), needs=WHOLE_BODIES, oracle="request")
def a_ranking_keeps_the_best(engine: Subject, case: Asked) -> Scenario:
    case = with_inputs(case, [*TEXTS, "hello", "i"])
    whole = case.send(engine, vectors.has_each_result(), vectors.is_ranked())
    rules = vectors.has_each_result(), vectors.is_ranked(), vectors.keeps_the_best(whole)
    more = case.also({"top_n": 9}).send(engine, *rules[:2])
    return after(whole, case.also({"top_n": 2}).send(engine, *rules), more)


in_bulk(suite, "REP-9.all", vectors.has_each_result(), probes("embeddings"))
in_bulk(suite, "REP-10.all", vectors.has_each_result(), probes(*DOCUMENTS))
in_bulk(suite, "REP-10.all.ranked", vectors.is_ranked(), probes("rerank"))


# REP-11 and REP-12: errors.


def mistakes(*wanted: str) -> dict[str, Asked]:
    return {
        dotted(route, label): case.also(changes)
        for route, case in on_each(*refusals.PUBLISHED, "score", "rerank", "detokenize").items()
        for label, changes in refusals.mistakes(route).items()
        if not wanted or (label in wanted and ROUTES[route].texts)
    }


def refused(engine: Subject, case: Asked, *rules: Formula) -> Send:
    request = Entry(case.on).request(engine, case.changes)
    api = "messages" if case.on == "count_tokens" else case.on
    return Send(request, "invalid", rules, about={api: in_words(case.changes, "a mistake")})


@suite.check("REP-11", cases=mistakes(), needs=WHOLE_BODIES, oracle="types")
def an_error_has_the_shape_of_its_api(engine: Subject, case: Asked) -> Plan:
    rules = [refusals.has_a_fitting_status()]
    if case.on in refusals.PUBLISHED:
        rules.append(refusals.is_an_error_object())
    legal = Send(Entry(case.on).request(engine), "ordinary")
    return refusals.IfRefused(after(legal, refused(engine, case, *rules)))


@suite.check(
    "REP-12",
    cases=mistakes("wrong-type", "too-long", "out-of-range"),
    needs=WHOLE_BODIES,
    oracle="request",
)
def an_error_holds_nothing_of_another_request(engine: Subject, case: Asked) -> Plan:
    entry = Entry(case.on, dict.fromkeys(ROUTES[case.on].texts, refusals.SECRET))
    served = Send(entry.request(engine), "ordinary")
    failed = Send(
        entry.request(engine, {ROUTES[case.on].texts[0]: [[refusals.SECRET, 1.5]]}), "either"
    )
    rule = refusals.holds_nothing_of(answer_to(served))
    return refusals.IfRefused(after(served, failed, refused(engine, case, rule)))


# REP-13: stored responses.

STORING: dict[str, Any] = {"configs": {"": stored.EXTRAS}, "oracle": "request"}


def after_a_stored_one(*sends: Send) -> Scenario:
    """A server that cannot give a response back keeps none, whatever fields it takes."""
    first = stored.respond()
    return after(first, stored.fetch(first), *sends)


@suite.check("REP-13.fetched", needs=WHOLE_BODIES, **STORING)
def a_stored_response_comes_back(engine: Subject) -> Scenario:
    first, other = stored.respond(instructions="b", metadata={"a": "b"}), stored.respond(input="c")
    later = stored.respond(previous_response_id=stored.id_of(first))
    return after(first, other, later, stored.fetch(first, stored.is_kept_as(first)))


@suite.check("REP-13.not-stored", needs=WHOLE_BODIES, **STORING)
def a_response_that_is_not_to_be_stored_is_gone(engine: Subject) -> Scenario:
    kept, private = stored.respond(), stored.respond(store=False)
    fetches = stored.fetch(kept, role="ordinary"), stored.fetch(private, role="invalid")
    return after(kept, private, *fetches)


@suite.check("REP-13.background", needs=SCRIPTED, **STORING)
def a_response_in_the_background_ends_alike(engine: Subject) -> Scenario:
    behind = stored.respond(background=True)
    # Each takes as long as the one in the background, which has ended after these.
    front, *more = (stored.respond(user=each) for each in "abc")
    return after(behind, front, *more, stored.fetch(behind, stored.has_ended_as(front)))


EARLIER: dict[str, Any] = {
    "input": lambda word: {"input": word},
    "turns": lambda word: {
        "input": [*turns("user"), *turns("assistant", content=word), *turns("user")]
    },
    "system": lambda word: {"input": [*turns("system", content=word), *turns("user")]},
    "output": lambda word: {"says": f"<think>a</think>{word}", "max_output_tokens": 64},
    "call": lambda word: {
        "says": stored.calling(word),
        "tools": stored.TOOLS,
        "max_output_tokens": 128,
    },
}
"""By the part of the earlier response that holds a word, the fields of its request."""


@suite.check("REP-13.previous", cases={it: it for it in EARLIER}, needs=SCRIPTED, **STORING)
def all_of_the_previous_response_reaches_the_model(engine: Subject, part: str) -> Scenario:
    def chain(word: str, *rules: Formula) -> list[Send]:
        first = stored.respond(**{"says": SAID, **EARLIER[part](word)})
        own = {"input": stored.result_for(first), "tools": stored.TOOLS} if part == "call" else {}
        about = f"the {part} of a previous response"
        previous = stored.id_of(first)
        return [first, stored.respond(*rules, about=about, previous_response_id=previous, **own)]

    shorter = chain("b")
    longer = chain("b" + FILLER, parts.reaches_the_model(shorter[-1], True))
    return after_a_stored_one(*shorter, *longer)


@suite.check("REP-13.chain", needs=SCRIPTED, **STORING)
def a_chain_is_the_conversation_so_far(engine: Subject) -> Scenario:
    """The first has instructions, and another conversation branches off before the last."""
    says = "<think></think>b"
    first = stored.respond(input="a", instructions="c d e", says=says)
    second = stored.respond(input="a", says=says, previous_response_id=stored.id_of(first))
    branch = stored.respond(input="f g", previous_response_id=stored.id_of(second))
    whole = stored.respond(
        input=[*(turns("user") + turns("assistant", content="b")) * 2, *turns("user")]
    )
    rule = reply_pairs.has_the_prompt_count_of("the whole conversation has", 0, whole)
    last = stored.respond(rule, input="a", previous_response_id=stored.id_of(second))
    return after_a_stored_one(first, second, branch, whole, last)
