"""The installed release's `SamplingParams`, as the kit's request fields and back."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from ....contract import Request, Unsupported
from ...fields import STRUCTURAL, kind_of
from . import release

# By the kit's name, the name in `StructuredOutputsParams`.
CONSTRAINTS = {
    **{each: each for each in ("regex", "grammar", "choice", "json_object", "structural_tag")},
    "json_schema": "json",
}
# Given beside the sampling parameters.
_BESIDE = {"priority": "integer", "cache_salt": "text", "truncate_prompt_tokens": "length"}
_JSON_TYPES = {
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "str": "string",
    "list[int]": "integer[]",
    "list[str]": "string[]",
}


def fields() -> dict[str, str]:
    """A fork's own parameters among them. Those of other types than JSON's are left out."""
    found = {**_BESIDE, **dict.fromkeys(CONSTRAINTS, "constraint"), "logit_bias": "token_map"}
    for name, spelled in annotations_of(release.module().SamplingParams).items():
        if not name.startswith("_") and name not in STRUCTURAL and name not in found:
            words = re.findall(r"\w+(?:\[[^]]+\])?", spelled.replace("Optional[", ""))
            types = [_JSON_TYPES.get(each.lower(), "") for each in words]
            if "ndarray" not in spelled and (kind := kind_of(name, types)):
                found[name] = kind
    embedded = getattr(release.module("inputs"), "EmbedsPrompt", object)
    if "prompt_is_token_ids" in annotations_of(embedded):
        found["prompt_is_token_ids"] = "object"
    return found


def annotations_of(kind: type) -> dict[str, str]:
    """As text. A class may name types that it imports only for a type checker."""
    from typing_extensions import Format, get_annotations  # The engine needs it, and the kit not.

    found: dict[str, str] = {}
    for base in kind.__mro__:
        for name, each in get_annotations(base, format=Format.FORWARDREF).items():
            found.setdefault(name, each.__name__ if type(each) is type else str(each))
    return found


def knows_offsets() -> bool:
    return "routed_experts_prompt_start" in release.fields(release.module().SamplingParams)


def has_any_offset() -> bool:
    """Also under another name, which the kit cannot send, and must not call absent."""
    names = release.fields(release.module().SamplingParams)
    return any(re.search("rout|expert", each) for each in names)


class LibraryCall(NamedTuple):
    """A request as `LLM` takes it, in plain data."""

    method: str
    prompt: dict[str, Any]
    params: dict[str, Any]
    keywords: dict[str, Any]


def library_call(request: Request) -> LibraryCall:
    params = dict(request.params)
    keywords: dict[str, Any] = {}
    if constraint := {own: params.pop(name) for name, own in CONSTRAINTS.items() if name in params}:
        params["structured_outputs"] = constraint
    if (name := "truncate_prompt_tokens") in params:
        keywords["tokenization_kwargs"] = {name: params.pop(name)}
    if "priority" in params:
        keywords["priority"] = [params.pop("priority")]
    if request.form == "chat":
        if "cache_salt" in params:
            raise Unsupported("LLM.chat takes no cache_salt")
        return LibraryCall("chat", {"role": "user", "content": request.prompt}, params, keywords)
    prompt = {"prompt" if isinstance(request.prompt, str) else "prompt_token_ids": request.prompt}
    more = {it: params.pop(it) for it in ("cache_salt", "prompt_is_token_ids") if it in params}
    return LibraryCall("generate", prompt | more, params, keywords)


def sampling_params(params: dict[str, Any], extra: dict[str, Any]) -> Any:
    source = release.module("sampling_params")
    if isinstance(constraint := params.get("structured_outputs"), dict):
        params["structured_outputs"] = source.StructuredOutputsParams(**constraint)
    if isinstance(bias := params.get("logit_bias"), dict):  # JSON's keys are text.
        params["logit_bias"] = {_number(str(key)): value for key, value in bias.items()}
    if extra and isinstance(given := params.get("extra_args") or {}, dict):
        params["extra_args"] = given | extra
    return source.SamplingParams(**params)


def _number(key: str) -> Any:
    if re.fullmatch(r"-?\d{1,4000}", key):  # `int` refuses longer ones.
        return int(key)
    return float(key) if re.fullmatch(r"\d+\.\d+", key) else {"True": True}.get(key, key)
