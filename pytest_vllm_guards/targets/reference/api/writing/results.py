"""The replies of the routes that embed, score, rerank and decide, and each route's errors."""

from __future__ import annotations

import base64

import numpy as np

from .....contract import Rejected
from .. import bodies
from ..decisions import Decision
from ..media import Values
from .writer import MODEL, Document, new_id


class Results:
    def head(self, body: bodies.Body, tokens: int) -> Document:
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {
            "id": new_id("pool-"),
            "object": "list",
            "model": body.model or MODEL,
            "usage": usage,
        }

    def error(self, refusal: Rejected, route: str) -> tuple[int, Document]:
        error = {"type": "invalid_request_error", "message": str(refusal)}
        if route in ("messages", "count_tokens"):
            return 400, {"type": "error", "error": error}
        return 400, {"error": {**error, "param": refusal.parameter, "code": None}}

    def vectors(self, body: bodies.Embed, rows: Values) -> Document:
        def written(row: Values) -> object:
            kept = row[: body.dimensions]
            numbers = (kept / np.linalg.norm(kept)).astype("<f4")
            is_packed = body.encoding_format == "base64"
            return base64.b64encode(numbers.tobytes()).decode() if is_packed else numbers.tolist()

        data = enumerate(map(written, rows))
        return {"data": [{"object": "embedding", "index": n, "embedding": it} for n, it in data]}

    def scores(self, scores: Values) -> Document:
        data = enumerate(scores.tolist())
        return {"data": [{"object": "score", "index": n, "score": it} for n, it in data]}

    def decision(self, body: Decision, rows: list[Values], tokens: int) -> Document:
        answers = [each.answer(row) for each, row in zip(body.questions, rows, strict=True)]
        usage = {"input_tokens": tokens, "output_tokens": len(rows)}
        usage["total_tokens"] = tokens + len(rows)
        return {"model": body.model or MODEL, "answers": answers, "usage": usage}

    def ranking(self, body: bodies.Rerank, scores: Values) -> Document:
        best = np.argsort(-scores, kind="stable")[: body.top_n].tolist()
        return {
            "results": [
                {"index": n, "relevance_score": scores[n], "document": {"text": body.documents[n]}}
                for n in best
            ]
        }
