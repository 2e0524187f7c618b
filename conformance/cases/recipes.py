"""A case of the sampler: the model's logits and the request's parameters, written in letters."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, Formula, Role, Send, Words, expect, rule
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from .distributions import Asked, readings, stages
from .entries import in_words
from .sampled import follows_the_logits, has_the_logprobs_of_the_logits, scores_its_prompt
from .subject import Subject

END, FIRST, REST = "<end>", "<0>", "<rest>"
"""Beside characters: the model's end token, ID 0, with which engines pad, and all other tokens."""
TOKEN_ROUTE = "generate"

_TOKEN_LISTS = ("allowed_token_ids", "stop_token_ids", "logprob_token_ids")
_OF_OPENAI = ("max_tokens", "temperature", "top_p", "logit_bias", "logprobs", "n", "seed")
_OWN_BODIES = {"responses": ("temperature", "top_p"), "messages": ("temperature", "top_p", "top_k")}
"""The routes that a target does not write a request for, with what their own APIs have."""
_MOST_LISTED = 4096
_UNREMARKABLE = {"max_tokens", "temperature"}

Logits = Mapping[str, float]


@dataclasses.dataclass(frozen=True)
class Recipe:
    rows: Sequence[Logits]
    """For each output token. The last is repeated, and a token that is not named has 0."""
    params: Mapping[str, Any]
    """With letters for token IDs. A `regex` is one set of letters for each token, as "[ab][c]"."""
    prompt: str = "xyz"
    drafts: Sequence[Sequence[int]] = ()
    route: str = ""
    """One of `ROUTES`, or the token route. Without one, it is sent as the target usually does."""

    def also(self, **params: Any) -> Recipe:
        return dataclasses.replace(self, params={**self.params, **params})

    def only(self, *names: str) -> Recipe:
        params = {name: each for name, each in self.params.items() if name in names}
        return dataclasses.replace(self, params=params)

    def after(self, prompt: str) -> Recipe:
        return dataclasses.replace(self, prompt=prompt)

    @property
    def without_its_parameters(self) -> Recipe:
        return self.only(*_UNREMARKABLE)


def greedy(length: int, *rows: Logits, **params: Any) -> Recipe:
    return Recipe(rows, {"max_tokens": length, "temperature": 0, **params})


def drawn(length: int, *rows: Logits, **params: Any) -> Recipe:
    return Recipe(rows, {"max_tokens": length, "temperature": 1.0, **params})


def can_try(engine: Subject, recipe: Recipe) -> bool:
    """Logits that never change need only `Request.logits`, which more targets honour."""
    if engine.described.steers_by_bias or not engine.can(Capability.LOGITS):
        return False
    is_steady = len(recipe.rows) == 1 and not {"prompt_logprobs", "echo"} & recipe.params.keys()
    return is_steady or engine.can(Capability.SAMPLING)


def asked_by(engine: Subject, recipe: Recipe, config: Config) -> Asked:
    def ids(names: Any) -> list[int]:
        return [_token(engine, each) for each in names]

    def row(logits: Logits) -> dict[int, float]:
        if REST in logits and engine.rows > _MOST_LISTED:
            raise Unsupported("the vocabulary is too large to give each token a logit")
        rest = dict.fromkeys(range(engine.rows), logits[REST]) if REST in logits else {}
        return rest | {_token(engine, it): value for it, value in logits.items() if it != REST}

    params, described = dict(recipe.params), engine.described
    params |= {name: ids(params[name]) for name in _TOKEN_LISTS if name in params}
    if "logit_bias" in params:
        params["logit_bias"] = row(params["logit_bias"])
    if "bad_words" in params:
        params["bad_words"] = list(map(ids, params["bad_words"]))
    settled = dict(described.sampling)
    if config.logprobs_mode:
        stage, _, kind = config.logprobs_mode.partition("_")
        settled |= {"logprobs": stage, "normalized": kind == "logprobs"}
    rows = list(map(row, recipe.rows))
    grammar = list(map(ids, re.findall(r"\[(\w+)\]", params.get("regex", ""))))
    end = described.end_token
    return Asked(ids(recipe.prompt), rows, params, engine.rows, end, settled, grammar)


def request_of(engine: Subject, recipe: Recipe, asked: Asked) -> Request:
    params = dict(asked.params)
    if "logit_bias" in params:
        params["logit_bias"] = {str(token): bias for token, bias in params["logit_bias"].items()}
    if "bad_words" in params:
        params["bad_words"] = recipe.params["bad_words"]
    request = on_route(recipe.route, recipe.prompt, asked.prompt, params)
    if engine.can(Capability.SAMPLING):
        return dataclasses.replace(request, logit_rows=asked.rows, drafts=recipe.drafts)
    return dataclasses.replace(request, logits=asked.rows[0], drafts=recipe.drafts)


