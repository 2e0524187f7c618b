"""From a row of `texts.py`, a route and some features, to a request and its right reply."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words
from pytest_vllm_guards.contract import Capability, Config, Request
from pytest_vllm_guards.contract.routes import ROUTES

from . import text_rules
from .crossing import Crossing, Features, in_pairs
from .decoding import BROKEN, Decoder, Ending, Part, Token, endings
from .entries import Entry
from .subject import Subject
from .suite import Row, Rows, dotted
from .text_rules import Right, Run
from .texts import Text

TOKEN_ROUTE = "generate"
_STANDARD = {
    "completions": {"stop", "logprobs", "n", "echo", "prompts", "token-prompt"},
    "chat": {"stop", "logprobs", "n"},
    "responses": {"logprobs"},
    "messages": {"stop"},
    "chat_batch": {"stop", "logprobs", "n"},
    TOKEN_ROUTE: {"stop", "stop_token_ids", "ignore_eos", "min_tokens", "skip_special_tokens"},
}
"""By route, what it takes without saying so. "prompts" is a batch of two."""
_AT_ONCE = ["stream", "pace", "logprobs", "stop", "n"]
_CROSSED = {
    "completions": in_pairs([*_AT_ONCE[:4], "echo", "n", "prompts", "token-prompt"]),
    "chat": [_AT_ONCE, ["stream", "logprobs"], ["pace", "n"]],
}
_PACES = {True: (1, 2, 3), False: (8,)}
"""By whether it streams. The steps of a stream should still end inside a character."""
_SPARE_TOKENS = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Told(Row):
    text: Text
    on: str


def config_for(engine: Subject, tokenizer: str) -> Config:
    drafts = 7 if engine.can(Capability.PACE) else 0
    return Config(task="chat", tokenizer=tokenizer, draft_length=drafts)  # type: ignore[arg-type]


def takes(engine: Subject, route: str, field: str) -> bool:
    """Whether the API or the engine says that the route has this field."""
    described = engine.described
    if field in ("max_tokens", "pace") or field in _STANDARD[route]:
        return field != "pace" or engine.can(Capability.PACE)
    if field == "stream":
        return engine.can(Capability.STREAMING) if route == TOKEN_ROUTE else route != "chat_batch"
    if route == "completions":  # An engine may list its fields for a front end with no routes.
        listed = {**described.fields, **described.route_fields.get("chat", {})}
    else:
        listed = {**described.route_fields.get(route, described.fields if route == "chat" else {})}
    return field in listed and field not in described.unclaimed and field != "echo"


def on_each_route(table: Mapping[str, Text], engine: Subject) -> Rows[Told]:
    if not engine.can(Capability.EMITS):
        return
    for label, text in table.items():
        for tokenizer in text.tokenizers:
            routes = [text.only] if text.only else ["completions", "chat"]
            if text.everywhere and tokenizer == text.tokenizers[-1]:
                routes += ["responses", "messages", "chat_batch"]
                routes += [each for each in engine.described.routes if each == TOKEN_ROUTE]
            for route in routes:
                if all(takes(engine, route, each) for each in text.params):
                    told = Told(text=text, on=route, config=config_for(engine, tokenizer))
                    yield dotted(tokenizer, route, label), told


def crossed(engine: Subject, case: Told, *, scored: bool = False) -> Crossing:
    """If `scored`, it is the tokens that come with log-probabilities that are judged."""
    decoder, text = Decoder(engine.described), case.text

    def is_possible(feature: str) -> bool:
        is_own = feature in text.params and feature != "stop"
        is_its_own = feature in _STANDARD[case.on] | {"stream", "pace"}
        return is_its_own and takes(engine, case.on, feature) and not is_own

    def scenario(features: Features) -> Scenario:
        if not features:
            return Scenario([control, alone.send("either", None, scored)])
        return Scenario([plain, Telling(decoder, case, features).send("control", plain, scored)])

    alone = Telling(decoder, case, [])
    control, plain = engine.plain(), Send(alone.request, "control")
    if case.on != TOKEN_ROUTE:
        probe = Entry(case.on).request(engine)
        control = Send(dataclasses.replace(probe, emits=decoder.tokens("ONE")), "control")
    sets = [list(filter(is_possible, each)) for each in _CROSSED.get(case.on, [_AT_ONCE])]
    return Crossing(scenario, sets)


class Telling:
    """One request of a case."""

    def __init__(self, decoder: Decoder, case: Told, features: Features) -> None:
        self.decoder, self.text, self.route, self.features = decoder, case.text, case.on, features
        self.script = decoder.tokens(*self.text.says)
        self.params = self._params()
        first = decoder.added_text(decoder.tokens(*self.text.prompt), skip=False)
        self.prompts = [first, f"TWO {first}"] if "prompts" in features else [first]
        self.has_token_prompt = "token-prompt" in features or self.route == TOKEN_ROUTE

    def send(self, role: Any, plain: Send | None, scored: bool) -> Send:
        rules = self._of_the_scores() if scored else self._of_the_text(plain)
        return Send(self.request, role, rules, about=self._about())

    @functools.cached_property
    def request(self) -> Request:
        params, stream = {"temperature": 0, **self.params}, "stream" in self.features
        told: Any = {"emits": self.script, "pace": _PACES[stream] * ("pace" in self.features)}
        prompts = [self.decoder.encode(it) if self.has_token_prompt else it for it in self.prompts]
        if self.route == TOKEN_ROUTE:
            return Request(prompts[0], params, route=self.route, stream=stream, **told)
        body = {**ROUTES[self.route].probe, **_in_the_words_of(self.route, params)}
        if self.route == "completions":
            body["prompt"] = prompts if prompts[1:] else prompts[0]
        if stream:
            body["stream"] = True
            if self.route in ("completions", "chat"):
                body["stream_options"] = {"include_usage": True}
        return Request("", body, "json", route=self.route, **told)

    def _params(self) -> dict[str, Any]:
        decoder, features = self.decoder, self.features
        limit = len(self.script) + (0 if self.text.cut else _SPARE_TOKENS)
        params: dict[str, Any] = {"max_tokens": limit, **self.text.params}
        if "stop_token_ids" in params:
            params["stop_token_ids"] = [decoder.tokens(it)[0] for it in params["stop_token_ids"]]
        if isinstance(params.get("stop"), list):
            spelt = (decoder.added_text(decoder.tokens(it), skip=False) for it in params["stop"])
            params["stop"] = list(spelt)
        if "stop" in features:  # The text's end begins it, so that is held back to the last.
            own = params.get("stop", [])
            unfinished = decoder.added_text(self.script).rstrip(BROKEN)[-7:] + "#"
            params["stop"] = [*([own] if isinstance(own, str) else own), unfinished][:4]
        elif self.route == "messages" and isinstance(params.get("stop"), str):
            params["stop"] = [params["stop"]]
        if "n" in features:  # Some engines refuse several greedy choices.
            params |= {"n": 2, "temperature": 1, "top_k": 1}
        if "logprobs" in features:
            params["logprobs"] = 1
        if "echo" in features:
            params["echo"] = True
        return params

    def _prompt_of_each_choice(self) -> list[str]:
        return [each for each in self.prompts for _ in range(self.params.get("n", 1))]

    def _tokens_of(self, prompt: str) -> list[int]:
        tokens = self.decoder.encode(prompt, special=not self.has_token_prompt)
        return tokens[-self.params.get("truncate_prompt_tokens", 0) :]

    def _echoes(self, prompt: str) -> list[str]:
        if not self.params.get("echo"):
            return [""]
        tokens = self._tokens_of(prompt)
        found = [self.decoder.decode(tokens, skip=False), self.decoder.decode(tokens)]
        if "truncate_prompt_tokens" in self.params:  # Only its tokens say which part is meant.
            return found if "logprobs" in self.params else [*found, prompt]
        if self.has_token_prompt or self.params.get("skip_special_tokens") is False:
            return [prompt, *found]
        return [prompt]

    def _endings(self) -> Iterator[Ending]:
        decoder, says = self.decoder, self.text.says
        found = endings(decoder, self.script, self.params)
        yield from found
        loses_a_space = decoder.decode(self.script) != decoder.added_text(self.script)
        if loses_a_space and self.route not in ("completions", TOKEN_ROUTE):
            # A message may be decoded as a text of its own.
            yield from (dataclasses.replace(it, text=it.text.removeprefix(" ")) for it in found)
        if Token.UNASSIGNED in says:  # A sampler that masks it takes the first of the other rows.
            (absent,) = decoder.tokens(Token.UNASSIGNED)
            masked = [0 if each == absent else each for each in self.script]
            yield from endings(decoder, masked, self.params)
        if any(isinstance(each, Part) for each in says) and "stop" not in self.text.params:
            # With byte fallback, `tokenizers` gives up the whole characters beside a stray byte.
            apart = "".join(decoder.added_text(decoder.tokens(each)) for each in says)
            yield dataclasses.replace(found[-1], text=apart)

    def _right(self) -> Right:
        is_broken = any(isinstance(it, Part) or it is Token.UNASSIGNED for it in self.text.says)
        ignored = BROKEN if is_broken else ""
        is_shown = self.params.get("skip_special_tokens") is False
        if is_shown and self.params.get("spaces_between_special_tokens", True):
            ignored += " "
        echoes = list(map(self._echoes, self._prompt_of_each_choice()))
        return Right(list(dict.fromkeys(self._endings())), echoes, ignored)

    def _of_the_text(self, plain: Send | None) -> list[Formula]:
        right = self._right()
        rules = [text_rules.is_the_decoding(right, None if right.ignored else plain)]
        if self.params["max_tokens"]:  # What is billed for an echo alone is not about the text.
            rules.append(text_rules.has_no_token_past_its_end(right))
        return rules

    def _of_the_scores(self) -> list[Formula]:
        (ending, *_), prompts = self._right().endings, self._prompt_of_each_choice()
        output = [*self.script, self.decoder.end][: ending.length]
        # Those of a stop string and the end token may be left out.
        in_the_text = max(
            count
            for count in range(len(output) + 1)
            if ending.text.startswith(self.decoder.added_text(output[:count]))
            and self.decoder.end not in output[:count]
        )
        echoed = [self._tokens_of(each) if self.params.get("echo") else [] for each in prompts]
        runs = [self._runs(each, first=True) + self._runs(output) for each in echoed]
        return [
            text_rules.spells_its_tokens(runs, len(output) - in_the_text),
            text_rules.gives_the_bytes_of_its_tokens(runs),
            text_rules.gives_the_offsets_of_its_tokens(prompts),
            text_rules.is_the_decoding(self._right(), None),
        ]

    def _runs(self, tokens: list[int], *, first: bool = False) -> list[Run]:
        """A special token may be spelt or empty. The `first` word may lack the space it gained."""
        runs = []
        for run in self.decoder.characters(tokens):
            text = self.decoder.added_text(run)
            spellings = [self.decoder.added_text(run, skip=False), text]
            if first and text:
                spellings.append(self.decoder.decode(run))
                first = False
            runs.append(Run(run, list(dict.fromkeys(spellings))))
        return runs

    def _about(self) -> dict[str, Words]:
        """A fault that takes fewer of these explains this one."""
        route = [] if self.route == "completions" else [self.route]
        trait = self.text.trait
        names = [*route, *self.text.params, *self.features, trait.replace(" ", "-")]
        said = [
            f"{name}={json.dumps(self.params[name], ensure_ascii=False)}"
            for name in dict.fromkeys([*self.text.params, *self.features])
            if name in self.params
        ]
        said += [_FEATURES[each] for each in self.features if each in _FEATURES]
        words = " with ".join(filter(None, [trait, *said])) or "an ordinary output"
        return {"+".join(filter(None, names)): Words(words)}


_FEATURES = {
    "stream": "stream=true",
    "pace": "several tokens in a step",
    "prompts": "two prompts",
    "token-prompt": "a prompt of token IDs",
}


def _in_the_words_of(route: str, params: Mapping[str, Any]) -> dict[str, Any]:
    names = {"max_tokens": ROUTES[route].length}
    if route == "messages":
        names["stop"] = "stop_sequences"
    if route != "completions":
        names["logprobs"] = "top_logprobs"
    body = {names.get(name, name): value for name, value in params.items()}
    if "top_logprobs" in body:
        is_chat = route != "responses"
        body |= {"logprobs": True} if is_chat else {"include": ["message.output_text.logprobs"]}
    return body
