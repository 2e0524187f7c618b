"""The `sampling` guard: each parameter does what it says, on the engine's own sampler."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Role, Scenario, Send
from pytest_vllm_guards.contract import Capability, Config, Request

from ..cases import real_sampling as real
from ..cases import recipe_tables as tables
from ..cases.bulk import PLAIN, in_bulk
from ..cases.live import is_exact
from ..cases.recipes import (
    END,
    Recipe,
    about,
    asked_by,
    can_try,
    controls_for,
    greedy,
    greedy_output,
    on_route,
    request_of,
    routes_of,
    send_of,
    takes,
)
from ..cases.rules import accepts_drafts, has_length
from ..cases.sampled import draws_anew, has_the_texts, ranks_the_chosen_tokens, reasons, repeats
from ..cases.subject import Subject
from ..cases.suite import Row, Rows, Suite, dotted

suite = Suite("sampling")

PLAINLY = Config(sampler=True, crowded=True)
PROCESSED = dataclasses.replace(PLAINLY, logprobs_mode="processed_logprobs")
DRAFTING = dataclasses.replace(PLAINLY, draft_length=3)
SERVED = Config(sampler=True, task="chat")
MODES = {
    "processed_logprobs": PROCESSED,
    "raw_logits": dataclasses.replace(PLAINLY, logprobs_mode="raw_logits"),
    "processed_logits": dataclasses.replace(PLAINLY, logprobs_mode="processed_logits"),
}
Params = Mapping[str, Mapping[str, Any]]
"""The parameters of requests, by label."""
_SEED = 20_240_607


@dataclasses.dataclass(frozen=True, kw_only=True)
class Case(Row):
    recipes: Sequence[Recipe]
    config: Config = PLAINLY

    @property
    def recipe(self) -> Recipe:
        return self.recipes[0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnRoute(Row):
    on: str
    label: str = ""
    params: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    config: Config = SERVED


def is_offered(engine: Subject, recipe: Recipe) -> bool:
    if recipe.route:
        return can_try(engine, recipe) and takes(engine, recipe.route, *recipe.params)
    return can_try(engine, recipe) and engine.knows(*recipe.params)


def each_of(table: Mapping[str, Recipe], config: Config = PLAINLY) -> Callable[..., Rows[Case]]:
    def cases(engine: Subject) -> Rows[Case]:
        for label, recipe in table.items():
            if is_offered(engine, recipe) and _can_start(engine, config):
                yield label, Case(recipes=[recipe], config=config)

    return cases


def _can_start(engine: Subject, config: Config) -> bool:
    has_the_mode = not config.logprobs_mode or engine.can(Capability.LOGPROBS_MODES)
    can_draft = engine.can(Capability.DRAFTS) and engine.can(Capability.SAMPLING)
    return has_the_mode and (can_draft or not config.draft_length)


def _shows_its_filters(engine: Subject) -> bool:
    return engine.can(Capability.LOGPROBS_MODES) and engine.knows("logprobs")


def temperatures(engine: Subject) -> Rows[Case]:
    table = dict(tables.TEMPERATURES)
    if _shows_its_filters(engine):
        high = table.pop("high").also(max_tokens=1, logprobs=1)
        yield from each_of({"high": high}, PROCESSED)(engine)
    yield from each_of(table)(engine)


def filters(engine: Subject) -> Rows[Case]:
    """Processed log-probabilities show exactly what is kept. Without them it takes many draws."""
    shown = _shows_its_filters(engine)
    more = {"logprobs": 5} if shown else {"max_tokens": 40}
    table = {label: recipe.also(**more) for label, recipe in tables.FILTERS.items()}
    return each_of(table, PROCESSED if shown else PLAINLY)(engine)


def modes(engine: Subject) -> Rows[Case]:
    for label, config in MODES.items():
        yield from each_of({label: tables.IN_EACH_MODE}, config)(engine)


def crossings(engine: Subject) -> Rows[Case]:
    recipes = tables.crossed(engine.knows, 8)
    table = {str(number): recipe for number, recipe in enumerate(recipes, 1)}
    return each_of(table, PROCESSED if _shows_its_filters(engine) else PLAINLY)(engine)


def on_each_route(engine: Subject) -> Rows[Case]:
    for route, (label, recipe) in itertools.product(routes_of(engine), tables.ON_ROUTES.items()):
        # The prompt of a conversation is the template's.
        if "prompt_logprobs" not in recipe.params or route != "chat":
            moved = dataclasses.replace(recipe, route=route)
            yield from each_of({dotted(route, label): moved}, SERVED)(engine)


@suite.check("SAM-1", cases=temperatures, oracle="script")
@suite.check("SAM-2", cases=filters, oracle="script")
@suite.check("SAM-3", cases=each_of(tables.PENALTIES), oracle="script")
@suite.check("SAM-4", cases=each_of(tables.MASKS), oracle="script")
@suite.check("SAM-5", cases=each_of(tables.MINIMUMS), oracle="script")
@suite.check("SAM-7", cases=each_of(tables.LOGPROBS), oracle="script")
@suite.check("SAM-7.mode", cases=modes, oracle="script")
@suite.check("SAM-8", cases=each_of(tables.PROMPTS), oracle="script")
@suite.check("SAM-9", cases=crossings, oracle="script")
@suite.check("SAM-9", cases=each_of(tables.CONSTRAINED), oracle="script")
@suite.check("SAM-12", cases=on_each_route, oracle="script")
def is_what_the_logits_say(engine: Subject, case: Case) -> Scenario:
    """A control needs no canary after it. But other guards read controls, and expect no logits."""
    role: Role = "either" if case.config.logprobs_mode.endswith("logits") else "control"
    send = send_of(engine, case.recipe, case.config, role=role)
    return Scenario([*controls_for(engine, case.recipes), send])


@suite.check("SAM-7", cases=each_of({"chosen.ranks": tables.LOGPROBS["chosen"]}), oracle="script")
def ranks_each_chosen_token(engine: Subject, case: Case) -> Scenario:
    asked = asked_by(engine, case.recipe, case.config)
    request, suspects = request_of(engine, case.recipe, asked), about(case.recipe.params)
    send = Send(request, "either", [ranks_the_chosen_tokens(asked)], about=suspects)
    return Scenario([engine.plain(), send])


def also_on_each_route(recipe: Recipe) -> Callable[[Subject], Rows[Case]]:
    def cases(engine: Subject) -> Rows[Case]:
        for route in routes_of(engine):
            yield from each_of({route: dataclasses.replace(recipe, route=route)}, SERVED)(engine)

    return cases


_ENDLESS = greedy(3, {END: 30, "a": 29}, ignore_eos=True)


@suite.check("SAM-5", cases=each_of({"ignore_eos": _ENDLESS}), oracle="script")
def goes_on_past_the_end(engine: Subject, case: Case) -> Scenario:
    """Sound engines emit the end token and go on, or emit another."""
    request = request_of(engine, case.recipe, asked_by(engine, case.recipe, case.config))
    ending = send_of(engine, case.recipe.without_its_parameters, case.config, role="control")
    send = Send(request, "either", [has_length(3, 3)], about=about(case.recipe.params))
    return Scenario([engine.plain(), ending, send])


def where_listed(
    name: str, routes: Sequence[str], labels: Iterable[str]
) -> Callable[..., Rows[OnRoute]]:
    """For a parameter of a server's own, which its schema must name."""

    def cases(engine: Subject) -> Rows[OnRoute]:
        for route, label in itertools.product(routes, labels):
            listed = engine.described.route_fields.get("chat" if route == "completions" else route)
            if name in (listed or ()) and engine.can(Capability.SAMPLING):
                yield dotted(route, name, label), OnRoute(on=route, label=label)

    return cases


