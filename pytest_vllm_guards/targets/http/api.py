"""Puts requests to a server's routes."""

from __future__ import annotations

import concurrent.futures
import copy
import dataclasses
import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ...contract import Busy, InternalError, Rejected, Reply, Request, Unsupported
from ...contract.routes import ID, MODEL, ROUTES
from .client import LARGE_BYTES, Client, Late, Response
from .dialects import Dialect, TokenRoute
from .failures import NOT_IMPLEMENTED, NotImplementedThere, Refusal, UnexplainedError
from .leaving import hang_up
from .replies import progress, read_cancelled, read_reply

BROKEN = "\ufffd"
_CHAT = "/v1/chat/completions"
_STAGGER_SECONDS, _STREAM_SECONDS = 0.002, 1.0
_PATIENCE_SECONDS = 3.0  # With a costly request. Closing its connection cancels it.
_WATCH_SECONDS, _NO_SUCH_PATH = 0.02, (404, 405, NOT_IMPLEMENTED)
# Large replies are read in turn, and by one thread, because each thread keeps the memory it frees.
_ONE_READER = concurrent.futures.ThreadPoolExecutor(1)


@dataclasses.dataclass(frozen=True)
class Api:
    client: Client
    dialect: Dialect
    model: str
    steer: Callable[[Request], Mapping[str, Any]]
    """Gives the fields that stand for a request's logits, drafts and embeddings."""
    chat_only: bool = False
    paths: dict[str, str] = dataclasses.field(default_factory=dict)
    """Where the server has each route, as far as that is known."""
    babbles: bool = False
    """The model says broken UTF-8, as one with random weights does."""

    def generate(self, request: Request, **how: Any) -> Reply:
        """`how` goes to `Client.call`."""
        if request.costly:
            how["seconds"] = min(_PATIENCE_SECONDS, self.client.timeout / 2)
        try:
            began = time.monotonic()
            response = self._left(request) if request.hang_up else self._sent(request, **how)
            ended = time.monotonic()
            reply = response if isinstance(response, Reply) else self._read(response, request)
            return dataclasses.replace(reply, seconds=ended - began, pending=(began, ended))
        except Late as late:
            if not request.costly:
                raise
            return read_cancelled(late.response)
        except NotImplementedThere as error:
            # A server need not have these routes. So llama.cpp refuses one that is switched off.
            if request.is_body or request.route or self.written(request)[0] == _CHAT:
                raise Rejected(str(error)) from None
            raise
        except UnexplainedError as error:
            raise self._explained(request, error, how) from None
        except Refusal as refusal:
            refusal.doubtful = refusal.error_type in self.dialect.catch_alls
            words = f"{refusal.parameter} {refusal}"
            for name in request.params:  # The checks know a parameter by the kit's name for it.
                if name in self.dialect.names and self.dialect.names[name] in words:
                    refusal.parameter = name
            raise

    def _explained(self, request: Request, error: Exception, how: Mapping[str, Any]) -> Exception:
        """With no stream, the same request gets a status that says whose error it is."""
        params = {name: each for name, each in request.params.items() if "stream" not in name}
        whole = dataclasses.replace(request, params=params, stream=False, hang_up="")
        if whole != request:
            try:
                self.generate(whole, seconds=how.get("seconds"))
            except (Busy, Rejected) as answer:
                return answer
        return error

    def _read(self, response: Response, request: Request) -> Reply:
        try:
            if response.size <= LARGE_BYTES:
                return read_reply(response, request, self.dialect)
            answer = _ONE_READER.submit(_read_apart, response, request, self.dialect).result()
            if isinstance(answer, Exception):
                raise answer
            return answer
        except InternalError as error:
            # Not every route can be steered. Broken text that was not sent is the model's.
            generates = request.is_body and ROUTES[request.route].length
            if (
                self.babbles
                and generates
                and BROKEN in str(error)
                and self._body(request).isascii()
            ):
                # A check that asks for broken text reads the status.
                return Reply(text=BROKEN, finish_reason="stop", status=500)
            raise

    def _body(self, request: Request) -> bytes:
        own = {"model": self.model}
        steering = dict(self.steer(request)) if ROUTES[request.route].length else {}
        if request.form == "json":
            return json.dumps({**own, **steering, **request.params}).encode()
        text = str(request.prompt).replace(MODEL, json.dumps(own)[1:-1])
        if steering:
            text = text.replace('{"model"', f'{json.dumps(steering)[:-1]}, "model"', 1)
        return text.encode(errors="surrogateescape")

    def _sent(self, request: Request, **how: Any) -> Response:
        """A whole body's route is looked for at each of its paths, until one of them answers."""
        if request.is_body and ID in (path := ROUTES[request.route].paths[0]):
            name = quote(str(request.params["id"]), safe="")
            return self.client.exchange(path.replace(ID, name), **how)
        if not request.is_body or request.route in self.paths:
            return self.client.exchange(*self.written(request), **how)
        for path in ROUTES[request.route].paths:
            response = self.client.exchange(path, self._body(request), **how)
            if response.status not in _NO_SUCH_PATH:
                self.paths[request.route] = path
                break
        return response

    def _left(self, request: Request) -> Reply | Response:
        brief = dataclasses.replace(request, params={"max_tokens": 1}, hang_up="", stream=False)
        if request.is_body:
            brief = Request("", ROUTES[request.route].probe, "json", route=request.route)
        return hang_up(
            self.client,
            self.written(request),
            request.hang_up,
            lambda: self._sent(brief),
            lambda so_far: progress(so_far, request, self.dialect),
        )

    def generate_batch(
        self, requests: Sequence[Request], *, at_once: bool = False
    ) -> list[Reply | Exception]:
        """In order. Each is sent whole before the next, and unless `at_once` a stream has begun.

        Those behind a costly request are sent again until it ends, and give their slowest reply.
        """
        futures: list[concurrent.futures.Future[Reply | Exception]] = []

        def answer(request: Request, steps: threading.Semaphore) -> Reply | Exception:
            try:
                replies = [self.generate(request, on_progress=steps.release)]
                watches = requests[0].costly and request is not requests[0]
                while watches and concurrent.futures.wait(futures[:1], _WATCH_SECONDS).not_done:
                    replies.append(self.generate(request))
                return max(replies, key=lambda each: each.seconds or 0)
            except Exception as error:
                return error
            finally:
                steps.release(2)

        with concurrent.futures.ThreadPoolExecutor(len(requests)) as threads:
            for request in requests:
                futures.append(threads.submit(answer, request, steps := threading.Semaphore(0)))
                steps.acquire()
                streams = request.stream or request.params.get("stream") is True
                steps.acquire(
                    timeout=_STREAM_SECONDS if streams and not at_once else _STAGGER_SECONDS
                )
        return [each.result() for each in futures]

    def written(self, request: Request) -> tuple[str, bytes]:
        """The route and the body. NaN and infinities go out as Python's servers read them."""
        if request.is_body:
            path = self.paths.get(request.route, ROUTES[request.route].paths[0])
            return path, self._body(request)
        if self.chat_only or any(each in request.params for each in self.dialect.chat_only):
            text = request.prompt if isinstance(request.prompt, str) else "hello"
            request = dataclasses.replace(request, prompt=text, form="chat")
        chat = request.form == "chat"
        dialect = dataclasses.replace(self.dialect, **self.dialect.on_chat if chat else {})
        for name, route in dialect.routed.items():
            if name in request.params:
                if chat:
                    raise Unsupported(f"the server takes no {name} on chat")
                request = dataclasses.replace(request, route=route)
        body: dict[str, Any] = {"model": request.adapter or self.model}
        if chat:
            body["messages"] = [{"role": "user", "content": request.prompt}]
        else:
            body["prompt"] = request.prompt
        if request.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        params: dict[str, Any] = {}
        for name in request.params:
            params |= copy.deepcopy(dict(dialect.companions.get(name, {})))
        embedded = {}
        for name, value in {**params, **request.params}.items():
            if name in dialect.embedded and _is_json(value):
                embedded[json.dumps(f"\0{name}")], value = value, f"\0{name}"
            if chat and name == "logprobs":
                body["logprobs"], name = True, "top_logprobs"
            _put(body, dialect.names.get(name, name), value)
        body |= self.steer(request)
        if request.route:
            special = dialect.token_routes[request.route]
            route, body = special.path, _for_a_token_route(body, special)
        else:
            route = _CHAT if chat else "/v1/completions"
            if body.get("echo") is not True:  # Asked for IDs, vLLM echoes those and not the text.
                body = {**dialect.extras, **body}
        text = json.dumps(body)
        for placeholder, value in embedded.items():
            text = text.replace(placeholder, value)
        return route, text.encode(errors="backslashreplace")


