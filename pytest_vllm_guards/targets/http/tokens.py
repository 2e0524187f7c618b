"""What can be learnt of a server's vocabulary: from the user's tokenizer, or by asking it."""

from __future__ import annotations

import itertools
import string
from collections.abc import Sequence
from typing import Any

from .probing import Prober

_PREFIXES = ("", "/extras")  # Before /tokenize and /detokenize.
_WHOLE_SCAN = 1024  # Of a larger vocabulary only the end is searched, for at most so many IDs.


def from_tokenizer(source: str, rows: int | None) -> dict[str, Any]:
    from ...vocab import probe
    from ...vocab.characters import characters

    vocabulary = probe(source, rows=rows)
    # A tokenizer alone does not say whether the model has rows beyond its end.
    known = rows is not None or vocabulary.rows != vocabulary.assigned[-1] + 1
    return {
        "vocab_size": vocabulary.rows if known else None,
        "unassigned": [each for each in vocabulary.unassigned.tolist() if each < vocabulary.rows],
        "added": [each for each in vocabulary.special.tolist() if each < vocabulary.rows],
        "characters": characters(source),
    }


def from_server(prober: Prober, model: str, rows: int | None) -> dict[str, Any]:
    for prefix in _PREFIXES:
        routes = _Routes(prober, prefix, model)
        if routes.token_of("a") is not None:
            letters = {routes.token_of(each): each for each in string.ascii_lowercase}
            letters.pop(None, None)
            unassigned = _textless(routes, rows) if rows else []
            return {"vocab_size": rows, "characters": letters, "unassigned": unassigned}
    return {"vocab_size": rows}


class _Routes:
    def __init__(self, prober: Prober, prefix: str, model: str) -> None:
        self._prober, self._prefix, self._model = prober, prefix, model

    def token_of(self, letter: str) -> int | None:
        # After a line break, so that no tokenizer puts a space before the letter.
        spellings = dict.fromkeys(("prompt", "content", "input"), f"\n{letter}")
        tokens = self._ask("/tokenize", spellings).get("tokens")
        last = [each for each in tokens[-2:] if type(each) is int] if type(tokens) is list else []
        return next((each for each in last if self.text_of([each]) == letter), None)

    def text_of(self, tokens: Sequence[int]) -> Any:
        answer = self._ask("/detokenize", {"tokens": tokens, "skip_special_tokens": False})
        return next((answer[key] for key in ("prompt", "content", "text") if key in answer), None)

    def _ask(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        return self._prober.ask(self._prefix + path, {"model": self._model, **body})


def _textless(routes: _Routes, rows: int) -> list[int]:
    """IDs that decode to nothing, even between letters, where a lone space would not be trimmed."""
    letter = routes.token_of("a") or 0

    def textless(token: int) -> bool:
        return bool(routes.text_of([letter, token, letter]) == "aa")

    last = range(rows - 1, max(0, rows - _WHOLE_SCAN) - 1, -1)
    return sorted((filter if rows <= _WHOLE_SCAN else itertools.takewhile)(textless, last))
