"""Reads the replies of the routes that generate nothing: vectors, scores, tokens and their text."""

from __future__ import annotations

import base64
import dataclasses
import math
import struct
from collections.abc import Mapping
from typing import Any

from ...contract import Reply, Request
from ...contract.routes import ROUTES
from .choices import with_usage
from .failures import checked

_VECTORS = {"embeddings": "embedding", "pooling": "data", "classify": "probs", "cohere_embed": ""}
"""By route, the key under which a result has its vector."""


def read_results(document: Any, request: Request) -> Reply:
    """Its `output_length` counts the results that hold something."""
    route = request.route
    results: Any
    if route == "render_completions":  # It has a document for each prompt.
        results, usage = [it for each in document for it in checked(each)["token_ids"]], None
    elif isinstance(document, list):  # The results alone.
        results, usage = list(map(checked, document)), None
    else:
        key = next(each for each in ROUTES[route].results if each in checked(document))
        results, usage = document[key], document.get("usage")
    reply = dataclasses.replace(with_usage(usage or {}), finish_reason="stop", text="")
    if route == "detokenize":
        text = results if isinstance(results, str) else "".join(map(str, results))
        return dataclasses.replace(reply, text=text, output_length=len(text))
    if route in ("decisions", "systemone"):
        return dataclasses.replace(reply, output_length=len(results))
    if route == "count_tokens":
        return dataclasses.replace(reply, prompt_length=int(results), output_length=1)
    if route == "tokenize" or "token_ids" in ROUTES[route].results:
        return dataclasses.replace(reply, tokens=list(results), output_length=len(results))
    if route == "cohere_embed":  # It has a list for each type that was asked for.
        results = results.get("float") or results["base64"]
    if all(isinstance(each, dict) and type(each.get("index")) is int for each in results):
        results = sorted(results, key=lambda each: each["index"])
    if route in _VECTORS:
        vectors = [_numbers(each, request.params, _VECTORS[route]) for each in results]
        return dataclasses.replace(reply, vectors=vectors, output_length=sum(map(bool, vectors)))
    scores = [it for each in results for it in _numbers(each, {}, "relevance_score", "score")]
    return dataclasses.replace(reply, scores=scores, output_length=len(scores))


def _numbers(result: Any, params: Mapping[str, Any], *keys: str) -> list[float]:
    if isinstance(result, dict):
        result = next((result[each] for each in keys if each in result), None)
    if isinstance(result, str):
        return _unpacked(base64.b64decode(result), params)
    if not isinstance(result, list):
        return [] if result is None else [float(result)]
    # Some servers give a row for each token, and some write NaN as null.
    rows = result if result and isinstance(result[0], list) else [result]
    return [math.nan if each is None else float(each) for row in rows for each in row]


def _unpacked(data: bytes, params: Mapping[str, Any]) -> list[float]:
    """As 32-bit floats, unless the request names a type of 16 bits."""
    order, kind = ">" if params.get("endianness") == "big" else "<", params.get("embed_dtype")
    data += bytes(-len(data) % (2 if kind in ("float16", "bfloat16") else 4))
    if kind == "bfloat16":  # It is the upper half of a 32-bit float.
        halves = struct.iter_unpack(f"{order}H", data)
        data = b"".join(struct.pack(f"{order}I", half << 16) for (half,) in halves)
    return [
        each for (each,) in struct.iter_unpack(order + ("e" if kind == "float16" else "f"), data)
    ]
