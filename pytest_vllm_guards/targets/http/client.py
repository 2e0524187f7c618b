"""One HTTP exchange, bounded in size. The kit's deadline, outside this process, bounds its time.

`http.client` follows no redirect, retries nothing, uses no proxy, and is in every interpreter.
"""

from __future__ import annotations

import contextlib
import dataclasses
import http.client
import json
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from ...support.redaction import redacted

MAX_REPLY_BYTES = 16 * 2**20
_REAL_KEY = 12  # A shorter key, such as "token", may be a word of an ordinary reply.


class BadReply(Exception):
    """The server answered, and not as an OpenAI-style server does."""


@dataclasses.dataclass(frozen=True)
class Response:
    status: int
    text: str

    def json(self) -> Any:
        return parsed(self.text)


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
        self._api_key = api_key
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"

    def call(
        self,
        path: str,
        body: bytes | None = None,
        *,
        seconds: float | None = None,
        begun: Callable[[], None] = lambda: None,
    ) -> Response:
        """On a new connection: one that the server closed while idle would look like its death."""
        kind = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
        connection = kind(self._host, self.port, timeout=seconds and 2 * seconds)
        status, data = 0, bytearray()
        with contextlib.closing(connection), _deadline(connection, seconds) as expired:
            # A server may refuse a large body, and hang up, before it has read it all.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(
                    "POST" if body else "GET", self._root + path, body, self._headers
                )
            response = connection.getresponse()
            status = response.status
            while chunk := response.read1(2**16):
                begun()
                data += chunk
                if len(data) > MAX_REPLY_BYTES:
                    raise BadReply(f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
        text = data.decode(errors="replace")
        if len(self._api_key) >= _REAL_KEY:  # Now, before a message is cut in the middle of it.
            text = redacted(text, [self._api_key])
        if seconds and expired.is_set():
            raise Late(seconds, Response(status, text))
        return Response(status, text)

    def ask(self, path: str, body: Any = None) -> dict[str, Any]:
        """The JSON object at a route that a server need not have. Empty if it has none."""
        with contextlib.suppress(BadReply):
            response = self.call(path, body and json.dumps(body).encode(), seconds=self.timeout)
            if response.status == 200 and isinstance(answer := response.json(), dict):
                return answer
        return {}

    def is_listening(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((self._host, self.port), 1):
            return True
        return False


@contextlib.contextmanager
def _deadline(
    connection: http.client.HTTPConnection, seconds: float | None
) -> Iterator[threading.Event]:
    """A socket's own time-out starts afresh with each byte of a dripping reply."""
    connection.connect()
    line, expired = connection.sock, threading.Event()
    if seconds is None:
        yield expired
        return

    def cut() -> None:
        expired.set()
        with contextlib.suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, cut)
    timer.start()
    try:
        yield expired
    except (OSError, http.client.HTTPException):
        if not expired.is_set():
            raise
    finally:
        timer.cancel()


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BadReply(f"the reply is not JSON: {text[:200]!r}") from None


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
