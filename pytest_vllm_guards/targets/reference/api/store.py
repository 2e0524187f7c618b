"""The responses that a client may fetch again, or go on from."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from ..parameters import require
from . import bodies
from .conversations import Conversation, Item, Message
from .writing.writer import Document

MOST_RESPONSES = 256


class Named(bodies.Body, kw_only=True):
    id: str


class Kept(NamedTuple):
    response: Document
    messages: list[Message]
    """Its input and its output, without its instructions."""


class Store:
    def __init__(self) -> None:
        self._kept: dict[str, Kept] = {}

    def keep(self, response: Document, given: list[Message]) -> None:
        output = (msgspec.convert(each, Item).message() for each in response["output"])
        self._kept[response["id"]] = Kept(response, [*given, *output])
        if len(self._kept) > MOST_RESPONSES:
            del self._kept[next(iter(self._kept))]

    def find(self, name: str) -> Kept:
        require(name in self._kept, "id", "is that of a stored response")
        return self._kept[name]

    def continued(self, conversation: Conversation, body: bodies.Response) -> Conversation:
        """With the earlier messages between its instructions and its input."""
        if body.previous_response_id is not None:
            place = 1 if body.instructions else 0
            conversation.messages[place:place] = self.find(body.previous_response_id).messages
        return conversation
