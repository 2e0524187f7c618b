"""One HTTP exchange, bounded in size. The kit's deadline, outside this process, bounds its time.

`http.client` follows no redirect, retries nothing, uses no proxy, and is in every interpreter.
"""

from __future__ import annotations

import bisect
import codecs
import contextlib
import http.client
import io
import json
import re
import socket
import ssl
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...contract import EngineDied, InternalError, Rejected
from ...support.redaction import redacted
from .failures import BadReply, NotImplementedThere, failure, parsed

LARGE_BYTES, MAX_REPLY_BYTES = 2**20, 16 * 2**20
_REAL_KEY = 12  # A shorter key, such as "token", may be a word of an ordinary reply.
_JSON, _EVENTS = "application/json", "text/event-stream"
_ANTHROPIC = {"anthropic-version": "2023-06-01"}  # Its API demands this, and so does LMDeploy.
_VERSION = re.compile(r"/v\d+[a-z\d]*$")
_HUNG_UP = (BrokenPipeError, ConnectionResetError, ssl.SSLEOFError, ssl.SSLZeroReturnError)


class Arrival(NamedTuple):
    """Bounds on when some bytes came. Reading them late widens the bounds, and they still hold."""

    earliest: float
    latest: float


class Response:
    """As far as it has come. A large body waits in a file, since a batch may bring many at once."""

    def __init__(self, secrets: Sequence[str] = ()) -> None:
        self.status, self.media_type, self.size = 0, "", 0
        """The status is 0 until the response begins."""
        self.retry_after: str | None = None
        self._secrets = secrets
        self._ends: list[int] = []
        self._arrivals: list[Arrival] = []
        self._body = tempfile.SpooledTemporaryFile(LARGE_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._body.close)

    def add(self, piece: bytes, arrival: Arrival) -> None:
        self.size += self._body.write(piece)
        self._ends.append(self.size)
        self._arrivals.append(arrival)
        if self.size > MAX_REPLY_BYTES:
            raise BadReply(f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")

    @property
    def text(self) -> str:
        return self._decoded(self._bytes())

    @property
    def is_json(self) -> bool:
        return self.media_type == _JSON

    @property
    def is_stream(self) -> bool:
        """A server that does not name either type may send events too."""
        return self.media_type == _EVENTS or any(self.events())

    def events(self) -> Iterator[tuple[str, Arrival]]:
        """The data of each server-sent event that a blank line has ended, and when that came."""
        lines = [] if self.is_json else self._bytes().splitlines(keepends=True)
        data: list[bytes] = []
        end = 0
        for line in lines:
            end += len(line)
            name, _, value = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n").partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
            elif data and line[0] in b"\r\n":
                arrival = self._arrivals[bisect.bisect_left(self._ends, end)]
                yield self._decoded(b"\n".join(data)), arrival
                data = []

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
        if isinstance(error, Rejected | NotImplementedThere) or self.status <= 401:
            return {}
        raise error

    def _bytes(self) -> bytes:
        self._body.seek(0)
        return self._body.read()

    def _decoded(self, data: bytes) -> str:
        """The key is removed now, before a message is cut in the middle of it."""
        return redacted(data.removeprefix(codecs.BOM_UTF8).decode(errors="replace"), self._secrets)


class Late(TimeoutError):
    def __init__(self, seconds: float, response: Response) -> None:
        super().__init__(f"no whole reply in {seconds:g} s")
        self.response = response


class Client:
    def __init__(self, url: str, api_key: str = "", timeout: float = 30.0) -> None:
        parts, self.timeout = urlsplit(url), timeout
        self._secure = parts.scheme == "https"
        self._host, self.port = parts.hostname or "", parts.port or (80, 443)[self._secure]
        self.bases = _bases(parts.path.rstrip("/"))
        self.base = self.bases[0]
        """The path that stands for `/v1`. The other routes are beside it."""
        self._secrets = [api_key] if len(api_key) >= _REAL_KEY else []
        self._headers = {"Content-Type": _JSON}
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
        response = Response(self._secrets)
        try:
            connection.connect()
            line = _Line(connection.sock, deadline)
            # A server may refuse a large body, and hang up, before it has read it all.
            with contextlib.suppress(*_HUNG_UP):
                headers = {**self._headers, **({"Content-Length": str(len(body))} if body else {})}
                if path == "/v1/messages":
                    headers |= _ANTHROPIC
                sent = body[: len(body) // 2] if cut and body else body
                method = "GET" if body is None else "POST"
                connection.request(method, self._located(path), sent, headers)
            on_progress()
            if (pause := patience()) is not None:
                line.leave_at = time.monotonic() + pause
            incoming = _final_response(line)
            response.status, response.media_type = (
                incoming.status,
                incoming.headers.get_content_type(),
            )
            response.retry_after = incoming.getheader("Retry-After")
            while piece := incoming.read1(2**16):
                response.add(piece, Arrival(line.empty_at, time.monotonic()))
                on_progress()
                if until and until(response):
                    raise TimeoutError
        except TimeoutError:
            if not (seconds or until):
                raise
            raise Late(seconds or 0, response) from None
        finally:
            connection.close()
        return response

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

    def _located(self, path: str) -> str:
        if path.startswith("/v1/"):
            return self.base + path.removeprefix("/v1")
        return _VERSION.sub("", self.base) + path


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


def _bases(path: str) -> list[str]:
    """Where the API of a URL with this path may be, the likelier first."""
    if not path or path.endswith("/v1"):
        return [path or "/v1"]
    return [path, f"{path}/v1"] if _VERSION.search(path) else [f"{path}/v1", path]


def _final_response(line: _Line) -> http.client.HTTPResponse:
    """Of the interim responses, `http.client` passes over only 100."""
    response = http.client.HTTPResponse(line)  # type: ignore[arg-type]
    response.begin()
    while 102 <= response.status < 200:
        response.headers = None  # type: ignore[assignment]  # Or it would not begin again.
        response.begin()
    return response


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
