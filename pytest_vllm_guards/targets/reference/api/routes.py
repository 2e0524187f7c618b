"""Each route turns its body into requests for the engine, and their replies into its own."""

from __future__ import annotations

import dataclasses
import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....contract import Rejected, Reply, Request
from ...http.client import Arrival, Response
from ...http.dialects import DIALECTS
from ...http.replies import read_reply
from ..detokenizer import Detokenizer
from ..jobs import Job
from ..parameters import require
from . import bodies, decisions
from .conversations import Conversation
from .media import WIDTH, Values
from .rendering import Renderer
from .store import Named, Store
from .writing.results import Results
from .writing.writer import Document, Writer

Engine = Callable[[Sequence[Request]], Sequence[Job | Exception]]
Conversing = bodies.Chat | bodies.Response | bodies.Messages
MOST_PROMPTS = 64
_STEERING = ("says", "emits", "pace", "logits", "logit_rows", "drafts")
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
    "count_tokens": bodies.Messages,
    "render_chat": bodies.Chat,
    "render_responses": bodies.Response,
    "render_messages": bodies.Messages,
    "stored_response": Named,
    "decisions": decisions.Decision,
}


class Work(NamedTuple):
    requests: Sequence[Request]
    answer: Callable[[Sequence[Job]], Document | str | Reply]
    """A document, the text of a stream, or the reply to a request that came by no route."""


