"""Finds out what a server is and can do, with legal requests alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...contract import Capability, Description, Reply, Request
from ...contract.routes import POOLING, ROUTES
from ...errors import GuardsError
from ...support.redaction import API_KEY_VARIABLE
from . import openapi, tokens
from .api import BROKEN
from .conventions import BIAS_LIMIT, Conventions
from .dialects import DIALECTS, OFFSET, Dialect
from .probing import Prober, unanswered
from .recognition import recognise, unclaimed, unclaimed_media

_PLAIN = {"max_tokens": 2, "temperature": 0}
_FREE_LENGTH = 16
_MOST_ADAPTERS = 32
_TEXTS = ("hello", "a b c", "one two", "the")
# SGLang's own limit comes first: a small cache puts it below the model's.
_CONTEXT_KEYS = "max_req_input_len max_model_len context_length context_window n_ctx".split()
_CONTEXT_KEYS += ["max_input_tokens"]
_PINNED = 'the letter "a", by logit_bias: the server fails on what this model says by itself'


@dataclass
class _Probes:
    """Probes that generate. Each keeps to the conventions that those before it found."""

    prober: Prober
    conventions: Conventions
    letters: Mapping[str, int]

    def served(self, name: str, request: Request, **changes: Any) -> Reply | None:
        client, conventions = self.prober.client, replace(self.conventions, **changes)
        send = functools.partial(conventions.api(client).generate, request, seconds=client.timeout)
        sent = f"prompt={request.prompt!r} {dict(request.params, **conventions.steer(request))}"
        reply = self.prober.probe(name, sent, send)
        if reply and BROKEN in (reply.text or ""):
            self.conventions = replace(self.conventions, babbles=True)
        if reply and request.params == _PLAIN and not self.prober.canary:
            self.prober.canary = send
        return reply

    def offered(self, name: str, request: Request) -> bool:
        """Only a clean refusal shows that a feature is absent."""
        return bool(self.served(name, request)) or name in self.prober.undecided

    def first_reply(self) -> Reply | None:
        """To a text, or else to a chat. A strict server may refuse the dialect's extra fields."""
        for strict in (False, True) if self.conventions.dialect.extras else (False,):
            for name, chat_only in (("text-prompt", False), ("chat-prompt", True)):
                self.conventions = replace(self.conventions, strict=strict, chat_only=chat_only)
                if reply := self.first_served(name, _TEXTS):
                    return reply
            if self.prober.harm:
                break
        self.conventions = replace(self.conventions, strict=False, chat_only=False)
        return None

    def first_served(self, name: str, prompts: Sequence[Any]) -> Reply | None:
        """Tries a form of prompt on a server that has served nothing yet."""
        for prompt in prompts:
            request = Request(prompt, {**_PLAIN, "max_tokens": _FREE_LENGTH})
            if not self._is_sound(name, request):
                harm = self.prober.harm.get(name)
                if harm and harm.outcome == "hung" and not self.prober.relaunch:
                    raise unanswered(name, harm.got)  # Each further probe would wait as long.
                self._pin_if_the_output_is_the_cause(name, request)
                break
        return self.served(name, Request(prompts[0], _PLAIN))

    def steers(self, name: str, *, strong: bool) -> bool:
        """Both ways round: a server that clamps the two biases lets one letter win twice."""
        a, b = self.letters["a"], self.letters["b"]
        for first, second in ((a, b), (b, a)):
            request = Request("hello", _PLAIN, logits={first: BIAS_LIMIT, second: BIAS_LIMIT / 2})
            got = self.served(name, request, strong=strong)
            if got and (got.text or "").strip() == "aa" and first == a:
                self.conventions = replace(self.conventions, letter=a)
            if got is None or got.token_ids != [first] * 2:
                return False
        return True

    def _pin_if_the_output_is_the_cause(self, name: str, failing: Request) -> None:
        """A bias that changes the output must cure the request, and one too slight to must not."""
        if (letter := self.letters.get("a")) is None:
            return
        pinned, slight = (replace(failing, logits={letter: by}) for by in (BIAS_LIMIT, 1e-3))
        if (
            self._is_sound("pinned-output", pinned)
            and not self._is_sound(name, slight)
            and self._is_sound("pinned-output", pinned)
        ):
            self.conventions = replace(self.conventions, pin=letter)
            # No output excuses a death or a hang.
            if name in self.prober.harm and self.prober.harm[name].outcome == "errored":
                del self.prober.harm[name]

    def _is_sound(self, name: str, request: Request) -> bool:
        """Random weights emit broken UTF-8. Some servers answer 500, and some run on to mend it."""
        reply = self.served(name, request)
        return reply is not None and (reply.output_length or 0) <= _FREE_LENGTH


