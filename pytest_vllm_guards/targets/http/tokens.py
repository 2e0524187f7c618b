"""What can be learnt of a server's vocabulary: from the user's tokenizer, or by asking it."""

from __future__ import annotations

import itertools
import string
from typing import Any

from .probing import Prober

_WHOLE_SCAN = 1024  # Of a larger vocabulary only the end is searched, for at most so many IDs.


def from_tokenizer(source: str, rows: int | None) -> dict[str, Any]:
    from ...vocab.sources import tokens_of

    tokens = tokens_of(source, rows)
    vocabulary = tokens.vocabulary
    # A tokenizer alone does not say whether the model has rows beyond its end.
    known = rows is not None or vocabulary.rows != vocabulary.assigned[-1] + 1
    return {
        "vocab_size": vocabulary.rows if known else None,
        "unassigned": [each for each in vocabulary.unassigned.tolist() if each < vocabulary.rows],
        "added": [each for each in vocabulary.special.tolist() if each < vocabulary.rows],
        "characters": tokens.characters(),
    }


def from_server(prober: Prober, model: str, rows: int | None, prefix: str = "") -> dict[str, Any]:
    def text_of(*tokens: int) -> Any:
        body = {"model": model, "tokens": tokens, "skip_special_tokens": False}
        answer = prober.ask(f"{prefix}/detokenize", body)
        return next((answer[key] for key in ("prompt", "content", "text") if key in answer), None)

    def token_of(letter: str) -> int | None:
        # After a line break, so that no tokenizer puts a space before the letter.
        spellings = dict.fromkeys(("prompt", "content", "input"), f"\n{letter}")
        tokens = prober.ask(f"{prefix}/tokenize", {"model": model, **spellings}).get("tokens")
        last = [each for each in tokens[-2:] if type(each) is int] if type(tokens) is list else []
        return next((each for each in last if text_of(each) == letter), None)

    if (a := token_of("a")) is None:
        return {"vocab_size": rows} if prefix else from_server(prober, model, rows, "/extras")
    letters = {t: each for each in string.ascii_lowercase if (t := token_of(each)) is not None}
    scanned = reversed(range(rows or 0)[-_WHOLE_SCAN:])
    search = filter if (rows or 0) <= _WHOLE_SCAN else itertools.takewhile
    # Between letters, where a lone space would not be trimmed.
    textless = search(lambda token: text_of(a, token, a) == "aa", scanned)
    return {"vocab_size": rows, "characters": letters, "unassigned": sorted(textless)}
