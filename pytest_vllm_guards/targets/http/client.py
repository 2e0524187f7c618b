"""One HTTP exchange, bounded in size. The kit's deadline, outside this process, bounds its time.

`http.client` follows no redirect, retries nothing, uses no proxy, and is in every interpreter.
"""

from __future__ import annotations

import contextlib
import dataclasses
import http.client
import io
import json
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import sseclient

from ...contract import EngineDied, InternalError, Rejected
from ...support.redaction import redacted
from .failures import BadReply, failure, parsed

MAX_REPLY_BYTES = 16 * 2**20
_REAL_KEY = 12  # A shorter key, such as "token", may be a word of an ordinary reply.


class Arrival(NamedTuple):
    """Bounds on when some bytes came. Reading them late widens the bounds, and they still hold."""

    earliest: float
    latest: float


@dataclasses.dataclass(frozen=True)
class Response:
    status: int
    text: str
    retry_after: str | None = None
    events: Sequence[tuple[str, Arrival]] = ()
    """The data of each server-sent event."""

    def failure(self) -> Exception:
        body = self.text
        with contextlib.suppress(BadReply):
            body = parsed(body)
        return failure(body, self.status, self.retry_after)

    def document(self) -> dict[str, Any]:
        """The JSON object at a route that a server need not have. Empty if it has none."""
        if self.status == 200:
            with contextlib.suppress(BadReply):
                return answer if isinstance(answer := parsed(self.text), dict) else {}
        error = self.failure()
        # A gateway may answer a route that it does not know with a page, a redirect or a log-in.
        if isinstance(error, Rejected) or self.status <= 401:
            return {}
        raise error


class Late(TimeoutError):
    def __init__(self, seconds: float, response: Response) -> None:
        super().__init__(f"no whole reply in {seconds:g} s")
        self.response = response
        """As far as it had come. Its status is 0 if it had not begun."""


class Client:
    def __init__(self, url: str, api_key: str = "", timeout: float = 30.0) -> None:
        parts, self.timeout = urlsplit(url), timeout
        self._secure = parts.scheme == "https"
        self._host, self.port = parts.hostname or "", parts.port or (80, 443)[self._secure]
        self._root = parts.path.rstrip("/").removesuffix("/v1")
        self._secrets = [api_key] if len(api_key) >= _REAL_KEY else []
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"

    def call(
        self,
        path: str,
        body: bytes | None = None,
        *,
        seconds: float | None = None,
        on_progress: Callable[[], object] = lambda: None,
        patience: Callable[[], float | None] = lambda: None,
        until: Callable[[Response], bool] | None = None,
        cut: bool = False,
    ) -> Response:
        """`on_progress` is called once the request is out, and at each piece of the reply.

        The last three are ways to hang up, with `Late`: at a silence after the time that `patience`
        gives once the request is out, when `until` holds of the reply so far, or in mid-body.
        """
        # A new connection: one that the server closed while idle would look like its death.
        kind = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
        connection = kind(self._host, self.port, timeout=seconds)
        deadline = seconds and time.monotonic() + seconds
        status, retry_after, size = 0, None, 0
        pieces: list[tuple[bytes, Arrival]] = []
        try:
            connection.connect()
            line = _Line(connection.sock, deadline)
            # A server may refuse a large body, and hang up, before it has read it all.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                headers = {**self._headers, **({"Content-Length": str(len(body))} if body else {})}
                sent = body[: len(body) // 2] if cut and body else body
                method = "GET" if body is None else "POST"
                connection.request(method, self._root + path, sent, headers)
            on_progress()
            if (pause := patience()) is not None:
                line.leave_at = time.monotonic() + pause
            response = http.client.HTTPResponse(line)  # type: ignore[arg-type]
            response.begin()
            status, retry_after = response.status, response.getheader("Retry-After")
            while piece := response.read1(2**16):
                pieces.append((piece, Arrival(line.empty_at, time.monotonic())))
                on_progress()
                if until and until(self._response(status, retry_after, pieces)):
                    raise TimeoutError
                if (size := size + len(piece)) > MAX_REPLY_BYTES:
                    raise BadReply(f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
        except TimeoutError:
            if not (seconds or until):
                raise
            raise Late(seconds or 0, self._response(status, retry_after, pieces)) from None
        finally:
            connection.close()
        return self._response(status, retry_after, pieces)

    def exchange(self, path: str, body: bytes | None = None, **how: Any) -> Response:
        """As `call`, with the contract's exceptions for a connection that fails."""
        try:
            return self.call(path, body, **how)
        except ConnectionRefusedError:
            raise EngineDied("the server accepts no connections") from None
        except Late:
            raise
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise InternalError(f"the connection broke: {error!r}") from None

    def ask(self, path: str, body: Any = None) -> dict[str, Any]:
        data = body and json.dumps(body).encode()
        return self.exchange(path, data, seconds=self.timeout).document()

    def is_listening(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((self._host, self.port), 1):
            return True
        return False

    def _response(
        self, status: int, retry_after: str | None, pieces: Sequence[tuple[bytes, Arrival]]
    ) -> Response:
        """The key is removed now, before a message is cut in the middle of it."""
        text = b"".join(piece for piece, _ in pieces).decode(errors="replace")
        found = () if text.startswith(("{", "[")) else _events(pieces)
        events = [(redacted(data, self._secrets), when) for data, when in found]
        return Response(status, redacted(text, self._secrets), retry_after, events)


class _Line(io.RawIOBase):
    """The reading end of a connection, which knows when it last found nothing to read."""

    def __init__(self, connected: socket.socket, deadline: float | None) -> None:
        self._socket, self._deadline, self.empty_at = connected, deadline, time.monotonic()
        self.leave_at: float | None = None
        """Unlike at the deadline, what has come by then is still read."""

    def makefile(self, mode: str) -> io.BufferedReader[_Line]:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        now = time.monotonic()
        # A socket's own time-out starts afresh with each byte of a dripping reply.
        if self._deadline and now >= self._deadline:
            raise TimeoutError
        self._socket.setblocking(False)
        with contextlib.suppress(BlockingIOError, ssl.SSLWantReadError):
            return self._socket.recv_into(buffer)
        self.empty_at = now
        if (end := self.leave_at or self._deadline) and now >= end:
            raise TimeoutError
        self._socket.settimeout(end and end - now)
        return self._socket.recv_into(buffer)


def _events(pieces: Sequence[tuple[bytes, Arrival]]) -> Iterator[tuple[str, Arrival]]:
    """An event arrives with the piece that completes it, which is the last that the parser took."""
    taken = []

    def take() -> Iterator[bytes]:
        for piece, arrival in pieces:
            taken.append(arrival)
            yield piece

    return ((event.data, taken[-1]) for event in sseclient.SSEClient(take()).events())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
