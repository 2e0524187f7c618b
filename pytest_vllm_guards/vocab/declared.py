"""What a model declares beside its tokenizer: its rows, and its added and special tokens."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from ..errors import GuardsError
from ..support.reading import naming, parse_json, read
from .folders import first_in
from .ids import checked_ids, checked_size

SETTINGS = "tokenizer_config.json"

_T = TypeVar("_T")
# Where multimodal and encoder-decoder models describe the part that produces text.
_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config", "decoder")
_RESERVED = re.compile(rb"^\s*num_reserved_special_tokens\b[^=\n]*= *(\d{1,6})\b", re.MULTILINE)


class _Token(msgspec.Struct):
    content: str
    special: bool = False


class _Settings(msgspec.Struct):
    added_tokens_decoder: dict[int, _Token] | None = None
    tokenizer_class: str | None = None
    extra_ids: Annotated[int, msgspec.Meta(ge=0, le=2**16)] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Declared:
    added: Mapping[str, int]
    """The tokens that are declared with an ID."""
    special: Mapping[str, list[str]]
    """The texts of special tokens, by the key that declares them, such as eos_token."""
    used: Mapping[int, str]
    """The IDs that config.json names, each with its key, such as eos_token_id."""
    has_settings: bool
    has_decoder: bool
    """Whether added_tokens_decoder lists a token. transformers saves every added token there."""
    params_rows: int | None
    """The size in params.json, which Meta's and Mistral's own folders have."""
    tokenizer_class: str
    model_type: str
    extra_ids: int | None
    own_code: str
    """The tokenizer's class, if the model brings its own."""
    reserved: int | None
    """How many special tokens that code says it puts after the base vocabulary."""


def rows_of(folder: Path) -> int | None:
    with _opened(folder, "config.json", "params.json") as config:
        return _vocab_size(config)


def declared_in(folder: Path) -> Declared:
    with _opened(folder, "config.json") as config:
        used = _used_ids(config)
    with _opened(folder, "params.json") as content:
        params_rows = _vocab_size(content)
    with _opened(folder, SETTINGS) as content:
        settings, special = _as(content, _Settings), _special_tokens(content)
        own_code = _own_code(content) or _own_code(config)
        decoder = settings.added_tokens_decoder or {}
        checked_ids(decoder)
    with _opened(folder, "special_tokens_map.json") as content:
        for key, texts in _special_tokens(content).items():
            special.setdefault(key, []).extend(texts)
    with _opened(folder, "added_tokens.json") as content:
        added = _as(content, dict[str, int])
        checked_ids(added.values())
    special["added_tokens_decoder"] = [each.content for each in decoder.values() if each.special]
    return Declared(
        added=added | {token.content: number for number, token in decoder.items()},
        special=special,
        used=used,
        has_settings=first_in(folder, SETTINGS) is not None,
        has_decoder=bool(decoder),
        params_rows=params_rows,
        tokenizer_class=settings.tokenizer_class or str(config.get("tokenizer_class") or ""),
        model_type=str(config.get("model_type") or ""),
        extra_ids=settings.extra_ids,
        own_code=own_code,
        reserved=_reserved(folder, own_code),
    )


def _own_code(content: dict[str, Any]) -> str:
    """As `module.Class`. Older files have the pair of classes in place of the table."""
    classes = content.get("auto_map")
    if isinstance(classes, dict):
        classes = classes.get("AutoTokenizer")
    if not isinstance(classes, list):
        classes = [classes]
    return next((each for each in classes if isinstance(each, str)), "")


def _reserved(folder: Path, own_code: str) -> int | None:
    """That code is only read, and never run."""
    module = re.search(r"(\w{1,200})\.\w+$", own_code[-400:])
    if not module or not (file := first_in(folder, f"{module[1]}.py")):
        return None
    with naming(file):
        count = _RESERVED.search(read(file))
    return int(count[1]) if count else None


def _special_tokens(content: dict[str, Any]) -> dict[str, list[str]]:
    """As in bos_token, additional_special_tokens and extra_special_tokens."""
    found = {}
    for key, value in content.items():
        if key.endswith("special_tokens") and isinstance(value, list | dict):
            tokens = list(value.values()) if isinstance(value, dict) else value
        elif key.endswith("_token"):
            tokens = [value]
        else:
            continue
        texts = (each.get("content") if isinstance(each, dict) else each for each in tokens)
        found[key] = [text for text in texts if text and isinstance(text, str)]
    return found


def _used_ids(config: dict[str, Any]) -> dict[int, str]:
    used: dict[int, str] = {}
    for part in map(config.get, _TEXT_PARTS):
        if isinstance(part, dict):
            used |= _used_ids(part)
    for key in ("bos_token_id", "eos_token_id"):
        value = config.get(key)
        ids = value if isinstance(value, list) else [value]
        used |= {each: key for each in ids if type(each) is int}
    return used


def _vocab_size(config: dict[str, Any]) -> int | None:
    """The text model's own size wins: an outer one is often left over from an older format."""
    for part in map(config.get, _TEXT_PARTS):
        if isinstance(part, dict) and (size := _vocab_size(part)):
            return size
    size = config.get("vocab_size")
    return None if size in (None, -1) else checked_size(size, "vocab_size")  # Llama 2 says -1.


@contextlib.contextmanager
def _opened(folder: Path, *names: str) -> Iterator[dict[str, Any]]:
    """The content of the first that the model has, or else none."""
    file = first_in(folder, *names)
    with naming(file):
        content = parse_json(read(file)) if file else {}
        if not isinstance(content, dict):
            raise GuardsError("not a model's config: it is not a JSON object")
        yield content


def _as(content: object, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(content, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise GuardsError(f"its tokens are not declared as they should be: {error}") from None
