"""Tells which kind of server is behind a URL, by what it says of itself and how it answers."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from . import openapi
from .dialects import DIALECTS, OFFSET, Dialect
from .probing import Prober

_UNKNOWN = "OpenAI-style server"
_COMPLETIONS, _CHAT = "/v1/completions", "/v1/chat/completions"
_ALWAYS_CLAIMED = ("max_tokens", "temperature", "prompts")
_MEDIA = {"image": "vision", "sound": "audio"}
# Owners that servers write for want of a better word.
_NOBODY = (
    "",
    "me",
    "user",
    "system",
    "local",
    "openai",
    "organization_owner",
    "organization-owner",
)


@dataclasses.dataclass(frozen=True)
class Signs:
    """Any one of them is enough."""

    engine: str
    dialect: str
    owners: tuple[str, ...] = ()
    """How its models' `owned_by` begins."""
    fingerprint: str = ""
    """How its replies' `system_fingerprint` begins."""
    route: tuple[str, str] | None = None
    """A route of its own, and a key of the answer."""
    fields: tuple[str, ...] = ()
    """Fields of its own in the OpenAPI document, which its forks keep."""
    path: str = ""
    """A path of its own in that document."""
    reply_key: str = ""
    """A key of its own in a reply or a choice, which its forks keep."""


KNOWN = (
    Signs("ollama", "ollama", ("library",), fingerprint="fp_ollama"),
    Signs("tensorrt-llm", "tensorrt", ("tensorrt_llm",), reply_key="avg_decoded_tokens_per_iter"),
    Signs("lmdeploy", "openai", ("lmdeploy",)),
    Signs("llama-cpp-python", "openai", path="/extras/tokenize/count"),
    Signs("text-generation-inference", "tgi", route=("/info", "max_stop_sequences")),
    Signs(
        "llama-server",
        "llamacpp",
        ("llamacpp",),
        route=("/props", "default_generation_settings"),
        reply_key="timings",
    ),
    Signs(
        "sglang",
        "sglang",
        ("sglang",),
        route=("/server_info", "max_req_input_len"),
        fields=("routed_experts_start_len", "no_stop_trim"),
        reply_key="matched_stop",
    ),
    Signs(
        "vllm",
        "vllm",
        ("vllm", "aphrodite"),
        fingerprint="vllm-",
        fields=(OFFSET, "structured_outputs", "vllm_xargs"),
    ),
)


@dataclasses.dataclass(frozen=True)
class Identity:
    engine: str
    dialect: str
    why: str
    is_named: bool = True
    """It says that it is this engine, and so claims the engine's fields."""


def recognise(prober: Prober, model: str, owner: str, document: Any, given: str | None) -> Identity:
    """`document` is the server's OpenAPI document, and `given` the user's choice of dialect."""
    found = _by_owner(owner) or _by_document(document, owner)
    if given is not None:
        return Identity(found.engine if found else _name(owner), given, "as the option says")
    found = found or _by_routes(prober) or _by_replies(prober, model, owner, document)
    return found or Identity(_name(owner), "openai", "as no known engine was seen", False)


def unclaimed(identity: Identity, dialect: Dialect, document: Any) -> set[str]:
    """The dialect's fields that the server has not said it has. Its own list comes first."""
    optional = set(dialect.fields) - set(_ALWAYS_CLAIMED)
    on_chat = openapi.field_names(document, _CHAT)
    listed = openapi.field_names(document, _COMPLETIONS) or on_chat
    if not listed:
        return set() if identity.is_named else optional

    def is_listed(name: str) -> bool:
        field = dialect.names.get(name, name).partition(".")[0]
        only_chat = name in dialect.chat_only or name == "tool_schema"
        return name in dialect.routed or field in (on_chat if only_chat else listed)

    return {name for name in optional if not is_listed(name)}


def unclaimed_media(prober: Prober, dialect: Dialect, model: str) -> set[str]:
    """Ollama puts a tag for any medium into the prompt, also where the model has no use for it."""
    if not dialect.model_card:
        return set()
    listed = prober.ask(dialect.model_card, {"model": model}).get("capabilities")
    capabilities = listed if isinstance(listed, list) else []
    return {medium for medium, word in _MEDIA.items() if word not in capabilities}


def _name(owner: str) -> str:
    return _UNKNOWN if owner.lower() in _NOBODY else owner[:100]


def _by_owner(owner: str) -> Identity | None:
    for signs in KNOWN:
        # TGI gives the model's name as its owner, such as "vllm-project/a-model".
        if owner.startswith(signs.owners) and "/" not in owner:
            # A fork or another front end goes by its own name.
            name = signs.engine if owner == signs.owners[0] else _name(owner)
            return Identity(name, signs.dialect, "by the owner of its models")
    return None


def _by_document(document: Any, owner: str) -> Identity | None:
    fields, paths = openapi.field_names(document, _COMPLETIONS), document.get("paths")
    for signs in KNOWN:
        if fields.intersection(signs.fields) or (isinstance(paths, dict) and signs.path in paths):
            name = signs.engine if _name(owner) == _UNKNOWN else _name(owner)
            return Identity(name, signs.dialect, "by its OpenAPI document")
    return None


def _by_routes(prober: Prober) -> Identity | None:
    for signs in KNOWN:
        if signs.route and signs.route[1] in prober.guess(signs.route[0]):
            return Identity(signs.engine, signs.dialect, f"by its route {signs.route[0]}")
    return None


def _by_replies(prober: Prober, model: str, owner: str, document: Any) -> Identity | None:
    """For a server behind a gateway, and for a fork that has changed its names."""
    forms: list[tuple[str, str, dict[str, Any]]] = [
        ("text-prompt", _COMPLETIONS, {"prompt": "hello"}),
        ("chat-prompt", _CHAT, {"messages": [{"role": "user", "content": "hello"}]}),
        ("token-prompt", _COMPLETIONS, {"prompt": [1, 2, 3]}),
    ]
    for name, path, prompt in forms:
        body = {"model": model, **prompt, "max_tokens": 1, "temperature": 0}
        if (reply := prober.ask(path, body, name)) or name in prober.undecided:
            break
    for signs in KNOWN:
        if signs.fingerprint and str(reply.get("system_fingerprint")).startswith(signs.fingerprint):
            return Identity(signs.engine, signs.dialect, "by the fingerprint of its replies")
    for signs in KNOWN:
        if signs.reply_key and signs.reply_key in _flat(reply):
            return Identity(signs.engine, signs.dialect, "by the shape of its replies", False)
    # A document that lists its fields would have shown vLLM's.
    if reply and not openapi.field_names(document, path):
        asked = _flat(prober.guess(path, {**body, **DIALECTS["vllm"].extras}))
        if asked.get("token_ids") is not None:
            return Identity(_name(owner), "vllm", "as it returns token IDs as vLLM does", False)
    return None


def _flat(reply: Mapping[str, Any]) -> dict[str, Any]:
    """With the keys of its first choice."""
    match reply.get("choices"):
        case [dict(first), *_]:
            return {**reply, **first}
    return dict(reply)
