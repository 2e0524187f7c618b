"""Reads the replies of the routes that generate nothing: vectors, scores, tokens and their text."""

from __future__ import annotations

import array
import base64
import dataclasses
import math
from typing import Any

from ...contract import Reply
from ...contract.routes import ROUTES
from .choices import with_usage
from .failures import checked


def read_results(document: Any, route: str) -> Reply:
    """Its `output_length` counts the results that hold something."""
    if isinstance(document, list):  # The results alone.
        results, usage = list(map(checked, document)), None
    else:
        key = next(each for each in ROUTES[route].results if each in checked(document))
        results, usage = document[key], document.get("usage")
    reply = dataclasses.replace(with_usage(usage or {}), finish_reason="stop", text="")
    if route == "detokenize":
        text = results if isinstance(results, str) else "".join(map(str, results))
        return dataclasses.replace(reply, text=text, output_length=len(text))
    if route == "tokenize":
        return dataclasses.replace(reply, tokens=list(results), output_length=len(results))
    if all(isinstance(each, dict) and type(each.get("index")) is int for each in results):
        results = sorted(results, key=lambda each: each["index"])
    if route == "embeddings":
        vectors = [_numbers(each, "embedding") for each in results]
        return dataclasses.replace(reply, vectors=vectors, output_length=sum(map(bool, vectors)))
    scores = [it for each in results for it in _numbers(each, "relevance_score", "score")]
    return dataclasses.replace(reply, scores=scores, output_length=len(scores))


def _numbers(result: Any, *keys: str) -> list[float]:
    if isinstance(result, dict):
        result = next((result[each] for each in keys if each in result), None)
    if isinstance(result, str):  # 32-bit floats, unless the request named another type.
        data = base64.b64decode(result)
        return list(array.array("f", data + bytes(-len(data) % 4)))
    if not isinstance(result, list):
        return [] if result is None else [float(result)]
    # Some servers give a row for each token, and some write NaN as null.
    rows = result if result and isinstance(result[0], list) else [result]
    return [math.nan if each is None else float(each) for row in rows for each in row]