_BEAMS = where_listed("use_beam_search", ["completions", "chat"], tables.BEAMS)


@suite.check("SAM-12", cases=_BEAMS, oracle="script")
def finds_the_best_beams(engine: Subject, case: OnRoute) -> Scenario:
    recipe, best = tables.BEAMS[case.label]
    recipe = dataclasses.replace(recipe, route=case.on)
    request = request_of(engine, recipe, asked_by(engine, recipe, case.config))
    send = Send(request, "either", [has_the_texts(best)], about=about(recipe.params, case.on))
    return Scenario([engine.plain(), send])


_BUDGET = "thinking_token_budget"


@suite.check("SAM-12", cases=where_listed(_BUDGET, ["chat", "responses"], [""]), oracle="script")
def ends_its_reasoning_at_the_budget(engine: Subject, case: OnRoute) -> Scenario:
    def request(**params: Any) -> Request:
        asking = on_route(case.on, "xyz", (), {"max_tokens": 6, "temperature": 0, **params})
        return dataclasses.replace(asking, says="<think>abcd</think>")

    free, given = Send(request(), "control", evidence=[reasons("abcd")]), {_BUDGET: 2}
    case_send = Send(request(**given), "either", [reasons("ab", "a")], about=about(given, case.on))
    return Scenario([free, case_send])


