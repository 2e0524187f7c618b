"""The replies of `/v1/responses`."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence

import msgspec

from ...detokenizer import Output
from ..bodies import Response
from ..parsing import Part
from .writer import MODEL, Document, Writer, blocks, new_id, text_of


class Responses(Writer[Response]):
    def whole(self, body: Response, outputs: Sequence[Output]) -> Document:
        is_whole, (prompt, made) = outputs[0].job.stopped, self.counts(body, outputs)
        choice = body.tool_choice
        thoughts = [text_of(it) for it in self.blocks(outputs[0]) if it[0].kind == "reasoning"]
        reasoned = min(made, sum(len(self.tokenizer.encode(each)) for each in thoughts))
        items = list(map(self.item, self.blocks(outputs[0])))
        if items and not is_whole:
            items[-1]["status"] = "incomplete"
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": body.model or MODEL,
            "status": "completed" if is_whole else "incomplete",
            "incomplete_details": None if is_whole else {"reason": "max_output_tokens"},
            "output": items,
            "instructions": body.instructions,
            "max_output_tokens": body.max_tokens,
            "temperature": body.temperature,
            "top_p": body.top_p,
            "parallel_tool_calls": True,
            "tool_choice": choice if isinstance(choice, str) else self.function(choice),
            "tools": list(map(self.function, body.tools)),
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": made,
                "output_tokens_details": {"reasoning_tokens": reasoned},
                "total_tokens": prompt + made,
            },
        }

    def events(self, body: Response, outputs: Sequence[Output]) -> Iterator[Document]:
        for number, (kind, fields) in enumerate(self.lifecycle(body, outputs)):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def lifecycle(
        self, body: Response, outputs: Sequence[Output]
    ) -> Iterator[tuple[str, Document]]:
        whole = self.whole(body, outputs)
        begun: Document = {"status": "in_progress", "output": []}
        begun |= dict.fromkeys(("incomplete_details", "usage"))
        for kind in ("created", "in_progress"):
            yield kind, {"response": whole | begun}
        for place, block in enumerate(self.blocks(outputs[0])):
            item = whole["output"][place]
            empty: Document = {"arguments": ""} if block[0].kind == "call" else {"content": []}
            opened = item | empty | {"status": "in_progress"}
            yield "output_item.added", {"output_index": place, "item": opened}
            for kind, fields in self.inside(item, block):
                yield kind, {"output_index": place, "item_id": item["id"], **fields}
            yield "output_item.done", {"output_index": place, "item": item}
        yield whole["status"], {"response": whole}

    def inside(self, item: Document, block: Sequence[Part]) -> Iterator[tuple[str, Document]]:
        """The events between an item's start and its end."""
        if block[0].kind == "call":
            yield "function_call_arguments.delta", {"delta": item["arguments"]}
            yield "function_call_arguments.done", {k: item[k] for k in ("name", "arguments")}
            return
        (content,), place = item["content"], {"content_index": 0}
        more = {**place, "logprobs": []} if block[0].kind == "text" else place
        yield "content_part.added", {**place, "part": content | {"text": ""}}
        for part in block:
            yield f"{content['type']}.delta", {**more, "delta": part.text}
        yield f"{content['type']}.done", {**more, "text": content["text"]}
        yield "content_part.done", {**place, "part": content}

    def blocks(self, output: Output) -> Iterator[list[Part]]:
        return blocks(itertools.chain(*self.parts(output)))

    def item(self, block: Sequence[Part]) -> Document:
        item: Document = {"id": new_id("item_"), "status": "completed"}
        text = text_of(block)
        if block[0].kind == "call":
            call = {"call_id": new_id("call_"), "name": block[0].name, "arguments": text}
            return {**item, "type": "function_call", **call}
        if block[0].kind == "reasoning":
            thought = {"type": "reasoning_text", "text": text}
            return {**item, "type": "reasoning", "summary": [], "content": [thought]}
        content = {"type": "output_text", "text": text, "annotations": []}
        return {**item, "type": "message", "role": "assistant", "content": [content]}

    def function(self, function: object) -> Document:
        return {"type": "function", **msgspec.to_builtins(function)}
