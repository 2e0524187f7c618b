"""Each route turns its body into requests for the engine, and their replies into its own."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....contract import Reply, Request
from ..parameters import require
from . import bodies
from .conversations import Conversation
from .media import WIDTH, Values
from .parsing import Parser
from .rendering import Renderer

Engine = Callable[[Sequence[Request]], Sequence[Reply | Exception]]
MOST_PROMPTS = 64
_BODIES: dict[str, type[bodies.Body]] = {
    "completions": bodies.Completion,
    "chat": bodies.Chat,
    "responses": bodies.Response,
    "messages": bodies.Messages,
    "tokenize": bodies.Tokenize,
    "detokenize": bodies.Detokenize,
    "embeddings": bodies.Embed,
    "score": bodies.Score,
    "rerank": bodies.Rerank,
}


class Work(NamedTuple):
    requests: Sequence[Request]
    answer: Callable[[Sequence[Reply]], Reply] = lambda replies: replies[0]


class Routes:
    def __init__(self, reader: bodies.Reader, renderer: Renderer, parser: Parser) -> None:
        self.reader, self.renderer, self.parser = reader, renderer, parser

    def serve(self, requests: Sequence[Request], engine: Engine) -> list[Reply | Exception]:
        """One loop prepares them all in turn, so a slow one holds up the others."""
        arrived = [bodies.sent(each) if each.is_body else b"" for each in requests]
        began = time.monotonic()
        works = [_attempt(self.prepare, *each) for each in zip(requests, arrived, strict=True)]
        sound = [each for each in works if isinstance(each, Work)]
        replies = iter(engine([each for work in sound for each in work.requests]))

        def answer(work: Work | Exception) -> Reply:
            own = [next(replies) for _ in work.requests] if isinstance(work, Work) else [work]
            if failure := next((each for each in own if isinstance(each, Exception)), None):
                raise failure
            assert isinstance(work, Work)
            reply = work.answer([each for each in own if isinstance(each, Reply)])
            return dataclasses.replace(reply, seconds=time.monotonic() - began)

        return [_attempt(answer, each) for each in works]

    def prepare(self, request: Request, data: bytes) -> Work:
        """Each route has a method of its name."""
        if not request.is_body:
            return Work([request])
        require(request.route in _BODIES, "route", "does not exist")
        work: Work = getattr(self, request.route)(self.reader.read(data, _BODIES[request.route]))
        steered: Any = {"says": request.says, "logits": request.logits}
        return Work([dataclasses.replace(it, **steered) for it in work.requests], work.answer)

    def prompts(self, given: bodies.Prompts) -> list[list[int]]:
        is_one = isinstance(given, str) or all(type(each) is int for each in given)
        batch = [given] if is_one else given
        require(len(batch) <= MOST_PROMPTS, "prompt", f"is a batch of at most {MOST_PROMPTS}")
        require(all(isinstance(each, str | list) for each in batch), "prompt", "is text or IDs")
        return [self.renderer.encode(each) if isinstance(each, str) else each for each in batch]

    def completions(self, body: bodies.Completion) -> Work:
        tensors = body.prompt_embeds or []
        requests = [
            Request(self.renderer.media.embedded(each), body.params(), "embeddings")
            for each in ([tensors] if isinstance(tensors, str) else tensors)
        ]
        if body.prompt is not None or not requests:
            requests += (Request(each, body.params()) for each in self.prompts(body.prompt or ""))
        return Work(requests, _with_every_completion)

    def chat(self, body: bodies.Chat | bodies.Response | bodies.Messages) -> Work:
        request = Request(self.renderer.render(body.conversation()), body.params())
        return Work([request], lambda replies: self.parser.parsed(replies[0], bool(body.stream)))

    responses = messages = chat

    def tokenize(self, body: bodies.Tokenize) -> Work:
        if body.prompt is not None:
            tokens = self.renderer.encode(body.prompt)
        else:
            options = body.chat_template_kwargs
            tokens = self.renderer.render(Conversation(body.messages, options=options))
        return _known(tokens=tokens, output_length=len(tokens))

    def detokenize(self, body: bodies.Detokenize) -> Work:
        tokenizer = self.renderer.tokenizer
        require(tokenizer.assigned.issuperset(body.tokens), "tokens", "are in the vocabulary")
        return _known(text=tokenizer.decode(body.tokens))

    def embeddings(self, body: bodies.Embed) -> Work:
        require((body.dimensions or 0) <= WIDTH, "dimensions", f"are at most {WIDTH}")
        return self.pooled(body, self.prompts(body.input), lambda rows: rows[:, : body.dimensions])

    def score(self, body: bodies.Score) -> Work:
        left, right = self.prompts(body.text_1), self.prompts(body.text_2)
        self.check_pairs(len(left), len(right))
        split = len(left)
        return self.pooled(body, left + right, lambda it: (it[:split] * it[split:]).sum(axis=1))

    def check_pairs(self, left: int, right: int) -> None:
        require(left in (1, right), "text_1", "has one input, or one for each of text_2")

    def rerank(self, body: bodies.Rerank) -> Work:
        prompts = self.prompts(body.query) + self.prompts(body.documents)
        top = min(body.top_n or MOST_PROMPTS, MOST_PROMPTS)

        def best(rows: Values) -> Values:
            """In the order of the documents."""
            scores: Values = rows[1:] @ rows[0]
            return scores[np.sort(np.argsort(-scores)[:top])]

        return self.pooled(body, prompts, best)

    def pooled(
        self, body: bodies.Body, prompts: Sequence[list[int]], result: Callable[[Values], Values]
    ) -> Work:
        """Each prompt passes through the engine for one step, which also checks it."""

        def answer(replies: Sequence[Reply]) -> Reply:
            lengths = [each.prompt_length or 0 for each in replies]
            kept = (prompt[-length:] for prompt, length in zip(prompts, lengths, strict=True))
            rows = result(np.array(list(map(self.pool, kept))))
            given: Any = {"vectors" if rows.ndim == 2 else "scores": rows.tolist()}
            return Reply(
                **given, output_length=len(rows), prompt_length=sum(lengths), finish_reason="stop"
            )

        params = {**body.params(), "max_tokens": 1}
        return Work([Request(each, params) for each in prompts], answer)

    def pool(self, tokens: Sequence[int]) -> Values:
        mean: Values = np.cos(np.outer(tokens, range(WIDTH))).mean(axis=0)
        return mean


def _with_every_completion(replies: Sequence[Reply]) -> Reply:
    return dataclasses.replace(replies[0], completions=sum(it.completions or 0 for it in replies))


def _known(**result: Any) -> Work:
    return Work([], lambda _: Reply(**result, finish_reason="stop"))


def _attempt(function: Callable[..., Any], *arguments: object) -> Any:
    """An exception is the answer of its own request alone."""
    try:
        return function(*arguments)
    except Exception as error:
        return error
