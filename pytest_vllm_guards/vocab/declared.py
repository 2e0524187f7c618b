"""What a model declares beside its tokenizer: its rows, and its added and special tokens."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from ..errors import GuardsError
from ..support.reading import naming, parse_json, read
from .folders import first_in
from .ids import checked_ids, checked_size
from .tokens import Tokens
from .vocabulary import Vocabulary

_T = TypeVar("_T")
_SETTINGS = "tokenizer_config.json"
# Where multimodal and encoder-decoder models describe the part that produces text.
_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config", "decoder")
_RESERVED = re.compile(rb"^\s*num_reserved_special_tokens\b[^=\n]*= *(\d{1,6})\b", re.MULTILINE)


class _Token(msgspec.Struct):
    content: str
    special: bool = False


class _Settings(msgspec.Struct):
    added_tokens_decoder: dict[int, _Token] | None = None
    auto_map: Any = None


def rows_of(folder: Path) -> int | None:
    """Mistral's and Meta's own folders have a params.json."""
    with _opened(folder, "config.json", "params.json") as config:
        return _vocab_size(config)


def with_tokens_of(folder: Path, tokens: Tokens, rows: int | None) -> Vocabulary:
    """A token that the tokenizer has keeps its ID. One declared with none gets the next."""
    with _opened(folder, _SETTINGS) as content:
        settings, named = _as(content, _Settings), [*_named(content)]
        decoder = settings.added_tokens_decoder or {}
        checked_ids(decoder)
    with _opened(folder, "special_tokens_map.json") as content:
        named += _named(content)
    with _opened(folder, "added_tokens.json") as content:
        added = _as(content, dict[str, int])
        checked_ids(added.values())
    added |= {token.content: number for number, token in decoder.items()}
    named += [token.content for token in decoder.values() if token.special]
    own = tokens.vocabulary
    reserved = range(0) if tokens.has_specials else _reserved(folder, settings, own, bool(added))
    pieces = {**added, **tokens.pieces()} if added or named else {}
    ids = np.concatenate([own.assigned, checked_ids(pieces[text] for text in added)])
    unused = itertools.count(int(ids.max()) + 1)
    special = [pieces[text] if text in pieces else next(unused) for text in dict.fromkeys(named)]
    return Vocabulary(ids, [*own.special.tolist(), *special, *reserved], rows=rows)


def _reserved(folder: Path, settings: _Settings, ranks: Vocabulary, declares: bool) -> range:
    """The special tokens that a model's code puts after its ranks. That code is never run."""
    first = int(ranks.assigned[-1]) + 1
    if first_in(folder, "params.json") and not declares:  # Meta's models give a token to every row.
        return range(first, rows_of(folder) or 0)
    modules = re.findall(r"\b(\w+)\.\w+'", str(settings.auto_map))
    if not (code := first_in(folder, *(f"{each}.py" for each in modules))):
        return range(0)
    with naming(code):
        if count := _RESERVED.search(read(code)):
            return range(first, first + int(count[1]))
        if declares:
            return range(0)
        raise GuardsError(
            "only this code knows the special tokens, and the kit does not run it: list them "
            f"under added_tokens_decoder in {_SETTINGS}"
        )


def _named(content: dict[str, Any]) -> Iterator[str]:
    """As in bos_token, additional_special_tokens and extra_special_tokens."""
    for key, value in content.items():
        if key.endswith("special_tokens") and isinstance(value, list | dict):
            tokens = value.values() if isinstance(value, dict) else value
        else:
            tokens = [value] * key.endswith("_token")
        texts = (each.get("content") if isinstance(each, dict) else each for each in tokens)
        yield from (text for text in texts if text and isinstance(text, str))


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
