"""From a row of `texts.py`, a route and some features, to a request and its right reply."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_vllm_guards.checks.scenario import Formula, Role, Scenario, Send, Words
from pytest_vllm_guards.contract import Capability, Config, Request

from . import text_rules
from .crossing import Crossing, Features, in_pairs
from .decoding import BROKEN, Decoder, Ending, Part, Token, endings
from .entries import Entry
from .subject import Subject
from .suite import Row, Rows, dotted
from .text_routes import CONTINUE, DERENDER, GENERATE, STANDARD, TAKE_IDS, Asking, takes
from .text_rules import Right, Run
from .texts import Kind, Text

_AT_ONCE = ["stream", "pace", "logprobs", "stop", "n"]
_CROSSED = {
    "completions": in_pairs([*_AT_ONCE[:4], "echo", "n", "prompts", "token-prompt"]),
    "chat": [_AT_ONCE, ["stream", "logprobs"], ["pace", "n"]],
    **dict.fromkeys(DERENDER, ()),
}
"""By route, the features that are switched on together. Any other gets all at once."""
_IN_WORDS = {
    "stream": "stream=true",
    "pace": "several tokens in a step",
    "prompts": "two prompts",
    "token-prompt": "a prompt of token IDs",
}
_SHARED_CODE = {"completions": "", "chat_batch": "chat+batch"}
"""For findings: a route that is built on another has that one's faults."""
_PACES = {True: (1, 2, 3), False: (8,)}
"""By whether it streams. The steps of a stream should still end inside a character."""
_SPARE_TOKENS = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Told(Row):
    text: Text
    on: str


def config_for(engine: Subject, tokenizer: Kind) -> Config:
    """One start serves with and without `Request.pace`."""
    if not engine.can(Capability.EMITS):
        return Config(task="chat")
    drafts = 7 if engine.can(Capability.PACE) else 0
    return Config(task="chat", tokenizer=tokenizer, draft_length=drafts)


def on_each_route(table: Mapping[str, Text], engine: Subject) -> Rows[Told]:
    if not engine.can(Capability.EMITS):
        return
    others = [each for each in STANDARD if each != GENERATE or each in engine.described.routes]
    for label, text in table.items():
        for tokenizer in text.tokenizers:
            routes = [text.route]
            if text.everywhere:  # The routes share their decoding, so one tokenizer will do.
                is_last = tokenizer == text.tokenizers[-1]
                routes = others if is_last else ["completions", "chat", "derender_completions"]
            for route in routes:
                if all(takes(engine, route, each) for each in text.params):
                    told = Told(text=text, on=route, config=config_for(engine, tokenizer))
                    yield dotted(tokenizer, route, label), told


def crossed(engine: Subject, case: Told, *, scored: bool = False) -> Crossing:
    """If `scored`, it is the tokens that come with log-probabilities that are judged."""
    decoder, text = Decoder(engine.described), case.text

    def is_possible(feature: str) -> bool:
        if feature in text.params and feature != "stop":
            return False
        return feature in {*STANDARD[case.on], "pace"} and takes(engine, case.on, feature)

    def scenario(features: Features) -> Scenario:
        if not features:
            return Scenario([control, alone.send("either", None, scored)])
        return Scenario([plain, Telling(decoder, case, features).send("control", plain, scored)])

    alone = Telling(decoder, case, [])
    control, plain = engine.plain(), Send(alone.request, "control")
    if case.on != GENERATE:
        probe = Entry(case.on).request(engine)
        control = Send(dataclasses.replace(probe, emits=decoder.tokens("ONE")), "control")
    sets = [list(filter(is_possible, each)) for each in _CROSSED.get(case.on, [_AT_ONCE])]
    for each in sets if scored else ():
        # On vLLM this fails only if the choices begin in different steps, which is chance.
        if {"stream", "echo", "n"} <= {*each, *text.params}:
            each.remove("n")
    return Crossing(scenario, sets, f"{case.on} with {case.config}")


