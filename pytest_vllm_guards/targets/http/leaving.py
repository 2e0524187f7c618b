"""Hangs up on a request at a chosen moment, by really closing its connection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...contract import Moment, Reply
from .client import LARGE_BYTES, Client, Late, Response

_PAUSE_SECONDS = {"unanswered": 0.005, "sent": 0.0, "uploading": 0.01, "overtaken": 0.0}
_SEEN_AT = {"decoding": "output", "finished": "end"}


def hang_up(
    client: Client,
    written: tuple[str, bytes],
    moment: Moment,
    overtake: Callable[[], object],
    progress: Callable[[Response], str],
) -> Reply | Response:
    """The whole response, if that came before the moment did."""

    def patience() -> float | None:
        if moment == "overtaken":
            overtake()
        return _PAUSE_SECONDS.get(moment)

    def has_come(so_far: Response) -> bool:
        if so_far.size > LARGE_BYTES:  # To read it again at each piece would take too long.
            return False
        return moment in _SEEN_AT and progress(so_far) == _SEEN_AT[moment]

    how: dict[str, Any] = {"patience": patience, "until": has_come, "cut": moment == "uploading"}
    try:
        return client.exchange(*written, **how)
    except Late as late:
        if late.response.status not in (0, 200):
            raise late.response.failure() from None
        return Reply(hung_up=progress(late.response) == _SEEN_AT.get(moment, ""))
