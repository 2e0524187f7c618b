"""The replies of `/v1/chat/completions`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from .....contract import Scored
from ...detokenizer import Output
from ..bodies import Chat
from ..parsing import Part
from .writer import ChoicesWriter, Document, new_id, text_of

_FIELDS = {"text": "content", "reasoning": "reasoning"}


class Chats(ChoicesWriter[Chat]):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def choice(self, body: Chat, output: Output) -> Document:
        parts = list(itertools.chain(*self.parts(output)))
        return {
            "message": {"role": "assistant", "content": None, **self.message(parts)},
            "logprobs": self.logprobs(body, output.job.scored),
            "finish_reason": self.finish_reason(output, parts),
            **self.ids(body, output.job.output),
        }

    def pieces(self, body: Chat, output: Output) -> Iterator[Document]:
        yield {"delta": {"role": "assistant"}}
        steps, calls = self.parts(output), itertools.count()
        for delta, parts in zip(output.deltas, steps, strict=True):
            message = self.message(parts)
            for call in message.get("tool_calls", ()):
                call["index"] = next(calls)
            logprobs = self.logprobs(body, delta.scored)
            yield {"delta": message, "logprobs": logprobs, **self.ids(body, delta.tokens)}
        yield {"delta": {}, "finish_reason": self.finish_reason(output, [*itertools.chain(*steps)])}

    def message(self, parts: Sequence[Part]) -> Document:
        fields: Document = {
            field: text_of(each for each in parts if each.kind == kind)
            for kind, field in _FIELDS.items()
        }
        fields["tool_calls"] = [self.call(each) for each in parts if each.kind == "call"]
        return {name: value for name, value in fields.items() if value}

    def call(self, part: Part) -> Document:
        function = {"name": part.name, "arguments": part.text}
        return {"id": new_id("call_"), "type": "function", "function": function}

    def logprobs(self, body: Chat, scored: Sequence[Scored]) -> Document | None:
        return {"content": self.entries(scored)} if body.logprobs else None

    def finish_reason(self, output: Output, parts: Sequence[Part]) -> str:
        has_called = output.job.stopped and any(each.kind == "call" for each in parts)
        return "tool_calls" if has_called else output.finish_reason
