"""Lets the Python server's streams keep pace with a model that takes no time.

The server merges the outputs that a stream has not yet read. With a real model there are none, and
without one it would be chance which tokens a parser is handed together.
"""

from __future__ import annotations

import asyncio
from typing import Any

from ...weightless import late_imports
from ..compat import release

_TURNS = 4  # Of the event loop: enough for an output to pass each task between queue and socket.


def install() -> None:
    client = release.module("v1.engine.core_client").AsyncMPClient
    receive = client.get_output_async

    async def receive_in_turn(self: Any) -> Any:
        late_imports.note()  # The server imports its routes only as it starts.
        for _ in range(_TURNS):
            await asyncio.sleep(0)
        return await receive(self)

    client.get_output_async = receive_in_turn