_SEEDED = tables.RANDOM.also(seed=_SEED)
SEEDS = {
    "repeats": _SEEDED,
    "repeats.zero": _SEEDED.also(seed=0),
    "repeats.filtered": _SEEDED.also(min_p=0.01, top_k=26),
    "repeats.choices": _SEEDED.also(n=3),
}


@suite.check("SAM-6", cases=each_of(SEEDS), oracle="script")
@suite.check("SAM-11.seed", cases=each_of({"": _SEEDED}, DRAFTING), oracle="script")
@suite.check("SAM-12.seed", cases=also_on_each_route(_SEEDED.also(max_tokens=4)), oracle="script")
def a_seed_repeats(engine: Subject, case: Case) -> Scenario:
    recipe = case.recipe
    if case.config.draft_length:
        recipe = dataclasses.replace(recipe, drafts=[[engine.letter("m")] * 3])
    first = send_of(engine, recipe, case.config, draws_anew())
    again = send_of(engine, recipe, case.config, repeats(first))
    return Scenario([engine.plain(), first, again])


OTHER_DRAWS = {
    "another": _SEEDED.also(seed=_SEED + 1),
    "none-after-one": tables.RANDOM,
    "choices": tables.RANDOM.also(n=3),
}


@suite.check("SAM-6", cases=each_of(OTHER_DRAWS), fields=["seed"], oracle="script")
def others_draw_by_themselves(engine: Subject, case: Case) -> Scenario:
    seeded = send_of(engine, _SEEDED, case.config, role="control")
    return Scenario([seeded, send_of(engine, case.recipe, case.config, draws_anew(seeded))])


@suite.check("SAM-6.batch", cases=each_of({"": _SEEDED}), oracle="script")
def a_seed_repeats_in_a_batch(engine: Subject, case: Case) -> Scenario:
    alone = send_of(engine, case.recipe, case.config, role="control")
    brief = tables.RANDOM.also(max_tokens=3)
    others = [send_of(engine, it, case.config) for it in (brief, brief.also(temperature=0))]
    twins = [
        send_of(engine, case.recipe, case.config, repeats(alone), circumstance="a batch")
        for _ in range(2)
    ]
    return Scenario([alone, (others[0], twins[0], others[1], twins[1])])


@suite.check("SAM-8", cases=each_of({"cached": tables.PROMPTS["chunks"]}), oracle="script")
def scores_a_prompt_that_is_in_the_cache(engine: Subject, case: Case) -> Scenario:
    recipe = case.recipe.after(tables.LONG[::-1][:40])
    earlier = send_of(engine, recipe.without_its_parameters, case.config, role="control")
    return Scenario([earlier, send_of(engine, recipe, case.config, circumstance="a cached prompt")])


def batches(table: Mapping[str, Sequence[Recipe]], config: Config) -> Callable[..., Rows[Case]]:
    def cases(engine: Subject) -> Rows[Case]:
        for label, recipes in table.items():
            offered = [each for each in recipes if is_offered(engine, each)]
            if offered[2:] and engine.can(Capability.SAMPLING) and _can_start(engine, config):
                yield label, Case(recipes=offered, config=config)

    return cases


