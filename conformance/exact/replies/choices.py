"""REP-2, REP-3 and REP-5: a reply's choices, how each ends, and its log-probabilities."""

from __future__ import annotations

from dataclasses import replace

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send
from pytest_vllm_guards.contract import Capability, Config, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from ...cases import agreement, apart, reply_pairs
from ...cases.asked import CHAT, GENERATING, LIMIT, TOKEN_ROUTE, Asked, asked, on_each
from ...cases.bodies import WHOLE_BODIES, turns
from ...cases.bulk import PLAIN, about, in_bulk
from ...cases.entries import MISSING, Changes
from ...cases.subject import Subject
from ...cases.suite import Rows, dotted
from .common import (
    COUNTED,
    SAID,
    SCRIPTED,
    STOPS,
    WITH_CHOICES,
    after,
    alone,
    probes,
    suite,
    with_field,
)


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


_BY_CHANCE = {"n": 6, "temperature": 1, "max_tokens": 8}


def ending_apart(engine: Subject) -> Rows[Asked]:
    if engine.can(Capability.SAMPLING) and engine.knows("n", "seed"):
        for route in ("completions", "chat", TOKEN_ROUTE):
            whole = Asked(on=route, changes=_BY_CHANCE, config=Config(task="chat", sampler=True))
            yield dotted(route, "whole"), whole
            yield dotted(route, "streamed"), whole.also({"stream": True})


@suite.check("REP-2.apart", cases=ending_apart, oracle="script")
def choices_that_end_in_different_steps_all_come_back(engine: Subject, case: Asked) -> Plan:
    """After its first token, the engine's own sampler ends a choice in about one step of four."""
    letter, end = engine.letter("a"), engine.described.end_token
    if end is None:
        raise Unsupported("the target names no token with which the model ends")
    rows = [{letter: 30}, {letter: 30, end: 29}]
    rules = [
        agreement.has_each_choice(),
        apart.each_has_its_own_ending(letter, _BY_CHANCE["max_tokens"]),
        apart.ended_in_different_steps(letter),
    ]

    def with_seed(seed: int) -> Scenario:
        request = replace(case.also({"seed": seed}).request(engine), logits={}, logit_rows=rows)
        if case.on == TOKEN_ROUTE:  # That is no whole body, so the target writes `stream`.
            params = {**_BY_CHANCE, "seed": seed}
            request = replace(request, params=params, stream="stream" in case.changes)
        return after(Send(request, "control", rules, about=about(request)))

    return FirstOf(*map(with_seed, (100, 200, 300)))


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


@suite.check("REP-3.item", cases=on_each("responses"), needs=SCRIPTED, oracle="script")
def an_answer_that_is_cut_is_not_called_complete(engine: Subject, case: Asked) -> Scenario:
    case, says = case.also({"max_output_tokens": 32}), "<think>b</think>" + "c" * 48
    return alone(engine, case, reply_pairs.leaves_its_answer_incomplete(), says=says)


in_bulk(suite, "REP-3.all.limit", agreement.ends_at_its_limit(), probes(PLAIN, *GENERATING))
in_bulk(suite, "REP-3.all.why", agreement.says_why_it_ended(), probes("responses", "messages"))


@suite.check("REP-5.tokens", cases=asked("logprobs", "shown-ids+"), oracle="reply")
def each_token_has_a_log_probability(engine: Subject, case: Asked) -> Scenario:
    rules = agreement.scores_each_token(), agreement.has_no_more_alternatives()
    return alone(engine, case, *rules, says=an_answer(engine, case))


def an_answer(engine: Subject, case: Asked) -> str:
    """In a response, reasoning has no log-probabilities. So the model must end that at once."""
    is_scripted = case.on == "responses" and engine.can(Capability.SAYS)
    return "</think>" + "a" * 2 * LIMIT if is_scripted else ""


@suite.check("REP-5.top", cases=asked("logprobs-1", "logprobs-3"), oracle="script")
def each_token_has_its_alternatives(engine: Subject, case: Asked) -> Scenario:
    if not case.logits(engine) or engine.described.steers_by_bias:
        raise Unsupported("two of the likeliest tokens may be spelt alike")
    return alone(engine, case, reply_pairs.has_each_alternative(), says=an_answer(engine, case))


def shown_with_ids() -> dict[str, Asked]:
    ids: Changes = {"return_token_ids": True, "max_tokens": 4}
    of_chats: Changes = {**ids, "logprobs": True, "top_logprobs": 1}
    completions = Asked(on="completions", changes={**ids, "logprobs": 1, "prompt": "hi"})
    return {
        "completions": completions,
        "completions.echo": completions.also({"echo": True}),
        "chat": Asked(on="chat", changes=of_chats),
        "chat_batch": Asked(on="chat_batch", changes=of_chats),
    }


@suite.check("REP-5.with-ids", cases=shown_with_ids(), needs=SCRIPTED, oracle="script")
def asking_for_ids_leaves_the_tokens_those_of_the_text(engine: Subject, case: Asked) -> Scenario:
    return alone(engine, case, reply_pairs.scores_the_tokens_of_its_text(), says="bcdefgh")


SCORED: dict[str, Changes] = {
    **dict.fromkeys((PLAIN, "completions"), {"logprobs": 2}),  # noqa: RUF024
    "chat": {"logprobs": True, "top_logprobs": 2},
}
in_bulk(suite, "REP-5.all.tokens", agreement.scores_each_token(), SCORED)
in_bulk(suite, "REP-5.all.top", agreement.has_no_more_alternatives(), SCORED)
