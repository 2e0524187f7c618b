"""What the writers of the four APIs that generate have in common."""

from __future__ import annotations

import abc
import itertools
import json
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from .....contract import Scored
from ...detokenizer import Output
from ...tokenizer import Tokenizer
from ..bodies import Generation
from ..parsing import Parser, Part

_Body = TypeVar("_Body", bound=Generation)
Document = dict[str, Any]
MODEL = "reference"


def new_id(prefix: str) -> str:
    return f"{prefix}{uuid.uuid4().hex}"


def blocks(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """A run of text, or of reasoning, is one block. Each call is its own."""
    for kind, run in itertools.groupby(parts, key=lambda each: each.kind):
        if kind == "call":
            yield from ([each] for each in run)
        else:
            yield list(run)


def text_of(parts: Iterable[Part]) -> str:
    return "".join(each.text for each in parts)


class Writer(abc.ABC, Generic[_Body]):
    def __init__(self, tokenizer: Tokenizer, parser: Parser) -> None:
        self.tokenizer, self.parser = tokenizer, parser

    @abc.abstractmethod
    def whole(self, body: _Body, outputs: Sequence[Output]) -> Document: ...

    @abc.abstractmethod
    def events(self, body: _Body, outputs: Sequence[Output]) -> Iterator[Document]: ...

    def stream(self, body: _Body, outputs: Sequence[Output]) -> str:
        events = self.events(body, outputs)
        return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events)

    def parts(self, output: Output) -> list[list[Part]]:
        """For each of its deltas."""
        return list(self.parser.parsed([each.text for each in output.deltas]))

    def counts(self, body: _Body, outputs: Sequence[Output]) -> tuple[int, int]:
        """The tokens of the prompts, each once, and of all completions."""
        prompts = sum(each.job.request.prompt_length for each in outputs[:: body.n or 1])
        return prompts, sum(len(each.job.output) for each in outputs)

    def entry(self, token: Any, logprob: float | None) -> Document:
        data = self.tokenizer.bytes_of(token)
        return {"token": data.decode(errors="replace"), "logprob": logprob, "bytes": list(data)}

    def entries(self, scored: Sequence[Scored]) -> list[Document]:
        return [
            {**self.entry(it.token, it.logprob), "top_logprobs": [self.entry(*x) for x in it.top]}
            for it in scored
        ]


class ChoicesWriter(Writer[_Body]):
    """Completions and chat give a list of choices, and stream chunks of the same shape."""

    id_prefix: str
    whole_object: str
    chunk_object: str

    @abc.abstractmethod
    def choice(self, body: _Body, output: Output) -> Document: ...

    @abc.abstractmethod
    def pieces(self, body: _Body, output: Output) -> Iterator[Document]:
        """The choice as a stream has it. Only the last has a finish reason."""

    def whole(self, body: _Body, outputs: Sequence[Output]) -> Document:
        choices = [{"index": n, **self.choice(body, each)} for n, each in enumerate(outputs)]
        usage = self.usage(body, outputs)
        return {**self.head(body, self.whole_object), "choices": choices, "usage": usage}

    def events(self, body: _Body, outputs: Sequence[Output]) -> Iterator[Document]:
        head = self.head(body, self.chunk_object)
        for index, output in enumerate(outputs):
            for piece in self.pieces(body, output):
                yield {**head, "choices": [{"index": index, "finish_reason": None, **piece}]}
        if body.stream_options and body.stream_options.include_usage:
            yield {**head, "choices": [], "usage": self.usage(body, outputs)}

    def stream(self, body: _Body, outputs: Sequence[Output]) -> str:
        events = [*map(json.dumps, self.events(body, outputs)), "[DONE]"]
        return "".join(f"data: {each}\n\n" for each in events)

    def head(self, body: _Body, kind: str) -> Document:
        name, now = body.model or MODEL, int(time.time())
        return {"id": new_id(self.id_prefix), "object": kind, "created": now, "model": name}

    def usage(self, body: _Body, outputs: Sequence[Output]) -> Document:
        prompt, made = self.counts(body, outputs)
        return {"prompt_tokens": prompt, "completion_tokens": made, "total_tokens": prompt + made}

    def ids(self, body: _Body, tokens: Sequence[int]) -> Document:
        return {"token_ids": list(tokens)} if body.return_token_ids else {}