@suite.check("SAM-10", cases=batches(tables.BATCHES, PLAINLY), oracle="script")
@suite.check("SAM-10.processed", cases=batches(tables.FILTERED, PROCESSED), oracle="script")
def each_keeps_to_its_own(engine: Subject, case: Case) -> Scenario:
    sends = (send_of(engine, it, case.config, circumstance="a batch") for it in case.recipes)
    return Scenario([*controls_for(engine, case.recipes), tuple(sends)])


def _with_drafts(engine: Subject, recipe: Recipe, config: Config, kind: str) -> Recipe:
    """Drafts that are right, that heed no parameter, or whose second token is wrong."""
    source = recipe.without_its_parameters if kind == "heedless" else recipe
    output = greedy_output(asked_by(engine, source.also(temperature=0), config))
    drafts = [output[start : start + config.draft_length] for start in range(len(output))]
    if kind == "partly":
        drafts = [[first, engine.letter("y"), *rest[1:]] for first, *rest in drafts]
    return dataclasses.replace(recipe, drafts=drafts)


_KINDS = ("right", "heedless", "partly")
_PROCESSED_DRAFTS = dataclasses.replace(PROCESSED, draft_length=3, async_scheduling=False)


@suite.check("SAM-11", cases=each_of(tables.DRAFTED, DRAFTING), oracle="script")
def drafts_change_no_greedy_output(engine: Subject, case: Case) -> Scenario:
    right, heedless, partly = (_with_drafts(engine, case.recipe, case.config, it) for it in _KINDS)
    sends = [send_of(engine, partly if heedless == right else heedless, case.config)]
    sends.append(send_of(engine, right, case.config, evidence=[accepts_drafts()]))
    return Scenario([*controls_for(engine, case.recipes), tuple(sends)])


@suite.check("SAM-11.batch", cases=batches(tables.DRAFTED_TOGETHER, DRAFTING), oracle="script")
@suite.check("SAM-11.processed", cases=batches(tables.FILTERED, _PROCESSED_DRAFTS), oracle="script")
def nor_beside_requests_that_differ(engine: Subject, case: Case) -> Scenario:
    """The last request is greedy and gets the right drafts, and so shows that drafts are taken."""
    *others, last = case.recipes
    sends = []
    for recipe, kind in zip(others, itertools.cycle(_KINDS)):
        drafted = recipe if recipe.drafts else _with_drafts(engine, recipe, case.config, kind)
        sends.append(send_of(engine, drafted, case.config, circumstance="a batch"))
    right = _with_drafts(engine, last, case.config, "right")
    sends.append(send_of(engine, right, case.config, evidence=[accepts_drafts()]))
    return Scenario([*controls_for(engine, case.recipes), tuple(sends)])


@suite.check("SAM-11.drawn", cases=each_of(tables.DRAWN_WITH_DRAFTS, DRAFTING), oracle="script")
def drafts_change_no_chance(engine: Subject, case: Case) -> Scenario:
    """It always drafts the likeliest letter, or one that the parameters rule out."""
    steady = _with_drafts(engine, tables.DRAFTED["plain"], case.config, "right")
    control = send_of(engine, steady, case.config, role="control", evidence=[accepts_drafts()])
    is_open = case.recipe.params.keys() == {"max_tokens", "temperature"}
    letter = "m" if is_open and case.recipe.params["temperature"] == 1 else "t"
    recipe = dataclasses.replace(case.recipe, drafts=[[engine.letter(letter)] * 3])
    return Scenario([control, send_of(engine, recipe, case.config)])


# The rest is for a model whose logits the kit cannot set.


def unscripted(table: Params, *more: str) -> Callable[..., Rows[Any]]:
    """On each route that takes the parameters, and `more`."""

    def cases(engine: Subject) -> Rows[OnRoute]:
        routes = [] if is_exact(engine) else routes_of(engine)
        for route, (label, params) in itertools.product(routes, table.items()):
            if takes(engine, route, *params, *more):
                yield dotted(route, label), OnRoute(on=route, params=params)

    return cases


