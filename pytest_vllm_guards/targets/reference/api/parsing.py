"""Takes the reasoning and the tool calls out of what the model says, as its pieces arrive."""

from __future__ import annotations

import codecs
import dataclasses
import json
from collections.abc import Iterable, Iterator

from ....contract import Reply
from ..tokenizer import Tokenizer

THOUGHT, CALL = ("<think>", "</think>"), ("<tool_call>", "</tool_call>")


class Parser:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def parsed(self, reply: Reply, stream: bool) -> Reply:
        pieces = self.pieces(reply.token_ids or ()) if stream else [reply.text or ""]
        spans = list(self.spans(pieces, *THOUGHT))
        reasoning = "".join(text for inside, text in spans if inside)
        words, calls = "", []
        for inside, text in self.spans((text for inside, text in spans if not inside), *CALL):
            if inside and (call := self.call(text)):
                calls.append(call)
            else:
                words += text.join(CALL) if inside else text
        return dataclasses.replace(reply, text=reasoning + words, reasoning=reasoning, calls=calls)

    def pieces(self, tokens: Iterable[int]) -> Iterable[str]:
        """A character may take several tokens."""
        singly = (self.tokenizer.pieces.get(each, b"") for each in tokens)
        return codecs.iterdecode(singly, "utf-8", "replace")

    def spans(self, pieces: Iterable[str], start: str, end: str) -> Iterator[tuple[bool, str]]:
        """Each says whether it stood between the markers. What is never closed is plain text."""
        pending, inside = "", False
        for piece in pieces:
            pending += piece
            while (marker := end if inside else start) in pending:
                text, _, pending = pending.partition(marker)
                yield inside, text
                inside = not inside
            if not inside:
                sure = len(pending) - self.held_back(pending, start)
                yield False, pending[:sure]
                pending = pending[sure:]
        yield False, start + pending if inside else pending

    def held_back(self, text: str, marker: str) -> int:
        """How much of its end may yet become the marker."""
        return max(n for n in range(len(marker)) if text.endswith(marker[:n]))

    def call(self, text: str) -> tuple[str, str] | None:
        try:
            call = json.loads(text)
        except (ValueError, RecursionError):
            return None
        match call:
            case {"name": str(name), "arguments": dict(arguments)}:
                return name, json.dumps(arguments)
        return None
