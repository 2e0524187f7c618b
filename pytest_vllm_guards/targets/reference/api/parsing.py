"""Takes the reasoning and the tool calls out of what the model says, as its pieces arrive."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ..detokenizer import held_back

THOUGHT, CALL = "<think>", "<tool_call>"
ENDS = {THOUGHT: "</think>", CALL: "</tool_call>"}
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?')


class Part(NamedTuple):
    kind: Literal["text", "reasoning", "call"]
    text: str
    """Of a call, its arguments."""
    name: str = ""


class Parser:
    def parsed(self, pieces: Sequence[str]) -> Iterator[list[Part]]:
        """For each piece, the parts that it makes sure. A call that is never closed is text."""
        pending, opened = "", ""
        for number, piece in enumerate(pieces, 1):
            pending, parts = pending + piece, []
            while found := self.next_marker(pending, opened):
                place, marker = found
                text, pending = pending[:place], pending[place + len(marker) :]
                parts.append(self.part(text, opened))
                opened = "" if opened else marker
            if number == len(pieces):
                is_cut = opened == CALL
                parts.append(Part("text", CALL + pending) if is_cut else self.part(pending, opened))
            elif opened != CALL:
                sure = len(pending) - max(
                    self.held_back(pending, it) for it in self.markers(opened)
                )
                parts.append(self.part(pending[:sure], opened))
                pending = pending[sure:]
            yield [each for each in parts if each.text]

    def next_marker(self, text: str, opened: str) -> tuple[int, str] | None:
        """With its place. In a call, a string may hold any text."""
        if opened == CALL:
            text = _STRING.sub(lambda it: " " * len(it[0]), text)
        return min(
            ((text.index(it), it) for it in self.markers(opened) if it in text), default=None
        )

    def markers(self, opened: str) -> list[str]:
        return [ENDS[opened]] if opened else list(ENDS)

    def held_back(self, text: str, marker: str) -> int:
        return held_back(text, marker)

    def part(self, text: str, opened: str) -> Part:
        if opened != CALL:
            return Part("reasoning" if opened else "text", text)
        if call := self.call(text):
            return Part("call", call[1], call[0])
        return Part("text", CALL + text + ENDS[CALL])

    def call(self, text: str) -> tuple[str, str] | None:
        try:
            call = json.loads(text)
        except (ValueError, RecursionError):
            return None
        match call:
            case {"name": str(name), "arguments": dict(arguments)}:
                return name, json.dumps(arguments)
        return None
