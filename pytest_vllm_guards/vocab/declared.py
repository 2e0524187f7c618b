"""What a model declares beside its tokenizer: its rows, and its added and special tokens."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..errors import GuardsError, explaining
from ..support.reading import naming, parse_json, read
from .folders import first_in
from .ids import checked_ids, checked_size

SETTINGS = "tokenizer_config.json"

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


class Declared:
    """What the files of a model's folder say."""

    def __init__(self, folder: Path) -> None:
        with _opened(folder, "config.json") as config:
            # The IDs that it names, each with its key, such as eos_token_id.
            self.used = _used_ids(config)
        with _opened(folder, "params.json") as params:  # Meta's and Mistral's own folders have it.
            self.params_rows = _vocab_size(params)
        with _opened(folder, SETTINGS) as content:
            settings = msgspec.convert(content, _Settings, str_keys=True)
            # transformers saves every added token here.
            self.decoder = settings.added_tokens_decoder or {}
            checked_ids(self.decoder)
            # The texts of special tokens, by the key that declares them, such as eos_token.
            self.special = _special_tokens(content)
            # The tokenizer's class, if the model brings its own.
            self.own_code = _own_code(content) or _own_code(config)
        with _opened(folder, "special_tokens_map.json") as content:
            for key, texts in _special_tokens(content).items():
                self.special.setdefault(key, []).extend(texts)
        with _opened(folder, "added_tokens.json") as content:
            # The tokens that are declared with an ID.
            self.added = msgspec.convert(content, dict[str, int])
            checked_ids(self.added.values())
        for number, token in self.decoder.items():
            self.added[token.content] = number
            if token.special:
                self.special.setdefault("added_tokens_decoder", []).append(token.content)
        self.has_settings = first_in(folder, SETTINGS) is not None
        self.tokenizer_class = settings.tokenizer_class or str(config.get("tokenizer_class") or "")
        self.model_type = str(config.get("model_type") or "")
        self.extra_ids = settings.extra_ids
        self.reserved = _reserved(folder, self.own_code)


def rows_of(folder: Path) -> int | None:
    with _opened(folder, "config.json", "params.json") as config:
        return _vocab_size(config)


def _own_code(content: dict[str, Any]) -> str:
    """As `module.Class`. Older files have the pair of classes in place of the table."""
    classes = content.get("auto_map")
    if isinstance(classes, dict):
        classes = classes.get("AutoTokenizer")
    if not isinstance(classes, list):
        classes = [classes]
    return next((each for each in classes if isinstance(each, str)), "")


def _reserved(folder: Path, own_code: str) -> int:
    """How many special tokens that code puts after the base vocabulary. It is read, never run."""
    module = re.search(r"(\w{1,200})\.\w+$", own_code[-400:])
    if not module or not (file := first_in(folder, f"{module[1]}.py")):
        return 0
    with naming(file):
        count = _RESERVED.search(read(file))
    return int(count[1]) if count else 0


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
        with explaining("its tokens are not declared as they should be", msgspec.ValidationError):
            yield content