class Telling:
    """One request of a case."""

    def __init__(self, decoder: Decoder, case: Told, features: Features) -> None:
        self.decoder, self.text, self.route, self.features = decoder, case.text, case.on, features
        self.script = decoder.tokens(*self.text.says)
        self.params = self._params()
        first = decoder.added_text(decoder.tokens(*self.text.prompt), skip=False)
        self.prompts = [first, f"TWO {first}"] if "prompts" in features else [first]
        self.has_token_prompt = "token-prompt" in features or self.route in TAKE_IDS

    def send(self, role: Role, plain: Send | None, scored: bool) -> Send:
        rules = self._of_the_scores() if scored else self._of_the_text(plain)
        return Send(self.request, role, rules, about=self._about())

    @functools.cached_property
    def request(self) -> Request:
        encode, stream = self.decoder.encode, "stream" in self.features
        prompts = [encode(each) if self.has_token_prompt else each for each in self.prompts]
        asking = Asking({"temperature": 0, **self.params}, prompts, stream)
        if self.route in DERENDER:
            last = endings(self.decoder, self.script, self.params)[-1]
            output = [*self.script, self.decoder.end][: last.length]
            return asking.to_derender(self.route, encode(self.prompts[0]), output, last.reasons[0])
        pace = _PACES[stream] if "pace" in self.features else ()
        return dataclasses.replace(asking.of(self.route), emits=self.script, pace=pace)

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
        if "truncate_prompt_tokens" in self.params:
            # All of the prompt may be echoed, but then the tokens that were kept do not spell it.
            return found if "logprobs" in self.text.params else [*found, prompt]
        if self.has_token_prompt or self.params.get("skip_special_tokens") is False:
            return [prompt, *found]
        return [prompt]

    def _endings(self) -> Iterator[Ending]:
        decoder, says = self.decoder, self.text.says
        found = endings(decoder, self.script, self.params)
        if any(isinstance(each, Part) for each in says) and "stop" not in self.text.params:
            # With byte fallback, `tokenizers` gives up the whole characters beside a stray byte.
            apart = "".join(decoder.added_text(decoder.tokens(each)) for each in says)
            yield dataclasses.replace(found[-1], text=apart)
        yield from found
        loses_a_space = decoder.decode(self.script) != decoder.added_text(self.script)
        if loses_a_space and self.route not in CONTINUE:
            # A message may be decoded as a text of its own.
            yield from (dataclasses.replace(it, text=it.text.removeprefix(" ")) for it in found)
        if Token.UNASSIGNED in says:  # A sampler that masks it takes the first of the other rows.
            (absent,) = decoder.tokens(Token.UNASSIGNED)
            masked = [0 if each == absent else each for each in self.script]
            yield from endings(decoder, masked, self.params)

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
        if self.params["max_tokens"]:  # What is billed for an echo alone is not about its text.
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
        as_ids = self.params.get("return_tokens_as_token_ids", False)
        echoed = [self._tokens_of(each) if self.params.get("echo") else [] for each in prompts]
        runs = [self._runs(each, first=True) + self._runs(output) for each in echoed]
        return [
            text_rules.spells_its_tokens(runs, len(output) - in_the_text, as_ids),
            # A token that is named by its ID may have the bytes of that name.
            *([] if as_ids else [text_rules.gives_the_bytes_of_its_tokens(runs)]),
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
        route, trait = _SHARED_CODE.get(self.route, self.route), self.text.trait
        names = [route, *self.text.params, *self.features, trait.replace(" ", "-")]
        said = [
            f"{name}={json.dumps(self.params[name], ensure_ascii=False)}"
            for name in dict.fromkeys([*self.text.params, *self.features])
            if name in self.params
        ]
        said += [_IN_WORDS[each] for each in self.features if each in _IN_WORDS]
        words = " with ".join(filter(None, [trait, *said])) or "an ordinary output"
        return {"+".join(filter(None, names)): Words(words)}