def on_route(route: str, text: str, ids: Sequence[int] | str, params: Mapping[str, Any]) -> Request:
    """`ids` are the prompt where it can be one of tokens. `params` are as for completions."""
    if "echo" in params:  # Only a server has it.
        return Request("", {"prompt": ids, **params}, "json", route=route)
    if route == "chat":
        return Request(text, params, "chat")
    if route not in _OWN_BODIES:
        return Request(ids, params, route="" if route == "completions" else route)
    shape, body = ROUTES[route], dict(params)
    body[shape.length] = body.pop("max_tokens")
    body[shape.conversation] = [{"role": "user", "content": text}]
    if "logprobs" in body:  # Only its answer has them, so the model must not reason.
        body["top_logprobs"] = body.pop("logprobs")
        body["include"] = ["message.output_text.logprobs"]
        body["chat_template_kwargs"] = {"enable_thinking": False}
    return Request("", body, "json", route=route)


def routes_of(engine: Subject) -> list[str]:
    has_tokens = engine.can(Capability.TOKEN_ROUTE) or TOKEN_ROUTE in engine.described.routes
    with_bodies = _OWN_BODIES if engine.can(Capability.ROUTES) else ()
    return ["completions", "chat", *with_bodies, *([TOKEN_ROUTE] if has_tokens else [])]


def takes(engine: Subject, route: str, *names: str) -> bool:
    """Whether the route's API, or the server's own schema, has these parameters there."""
    described = engine.described
    listed = described.route_fields.get("chat" if route == "completions" else route)

    def has(name: str) -> bool:
        if name == "echo":
            return route == "completions" and engine.can(Capability.ROUTES)
        if route in _OWN_BODIES and name == "logprobs":
            return "top_logprobs" in (listed or ())
        if route in _OWN_BODIES:
            is_own = name in (listed or ()) and "logprob" not in name
            return is_own or name in ("max_tokens", *_OWN_BODIES[route])
        is_known = engine.knows(name) and name not in described.unclaimed
        return is_known and (not listed or name in listed or name in _OF_OPENAI)

    return all(map(has, names))


def send_of(
    engine: Subject,
    recipe: Recipe,
    config: Config,
    *more: Formula,
    role: Role = "either",
    evidence: Sequence[Formula] = (),
    circumstance: str = "",
) -> Send:
    """With every rule that has something to say of its reply. To refuse it is to lack a feature."""
    asked, rules = asked_by(engine, recipe, config), list(more)
    if "echo" not in recipe.params:
        rules.append(follows_the_logits(asked))
        if recipe.params.keys() & {"logprobs", "logprob_token_ids"}:
            rules.append(has_the_logprobs_of_the_logits(asked))
    if recipe.params.keys() & {"prompt_logprobs", "echo"}:
        rules.append(scores_its_prompt(asked))
    if not config.draft_length:
        recipe = dataclasses.replace(recipe, drafts=())
    circumstances = [recipe.route, "drafts" if recipe.drafts else "", circumstance]
    suspects = about(recipe.params, *circumstances, config.logprobs_mode)
    return Send(request_of(engine, recipe, asked), role, rules, evidence, about=suspects)


def about(params: Mapping[str, Any], *circumstances: str) -> dict[str, Words]:
    """So that a fault of one parameter explains those of all requests that have it."""
    own = {name: each for name, each in params.items() if name not in _UNREMARKABLE}
    if not own or params.get("temperature"):
        own = {"temperature": params.get("temperature"), **own}
    besides = list(filter(None, circumstances))
    words = " and ".join([in_words(own, "as sent"), *(it for it in besides if it not in ROUTES)])
    return {"+".join([*own, *besides]): Words(words)}


def controls_for(engine: Subject, recipes: Sequence[Recipe]) -> list[Send]:
    """The checks take a bad word for one token a letter, which a real tokenizer may merge."""
    words = sorted({word for each in recipes for word in each.params.get("bad_words", ())})
    probes = [(engine.request(word, max_tokens=1), len(word)) for word in words if word[1:]]
    return [engine.plain(), *(Send(it, "control", evidence=[_counts(n)]) for it, n in probes)]


def greedy_output(asked: Asked) -> list[int]:
    output, reading = list[int](), next(readings(asked))
    while len(output) < asked.params["max_tokens"]:
        output.append(int(stages(asked, output, reading).chances.argmax()))
    return output


@rule
def _counts(answer: Answer, count: int) -> None:
    got = answer.reply.prompt_length
    expect(got == count, "one token for each letter of a bad word", f"{got} for {count}")


def _token(engine: Subject, name: str) -> int:
    if name == FIRST:
        return 0
    if name != END:
        return engine.letter(name)
    if engine.described.end_token is None:
        raise Unsupported("the target does not name the model's end token")
    return engine.described.end_token