def _read_apart(response: Response, request: Request, dialect: Dialect) -> Reply | Exception:
    """An error comes without its traceback and its context, which hold the whole body."""
    try:
        return read_reply(response, request, dialect)
    except Exception as error:
        error.__context__ = None
        return error.with_traceback(None)


def _is_json(text: Any) -> bool:
    """Other text would break the whole body, and so reach no grammar. It goes as a string."""
    try:
        json.loads(text)
    except (ValueError, TypeError):
        return False
    except RecursionError:
        pass
    return True


def _put(body: dict[str, Any], path: str, value: Any) -> None:
    *parents, last = path.split(".")
    place: Any = body
    for parent in parents:
        place = place[0] if parent == "0" else place.setdefault(parent, {})
    place[last] = value


def _for_a_token_route(body: dict[str, Any], route: TokenRoute) -> dict[str, Any]:
    if "logprobs" in body:
        body |= route.with_logprobs
    prompt = body.pop("prompt")
    body = {route.names.get(name, name): value for name, value in body.items()}
    outer = {name: body.pop(name) for name in route.beside if name in body}
    if steering := [name for name in body if name.endswith("_xargs")]:
        body["extra_args"] = body.pop(steering[0])
    place = route.text if isinstance(prompt, str) and route.text else route.token_ids
    return {**outer, place: prompt, "sampling_params": body}
