"""The replies of `/v1/messages`."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence

from ...detokenizer import Output
from .. import bodies
from ..parsing import Part
from .writer import MODEL, Document, Writer, blocks, new_id, text_of

# By the kind of part: the type of its delta, and the field that holds the text.
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


class Messages(Writer[bodies.Messages]):
    def whole(self, body: bodies.Messages, outputs: Sequence[Output]) -> Document:
        output, (prompt, made) = outputs[0], self.counts(body, outputs)
        content = list(map(self.block, self.blocks(output)))
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": body.model or MODEL,
            "content": content,
            "stop_reason": self.stop_reason(output, content),
            "stop_sequence": output.stop,
            "usage": {"input_tokens": prompt, "output_tokens": made},
        }

    def events(self, body: bodies.Messages, outputs: Sequence[Output]) -> Iterator[Document]:
        whole = self.whole(body, outputs)
        end = {name: whole[name] for name in ("stop_reason", "stop_sequence")}
        begun = {
            **dict.fromkeys(end),
            "content": [],
            "usage": whole["usage"] | {"output_tokens": 0},
        }
        yield {"type": "message_start", "message": whole | begun}
        for index, parts in enumerate(self.blocks(outputs[0])):
            kind, field = _DELTAS[parts[0].kind]
            empty: Document = {"input": {}} if parts[0].kind == "call" else {field: ""}
            block = whole["content"][index] | empty
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for part in parts:
                delta = {"type": kind, field: part.text}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": end, "usage": whole["usage"]}
        yield {"type": "message_stop"}

    def blocks(self, output: Output) -> Iterator[list[Part]]:
        return blocks(itertools.chain(*self.parts(output)))

    def block(self, parts: Sequence[Part]) -> Document:
        first, text = parts[0], text_of(parts)
        if first.kind == "call":
            call = {"id": new_id("toolu_"), "name": first.name, "input": json.loads(text)}
            return {"type": "tool_use", **call}
        if first.kind == "reasoning":
            return {"type": "thinking", "thinking": text, "signature": ""}
        return {"type": "text", "text": text}

    def stop_reason(self, output: Output, content: Sequence[Document]) -> str:
        if not output.job.stopped:
            return "max_tokens"
        if output.stop is not None:
            return "stop_sequence"
        return "tool_use" if any(each["type"] == "tool_use" for each in content) else "end_turn"