_ONLY_THE_FIRST: Params = {
    "top_k": {"top_k": 1},
    "top_p": {"top_p": 1e-5},
    "min_p": {"min_p": 0.9999},
}


@suite.check("SAM-1.greedy", cases=unscripted({"": {}}), oracle="request")
@suite.check("SAM-2.greedy", cases=unscripted(_ONLY_THE_FIRST), oracle="request")
def is_greedy(engine: Subject, case: OnRoute) -> Plan:
    params = {**real.HOT, **case.params} if case.params else real.GREEDY
    return real.alike(engine, case.on, real.GREEDY, params, real.HOT)


_TURNING = {"frequency_penalty": {"frequency_penalty": 2}}
_BANNING = {"bad_words": {"bad_words": ["a"]}}


@suite.check("SAM-3.turns", cases=unscripted(_TURNING, "logit_bias"), oracle="request")
@suite.check("SAM-4.turns", cases=unscripted(_BANNING, "logit_bias"), oracle="request")
def turns_the_model_away(engine: Subject, case: OnRoute) -> Plan:
    """After 48 tokens that penalty outweighs the bias by far more than a model's logits do."""
    return real.turned_away(engine, case.on, 48, case.params)


_STEERING: Params = {
    "logit_bias": {"logit_bias": {}},
    "allowed_token_ids": {"allowed_token_ids": []},
}


@suite.check("SAM-4.forces", cases=unscripted(_STEERING), oracle="reply")
def forces_a_token(engine: Subject, case: OnRoute) -> Plan:
    token = engine.letter("b")
    values = {"logit_bias": {str(token): 100}, "allowed_token_ids": [token]}
    params = {"max_tokens": 16, **real.HOT, **{name: values[name] for name in case.params}}
    return real.single(engine, case.on, params, real.says_only("b"))


_LONGER = {"min_tokens": {"min_tokens": 3}}


@suite.check(
    "SAM-5.stop", cases=unscripted(_LONGER, "logit_bias", "stop_token_ids"), oracle="reply"
)
def is_not_stopped_early(engine: Subject, case: OnRoute) -> Plan:
    stop, other = engine.letter("a"), engine.letter("b")
    steering = {"logit_bias": {str(stop): 100, str(other): 50}, "stop_token_ids": [stop]}
    params = {"max_tokens": 16, **real.GREEDY, **steering, **case.params}
    return real.single(engine, case.on, params, has_length(3, 16))


@suite.check("SAM-6.repeats", cases=unscripted({"": {"seed": _SEED}}), oracle="request")
def repeats_where_greedy_output_does(engine: Subject, case: OnRoute) -> Plan:
    seeded = {**real.HOT, **case.params}
    return real.alike(engine, case.on, seeded, seeded, {**real.HOT, "seed": _SEED + 1})


_CHOICES = {"": {"n": 4}, "seed": {"n": 4, "seed": _SEED}}


@suite.check("SAM-6.choices", cases=unscripted(_CHOICES), oracle="request")
def choices_differ(engine: Subject, case: OnRoute) -> Plan:
    return real.choices_differ(engine, case.on, case.params)


_SCORED: Params = {"greedy": {"logprobs": 5, **real.GREEDY}, "drawn": {"logprobs": 3, **real.HOT}}


@suite.check("SAM-7.sound", cases=unscripted(_SCORED), oracle="reply")
@suite.check("SAM-8.sound", cases=unscripted({"": {"prompt_logprobs": 3}}), oracle="reply")
def are_of_one_distribution(engine: Subject, case: OnRoute) -> Plan:
    return real.single(engine, case.on, {"max_tokens": 8, **case.params}, real.are_logprobs())


in_bulk(
    suite,
    "SAM-7.bulk",
    real.are_logprobs(),
    {
        PLAIN: {"logprobs": 2},
        "completions": {"logprobs": 2},
        "chat": {"logprobs": True, "top_logprobs": 2},
    },
)