@dataclasses.dataclass
class Routes:
    reader: bodies.Reader
    renderer: Renderer
    detokenizer: Detokenizer
    writers: Mapping[type[bodies.Body], Writer[Any]]
    results: Results
    reply: Callable[[Job], Reply]
    store: Store = dataclasses.field(default_factory=Store)

    def serve(self, requests: Sequence[Request], engine: Engine) -> list[Reply | Exception]:
        """One loop prepares them all in turn, so a slow one holds up the others."""
        arrived = [bodies.sent(each) if each.is_body else b"" for each in requests]
        began = time.monotonic()
        works = [_attempt(self.prepare, *each) for each in zip(requests, arrived, strict=True)]
        sound = [each for each in works if isinstance(each, Work)]
        jobs = iter(engine([each for work in sound for each in work.requests]))

        def answer(request: Request, work: Work | Exception) -> Reply:
            own = [next(jobs) for _ in work.requests] if isinstance(work, Work) else [work]
            if failure := next((each for each in own if isinstance(each, Exception)), None):
                raise self.refusal(failure, request) if request.is_body else failure
            assert isinstance(work, Work)
            ran = [each for each in own if isinstance(each, Job)]
            reply = _received(work.answer(ran), request)
            if ran:
                reply = dataclasses.replace(reply, **ran[0].evidence)
            return dataclasses.replace(reply, seconds=time.monotonic() - began)

        return [_attempt(answer, *each) for each in zip(requests, works, strict=True)]

    def refusal(self, error: Exception, request: Request) -> Exception:
        """With the status and the body that a client would get."""
        if isinstance(error, Rejected):
            error.status, document = self.results.error(error, request.route)
            error.body = json.dumps(document)
        return error

    def prepare(self, request: Request, data: bytes) -> Work:
        """Each route has a method of its name."""
        if not request.is_body:
            return Work([request], lambda jobs: self.reply(jobs[0]))
        require(request.route in _BODIES, "route", "does not exist")
        work: Work = getattr(self, request.route)(self.reader.read(data, _BODIES[request.route]))
        steered = {name: getattr(request, name) for name in _STEERING}
        return Work([dataclasses.replace(it, **steered) for it in work.requests], work.answer)

    def generated(self, body: bodies.Generation, requests: Sequence[Request]) -> Work:
        def answer(jobs: Sequence[Job]) -> Document | str:
            completions = (each for job in jobs for each in (job, *job.siblings))
            outputs = [self.detokenizer.output(each, bool(body.stream)) for each in completions]
            writer = self.writers[type(body)]
            return writer.stream(body, outputs) if body.stream else writer.whole(body, outputs)

        return Work(requests, answer)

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
        return self.generated(body, requests)

    def chat(self, body: Conversing) -> Work:
        prompt = self.renderer.render(self.conversation(body))
        return self.generated(body, [Request(prompt, body.params())])

    messages = chat

    def conversation(self, body: Conversing) -> Conversation:
        """With what its API implies."""
        conversation = body.conversation()
        if isinstance(body, bodies.Response):
            return self.store.continued(conversation, body)
        if isinstance(body, bodies.Messages) and body.messages:
            conversation.continued = body.messages[-1].role == "assistant"
        return conversation

    def responses(self, body: bodies.Response) -> Work:
        conversation, work = self.conversation(body), self.chat(body)

        def answer(jobs: Sequence[Job]) -> Document | str | Reply:
            written = work.answer(jobs)
            if isinstance(written, dict) and body.store is not False:
                self.store.keep(written, conversation.messages[bool(body.instructions) :])
            return written

        return Work(work.requests, answer)

    def stored_response(self, body: Named) -> Work:
        return Work([], lambda _: self.store.find(body.id).response)

    def count_tokens(self, body: bodies.Messages) -> Work:
        count = len(self.renderer.render(self.conversation(body)))
        return Work([], lambda _: {"input_tokens": count})

    def render_chat(self, body: Conversing) -> Work:
        tokens = self.renderer.render(self.conversation(body))
        return Work([], lambda _: {"token_ids": tokens})

    render_responses = render_messages = render_chat

    def tokenize(self, body: bodies.Tokenize) -> Work:
        if body.prompt is not None:
            tokens = self.renderer.encode(body.prompt)
        else:
            tools, options = [each.function for each in body.tools], body.chat_template_kwargs
            continued = body.continue_final_message
            conversation = Conversation(body.messages, tools, options=options, continued=continued)
            tokens = self.renderer.render(conversation)
        return Work([], lambda _: {"tokens": tokens, "count": len(tokens)})

    def detokenize(self, body: bodies.Detokenize) -> Work:
        tokenizer = self.renderer.tokenizer
        require(tokenizer.assigned.issuperset(body.tokens), "tokens", "are in the vocabulary")
        return Work([], lambda _: {"prompt": tokenizer.decode(body.tokens)})

    def embeddings(self, body: bodies.Embed) -> Work:
        require((body.dimensions or 0) <= WIDTH, "dimensions", f"are at most {WIDTH}")
        return self.pooled(
            body, self.prompts(body.input), lambda rows: self.results.vectors(body, rows)
        )

    def score(self, body: bodies.Score) -> Work:
        left, right = self.prompts(body.text_1), self.prompts(body.text_2)
        self.check_pairs(len(left), len(right))

        def scores(rows: Values) -> Document:
            return self.results.scores((rows[: len(left)] * rows[len(left) :]).sum(axis=1))

        return self.pooled(body, left + right, scores)

    def check_pairs(self, left: int, right: int) -> None:
        require(left in (1, right), "text_1", "has one input, or one for each of text_2")

    def rerank(self, body: bodies.Rerank) -> Work:
        prompts = self.prompts(body.query) + self.prompts(body.documents)
        return self.pooled(body, prompts, lambda it: self.results.ranking(body, it[1:] @ it[0]))

    def decisions(self, body: decisions.Decision) -> Work:
        """Each question is a request for one token, with the log-probabilities of its labels."""
        labels = [[self.renderer.encode(it)[-1] for it in each.labels] for each in body.questions]
        requests = [
            Request(self.renderer.encode(text), {"max_tokens": 1, "logprob_token_ids": ids})
            for text, ids in zip(body.prompts(), labels, strict=True)
        ]

        def answer(jobs: Sequence[Job]) -> Document:
            tops = (dict(each.scored[0].top) for each in jobs)
            rows = [
                np.exp([top[it] or 0 for it in ids]) for top, ids in zip(tops, labels, strict=True)
            ]
            return self.results.decision(body, rows, sum(it.request.prompt_length for it in jobs))

        return Work(requests, answer)

    def pooled(
        self, body: bodies.Body, prompts: Sequence[list[int]], result: Callable[[Values], Document]
    ) -> Work:
        """Each prompt passes through the engine for one step, which also checks it."""

        def answer(jobs: Sequence[Job]) -> Document:
            kept = [each.request.prompt_token_ids or [] for each in jobs]
            rows = np.array(list(map(self.pool, kept)))
            return self.results.head(body, sum(map(len, kept))) | result(rows)

        params = {**body.params(), "max_tokens": 1}
        return Work([Request(each, params) for each in prompts], answer)

    def pool(self, tokens: Sequence[int]) -> Values:
        mean: Values = np.cos(np.outer(tokens, range(WIDTH))).mean(axis=0)
        return mean


def _received(written: Document | str | Reply, request: Request) -> Reply:
    """As the kit reads it from any server."""
    if isinstance(written, Reply):
        return written
    response, is_stream = Response(), isinstance(written, str)
    response.status = 200
    response.media_type = "text/event-stream" if is_stream else "application/json"
    response.add((str(written) if is_stream else json.dumps(written)).encode(), Arrival(0, 0))
    return read_reply(response, request, DIALECTS["openai"])


def _attempt(function: Callable[..., Any], *arguments: object) -> Any:
    """An exception is the answer of its own request alone."""
    try:
        return function(*arguments)
    except Exception as error:
        return error