def discover(prober: Prober, hints: Mapping[str, Any]) -> tuple[Description, Conventions]:
    """`hints` are the user's options, of which None leaves a matter to be found out."""
    entries = _models(prober)
    model, entry = _chosen(entries, hints["model"])
    document = prober.ask("/openapi.json")
    owner = str(entry.get("owned_by") or "")
    identity = recognise(prober, model, owner, document, hints["dialect"])
    dialect = DIALECTS[identity.dialect]
    about = [*map(prober.ask, dialect.about), entry]
    rows = hints["vocab_size"] or _count(about, "n_vocab", "vocab_size")
    if hints["tokenizer"]:
        facts = tokens.from_tokenizer(hints["tokenizer"], rows)
    else:
        facts = tokens.from_server(prober, model, rows)
    letters = {text: token for token, text in facts.get("characters", {}).items()}
    probes, plain = (
        _Probes(prober, Conventions(dialect, model, base=prober.client.base), letters),
        None,
    )

    reply = probes.first_reply()
    capabilities, caveat = set(dialect.features), ""
    size = 0
    if reply and dialect.row_bytes:
        size = row_bytes(functools.partial(probes.served, "routing"))
        probes.conventions = replace(probes.conventions, row_bytes=size)
    if reply and (reply.routing is not None or size):
        capabilities.add(Capability.ROUTING)
    routes = ["chat"] if reply and not probes.conventions.chat_only else []
    ids = Request([letters.get(each, n) for n, each in enumerate("abc", 1)], _PLAIN)
    if reply is None and probes.first_served("token-prompt", [ids.prompt]):
        # Even after harm: the kit's canary is text wherever that is declared.
        capabilities -= {Capability.TEXT, Capability.CHAT}
        capabilities.add(Capability.TOKENS)
    elif routes and probes.offered("token-prompt", ids):
        capabilities.add(Capability.TOKENS)
    elif reply is None and prober.harm:  # Of a mere refusal, the first canary will say why.
        raise unanswered(*next((each.name, each.got) for each in prober.harm.values()))
    elif reply is None:
        pooled = (Request("", ROUTES[each].probe, "json", route=each) for each in POOLING)
        plain = next((each for each in pooled if probes.served(each.route, each)), None)
    for route in dialect.token_routes if Capability.TOKENS in capabilities else ():
        if probes.offered(f"{route}-route", replace(ids, route=route)):
            routes.append(route)
    if reply and {"a", "b"} <= set(letters):
        if probes.steers("strong-bias", strong=True):
            capabilities.add(Capability.LOGITS)
            probes.conventions = replace(probes.conventions, strong=True)
        elif probes.steers("bias", strong=False) or "bias" in prober.undecided:
            capabilities.add(Capability.LOGITS)
            caveat = "the server limits logit_bias, which the model's own logits can outweigh"
    if facts["vocab_size"] is None:
        caveat = "the model may have rows beyond its tokenizer: give the option vocab_size"
    about += _running(prober, dialect, model)
    unsaid = set() if hints["dialect"] else unclaimed(identity, dialect, document)
    unsaid |= unclaimed_media(prober, dialect, model)
    if probes.conventions.letter is not None:  # It has obeyed one.
        unsaid.discard("logit_bias")
    if OFFSET in unsaid and openapi.field_names(document, "/v1/completions"):
        capabilities.discard(Capability.OFFSETS)
    truncates = dialect.truncates or any(_values(about, "allow_auto_truncate"))
    probes.conventions.paths.update(openapi.paths(document))
    return Description(
        name=identity.engine,
        version=str(next(_values(about, "version", "build_info"), ""))[:100],
        capabilities=capabilities,
        context_length=hints["context_length"] or _count(about, *_CONTEXT_KEYS),
        fields=openapi.surface(document, dialect),
        unclaimed=sorted(unsaid),
        plain=plain,
        **openapi.routes_surface(document),
        routes=routes,
        adapters=[it["id"] for it in entries if it.get("parent") and it is not entry][
            :_MOST_ADAPTERS
        ],
        also_legal=dialect.also_legal,
        truncates=truncates if hints["truncates"] is None else hints["truncates"],
        steering_caveat=caveat,
        configurable=False,
        ran={
            "server": "as it was started, seen from outside",
            "model": model[:300],
            "dialect": f"{identity.dialect}, {identity.why}",
        },
        replaced={} if probes.conventions.pin is None else {"unsteered output": _PINNED},
        steers_by_bias=True,
        harm=list(prober.harm.values()),
        **facts,
    ), probes.conventions


def row_bytes(serve: Callable[[Request], Reply | None]) -> int:
    """What one more prompt token adds to the routing, read byte by byte. 0 if none comes."""
    params = {**_PLAIN, "max_tokens": 1, OFFSET: 0}
    short, long = (serve(Request(each, params)) for each in ("a b", "a b c d e f"))
    if not (short and long and short.prompt_length and long.prompt_length):
        return 0
    more = len(long.routing or ()) - len(short.routing or ())
    return max(0, more) // max(1, long.prompt_length - short.prompt_length)


def _running(prober: Prober, dialect: Dialect, model: str) -> list[dict[str, Any]]:
    """What the server says of the model, once a request has made it load that."""
    listed = prober.ask(dialect.running).get("models") if dialect.running else None
    entries = [each for each in listed if isinstance(each, dict)] if type(listed) is list else []
    return [each for each in entries if each.get("name") in (model, f"{model}:latest")]


def _models(prober: Prober) -> list[dict[str, Any]]:
    """The base path that lists some is the client's from then on."""
    client = prober.client
    for base in client.bases:
        client.base = base
        if entries := _listed_models(prober):
            return entries
    client.base = client.bases[0]
    return []


def _listed_models(prober: Prober) -> list[dict[str, Any]]:
    def listing() -> Any:
        response = prober.client.exchange("/v1/models", seconds=prober.client.timeout)
        if (status := response.status) in (401, 403):
            raise GuardsError(f"the server answers {status}: put its key in {API_KEY_VARIABLE}")
        if 300 <= status < 400:
            raise GuardsError(f"the server answers {status}, and redirects are not followed")
        return response.document().get("data")

    listed = prober.probe("models", "GET /v1/models", listing)
    entries = [each for each in listed if isinstance(each, dict)] if type(listed) is list else []
    return [each for each in entries if isinstance(each.get("id"), str)]


def _chosen(entries: list[dict[str, Any]], wanted: str | None) -> tuple[str, Mapping[str, Any]]:
    for entry in entries:
        if wanted in (None, entry["id"]):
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
