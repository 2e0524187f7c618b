"""JSON lines on a socket. Python's `json` carries 2**127, NaN and lone surrogates unchanged."""

from __future__ import annotations

import dataclasses
import functools
import json
import socket
from collections.abc import Collection, Mapping, Sequence
from typing import Any

MAX_MESSAGE_BYTES = 32 * 2**20


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.descriptors: list[int] = []
        self._pending = bytearray()

    def send(self, message: Mapping[str, Any], descriptors: Sequence[int] = ()) -> None:
        line = json.dumps(message, default=plain).encode() + b"\n"
        sent = socket.send_fds(self.socket, [line], descriptors) if descriptors else 0
        if sent < len(line):
            self.socket.sendall(line[sent:])

    def read(self) -> dict[str, Any] | None:
        """Read once, and return the message if that completed it. One is in flight at a time."""
        data, descriptors, _, _ = socket.recv_fds(self.socket, 2**16, 3)
        if not data:
            raise EOFError
        self.descriptors += descriptors
        self._pending += data
        if len(self._pending) > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        if not data.endswith(b"\n"):
            return None
        message: dict[str, Any] = json.loads(self._pending)
        self._pending.clear()
        return message


def plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        kind: Any = type(value)
        return {name: getattr(value, name) for name in _field_names(kind)}
    if hasattr(value, "tolist"):  # Arrays, tensors and their scalars.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Collection):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


@functools.cache
def _field_names(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind)]
