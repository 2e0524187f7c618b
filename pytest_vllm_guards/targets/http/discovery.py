"""Finds out what a server is and can do, with legal requests alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...contract import Capability, Description, Reply, Request
from ...errors import GuardsError
from ...support.redaction import API_KEY_VARIABLE
from . import openapi, tokens
from .api import Api
from .bias import LIMIT, Bias
from .dialects import Dialect
from .probing import Prober, unanswered

_PLAIN = {"max_tokens": 2, "temperature": 0}
_FREE_LENGTH = 16
_TEXTS = ("hello", "a b c", "one two", "the")
_CONTEXT_KEYS = ("max_model_len", "context_length", "context_window", "n_ctx")
_PINNED = 'the letter "a", by logit_bias: the server fails on what this model says by itself'


@dataclasses.dataclass(frozen=True)
class Hints:
    """What the user says of the server."""

    model: str | None
    vocab_size: int | None
    context_length: int | None
    tokenizer: str | None


@dataclasses.dataclass(frozen=True)
class Survey:
    description: Description
    model: str
    bias: Bias
    chat_only: bool


class _Generation:
    """Probes that generate. Each is sent with the bias that those before it found to be needed."""

    def __init__(
        self, prober: Prober, dialect: Dialect, model: str, letters: Mapping[str, int]
    ) -> None:
        self._prober, self._dialect, self._model, self._letters = prober, dialect, model, letters
        self.bias, self.chat_only = Bias(), False

    def served(self, name: str, request: Request, bias: Bias | None = None) -> Reply | None:
        steer = (bias or self.bias).fields
        sent = f"prompt={request.prompt!r} {dict(request.params, **steer(request, 1))}"
        return self._prober.probe(name, sent, self._sender(request, bias or self.bias))

    def first_served(self, name: str, prompts: Sequence[Any]) -> Reply | None:
        """For a server that has served nothing yet. What it serves becomes the canary."""
        for prompt in prompts:
            request = Request(prompt, {**_PLAIN, "max_tokens": _FREE_LENGTH})
            if not self._is_sound(name, request):
                harm = self._prober.harm.get(name)
                if harm and harm.outcome == "hung" and not self._prober.relaunch:
                    raise unanswered(name, harm.got)  # Each further probe would wait as long.
                self._pin_if_the_output_is_the_cause(name, request)
                break
        request = Request(prompts[0], _PLAIN)
        if reply := self.served(name, request):
            self._prober.canary = self._sender(request, self.bias)
        return reply

    def steers(self, name: str, bias: Bias) -> bool:
        """Both ways round: a server that clamps the two biases lets one letter win twice."""
        for first, second in ("ab", "ba"):
            logits = {self._letters[first]: LIMIT, self._letters[second]: LIMIT / 2}
            got = self.served(name, Request("hello", _PLAIN, logits=logits), bias)
            if got is None or got.token_ids != [self._letters[first]] * 2:
                return False
        return True

    def _pin_if_the_output_is_the_cause(self, name: str, failing: Request) -> None:
        """A bias that changes the output must cure the request, and one too slight to must not."""
        if (letter := self._letters.get("a")) is None:
            return
        pinned, slight = (dataclasses.replace(failing, logits={letter: by}) for by in (LIMIT, 1e-3))
        if (
            self._is_sound("pinned-output", pinned)
            and not self._is_sound(name, slight)
            and self._is_sound("pinned-output", pinned)
        ):
            self.bias = Bias(letter, self._dialect.ascii_only)
            # No output excuses a death or a hang.
            if name in self._prober.harm and self._prober.harm[name].outcome == "errored":
                del self._prober.harm[name]

    def _is_sound(self, name: str, request: Request) -> bool:
        """Random weights emit broken UTF-8. Some servers answer 500, and some run on to mend it."""
        reply = self.served(name, request)
        return reply is not None and (reply.output_length or 0) <= _FREE_LENGTH

    def _sender(self, request: Request, bias: Bias) -> Callable[[], Reply]:
        client = self._prober.client
        api = Api(client, self._dialect, self._model, bias.fields, chat_only=self.chat_only)
        return lambda: api.generate(request, bounded=True)


def discover(prober: Prober, dialect: Dialect, hints: Hints) -> Survey:
    model, entry = _model(prober, hints.model)
    about = [*map(prober.ask, dialect.about), entry]
    rows = hints.vocab_size or _count(about, "n_vocab", "vocab_size")
    if hints.tokenizer:
        facts = tokens.from_tokenizer(hints.tokenizer, rows)
    else:
        facts = tokens.from_server(prober, model, rows)
    letters = {text: token for token, text in facts.get("characters", {}).items()}
    probes = _Generation(prober, dialect, model, letters)

    if (reply := probes.first_served("text-prompt", _TEXTS)) is None:
        probes.chat_only = True
        reply = probes.first_served("chat-prompt", _TEXTS)
        probes.chat_only = reply is not None
    capabilities, caveat = set(dialect.features), ""
    if reply and reply.routing is not None:
        capabilities.add(Capability.ROUTING)
    routes = ["chat"] if reply and not probes.chat_only else []
    ids = Request([letters.get(each, n) for n, each in enumerate("abc", 1)], _PLAIN)
    if reply is None and probes.first_served("token-prompt", [ids.prompt]):
        capabilities -= {Capability.TEXT, Capability.CHAT}  # A server with no tokenizer.
        capabilities.add(Capability.TOKENS)
    elif routes and probes.served("token-prompt", ids):
        capabilities.add(Capability.TOKENS)
    elif reply is None and prober.harm:  # Of a mere refusal, the first canary will say why.
        raise unanswered(*next((each.name, each.got) for each in prober.harm.values()))
    for route in dialect.token_routes if Capability.TOKENS in capabilities else ():
        if probes.served(f"{route}-route", dataclasses.replace(ids, route=route)):
            routes.append(route)
    if reply and {"a", "b"} <= set(letters):
        if probes.steers("strong-bias", strong := dataclasses.replace(probes.bias, strong=True)):
            capabilities.add(Capability.LOGITS)
            probes.bias = strong
        elif probes.steers("bias", probes.bias):
            capabilities.add(Capability.LOGITS)
            caveat = "the server limits logit_bias, which the model's own logits can outweigh"
    if facts["vocab_size"] is None:
        caveat = "the model may have rows beyond its tokenizer: give the option vocab_size"
    description = Description(
        name=str(entry.get("owned_by") or "server")[:100],
        version=str(next(_values(about, "version", "build_info"), "unknown"))[:100],
        capabilities=capabilities,
        context_length=hints.context_length or _count(about, *_CONTEXT_KEYS),
        fields=openapi.surface(prober.ask("/openapi.json"), dialect),
        routes=routes,
        also_legal=dialect.also_legal,
        steering_caveat=caveat,
        configurable=False,
        ran={"server": "as it was started, seen from outside", "model": model[:300]},
        replaced={} if probes.bias.pin is None else {"unsteered output": _PINNED},
        steers_by_bias=True,
        harm=list(prober.harm.values()),
        **facts,
    )
    return Survey(description, model, probes.bias, probes.chat_only)


def _model(prober: Prober, wanted: str | None) -> tuple[str, Mapping[str, Any]]:
    def listing() -> Any:
        response = prober.client.exchange("/v1/models", seconds=prober.client.timeout)
        if (status := response.status) in (401, 403):
            raise GuardsError(f"the server answers {status}: put its key in {API_KEY_VARIABLE}")
        if 300 <= status < 400:
            raise GuardsError(f"the server answers {status}, and redirects are not followed")
        return response.document().get("data")

    listed = prober.probe("models", "GET /v1/models", listing)
    entries = [each for each in listed if isinstance(each, dict)] if type(listed) is list else []
    for entry in entries:
        if isinstance(entry.get("id"), str) and wanted in (None, entry["id"]):
            return entry["id"], entry
    if wanted is None:
        raise GuardsError("/v1/models lists no model; name one with the option model")
    return wanted, {}


def _values(documents: list[Any], *keys: str) -> Iterator[Any]:
    """At the top of a document, or one level down."""
    for document in documents:
        for part in (document, *(each for each in document.values() if isinstance(each, dict))):
            yield from (part[key] for key in keys if part.get(key))


def _count(documents: list[Any], *keys: str) -> int | None:
    sane = (each for each in _values(documents, *keys) if type(each) is int and 0 < each < 2**31)
    return next(sane, None)
