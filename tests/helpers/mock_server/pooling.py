"""The routes that generate nothing. Each gives the whole of its reply."""

import base64
import functools

import numpy as np

from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.targets.reference.api.media import WIDTH
from pytest_vllm_guards.targets.reference.parameters import require

from .model import mixed
from .reading import prompts_of


def tokenize(exchange):
    request = Request("", exchange.body, "json", route="tokenize")
    with exchange.server.model.lock:
        tokens = exchange.server.engine.generate(request).tokens
    return {"tokens": tokens, "count": len(tokens)}


def detokenize(exchange):
    tokenizer, tokens = exchange.server.engine.tokenizer, exchange.body.get("tokens")
    are_ids = isinstance(tokens, list) and all(type(each) is int for each in tokens)
    require(are_ids and all(0 <= each < tokenizer.rows for each in tokens), "tokens", "are IDs")
    pieces = tokenizer.pieces | {token: text.encode() for text, token in tokenizer.added.items()}
    return {"prompt": b"".join(pieces.get(each, b"") for each in tokens).decode(errors="replace")}


def embeddings(exchange):
    form = exchange.body.get("encoding_format")
    require(form in (None, "float", "base64"), "encoding_format", "is float or base64")
    vectors, usage = _pooled(exchange)
    data = []
    for index, vector in enumerate(vectors[:, : exchange.body.get("dimensions")]):
        vector = vector / np.linalg.norm(vector)
        packed = base64.b64encode(vector.astype(np.float32).tobytes()).decode()
        embedding = packed if form == "base64" else vector.tolist()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    return {"object": "list", "model": "m", "data": data, "usage": usage}


def score(exchange):
    vectors, usage = _pooled(exchange)
    split = len(exchange.server.engine.routes.prompts(exchange.body["text_1"]))
    scores = (vectors[:split] * vectors[split:]).sum(axis=1).tolist()
    data = [{"object": "score", "index": n, "score": each} for n, each in enumerate(scores)]
    return {"object": "list", "data": data, "usage": usage}


def rerank(exchange):
    vectors, usage = _pooled(exchange)
    scores = (vectors[1:] @ vectors[0]).tolist()
    results = [{"index": n, "relevance_score": each} for n, each in enumerate(scores)]
    results.sort(key=lambda each: -each["relevance_score"])
    return {"results": results[: exchange.body.get("top_n")], "usage": usage}


def _pooled(exchange):
    """A unit vector for each prompt, and the usage."""
    inputs = exchange.server.engine.inputs
    prompts = [inputs.process(each).prompt_token_ids for each in prompts_of(exchange)]
    seeds = [abs(functools.reduce(mixed, each, 0)) for each in prompts]
    vectors = np.array([np.random.default_rng(each).normal(size=WIDTH) for each in seeds])
    count = sum(map(len, prompts))
    usage = {"prompt_tokens": count, "total_tokens": count}
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), usage
