"""The mock's HTTP side."""

import contextlib
import http.server
import json
import os
import select
import sys
import threading
import time

from pytest_vllm_guards.contract import Config, Rejected
from pytest_vllm_guards.contract.routes import ROUTES, USUAL_ROUTES
from pytest_vllm_guards.targets.reference import ReferenceTarget
from pytest_vllm_guards.targets.reference.parameters import OFFSET, require

from . import pooling, reading
from .model import Model
from .replies import GENERATING

MOST_BYTES = 2**20
_ROUTE_AT = {route.paths[0]: name for name, route in ROUTES.items()}
_MEDIA = (b"image", b"audio", b"_embeds", b"video")


class Exchange(http.server.BaseHTTPRequestHandler):
    """One request and its answer. A habit reads `path`, `route`, `headers`, `data` and `body`."""

    data, body = b"", None

    @property
    def habit(self):
        return self.server.habit

    @property
    def route(self):
        """Its name in `ROUTES`, or None."""
        return _ROUTE_AT.get(self.path)

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.is_taken():
            return
        if self.path == "/v1/models":
            model = {"id": "m", "owned_by": self.habit.owner or self.habit.dialect}
            adapters = [{"id": each, "parent": "m"} for each in self.habit.adapters]
            self.answer(200, {"data": [{**model, "max_model_len": self.habit.context}, *adapters]})
        elif self.path == "/openapi.json" and self.habit.openapi:
            self.answer(200, self.habit.openapi)
        elif self.path == "/version":
            self.answer(200, {"version": "1.2"})
        else:
            self.answer(404, {})

    def do_POST(self):
        self.data = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(self.data) < length:
            return
        parsed = None
        with contextlib.suppress(ValueError, RecursionError):
            parsed = json.loads(self.data.decode()) if length <= MOST_BYTES else None
        self.body = parsed if isinstance(parsed, dict) else {}
        self.server.seen.append((self.path, self.body))
        if self.is_taken():
            return
        if self.route not in (self.habit.routes or USUAL_ROUTES):
            self.refuse(404, "no such route")
        elif self.body is not parsed:
            self.refuse(400, f"the body must be a JSON object of at most {MOST_BYTES} bytes")
        else:
            self.serve()

    def is_taken(self):
        return self.server.meddle(self, self.body) or self.habit.on_request(self, self.body)

    def serve(self):
        """As a sound server does. A habit may call this too."""
        try:
            has_media = any(each in self.data for each in _MEDIA)
            require(self.habit.takes_media or not has_media, "the model", "takes only text")
            if self.route in GENERATING:
                self.generate()
            else:
                self.reply(getattr(pooling, self.route)(self))
        except Rejected as refusal:
            self.refuse(400, self.words_of(refusal), refusal.parameter)
        except RecursionError:
            self.refuse(400, "the body is nested too deeply")

    def words_of(self, refusal):
        if refusal.parameter != OFFSET:
            return str(refusal)
        return f"{reading.SGLANG_OFFSET if self.habit.dialect == 'sglang' else OFFSET} {refusal}"

    def generate(self):
        prompts, options = reading.prompts_of(self), reading.options_of(self)
        is_stream, model = self.body.get("stream"), self.server.model
        try:
            jobs = reading.jobs_of(self, prompts, options)
        except Rejected as refusal:
            if not (is_stream and self.route in ("completions", "chat")):
                raise
            self.stream([{"error": {"message": self.words_of(refusal), "code": 400}}])
            return
        shape = GENERATING[self.route](self, jobs)
        with model.seated(jobs):
            if is_stream:
                self.begin_stream()
                self.reply(*shape.opening())
            for job in jobs:
                model.prefill(job)
            self.pause(len(jobs[0].prompt) // 8)
            while unfinished := [each for each in jobs if not each.finish_reason]:
                self.pause(1)
                for job in unfinished:
                    model.step(job)
                    if is_stream:
                        self.reply(shape.event(job))
        self.reply(*(shape.closing() if is_stream else [shape.whole()]))

    def pause(self, tokens):
        """A client sends nothing more, so its connection is readable only when it has left."""
        if select.select([self.connection], [], [], self.habit.token_seconds * tokens)[0]:
            raise ConnectionError

    def reply(self, *parts):
        for part in parts:
            if isinstance(part, dict):
                self.habit.on_reply(self, part)
            if self.body.get("stream") and self.route in GENERATING:
                self.send_event(part)
            else:
                self.answer(200, part)

    # Ways to answer, for habits too. All return None.

    def answer(self, status, content, **headers):
        """`content` is bytes, or goes out as JSON."""
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
            headers = {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def refuse(self, status, message, parameter=None):
        kind = "invalid_request_error" if status < 500 else "api_error"
        error = {"message": message, "type": kind, "code": status}
        if self.route == "messages":
            self.answer(status, {"type": "error", "error": error})
        elif self.habit.dialect == "sglang":
            self.answer(status, error)
        else:
            self.answer(status, {"error": {**error, "param": parameter}})

    def begin_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.end_headers()

    def send_event(self, event):
        if isinstance(event, str):
            self.wfile.write(f"data: {event}\r\n\r\n".encode())
        else:
            name = f"event: {event['type']}\r\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\r\n\r\n".encode())

    def stream(self, events):
        self.begin_stream()
        for event in events:
            self.send_event(event)
            time.sleep(self.habit.token_seconds)
        self.send_event("[DONE]")

    def refuses(self):
        self.refuse(400, f"bad {OFFSET}", OFFSET)

    def forbids(self):
        self.refuse(403, f"{OFFSET} is switched off", OFFSET)

    def errs(self):
        self.refuse(500, f"bad {OFFSET}", OFFSET)

    def redirects(self):
        self.answer(307, b"", Location="/elsewhere")

    def babbles(self):
        self.answer(200, b"<html>")

    def floods(self):
        self.send_response(200)
        self.end_headers()
        while True:
            self.wfile.write(b" " * 2**20)

    def drips(self):
        self.send_response(200)
        self.end_headers()
        while not self.server.closing.wait(0.05):
            self.wfile.write(b" ")

    def hangs(self):
        with self.server.model.lock:  # For all that generate, while the list of models answers.
            self.server.closing.wait()

    def dies(self):
        if self.server.is_launched:
            os.abort()
        self.server.shutdown()
        self.server.server_close()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128
    is_launched = False
    """It has a process to itself."""

    def __init__(self, port, habit, engine=None, meddle=None):
        super().__init__(("127.0.0.1", port), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.habit, self.meddle = habit, meddle or (lambda exchange, body: False)
        self.engine = engine or ReferenceTarget()
        self.engine.start(Config(routing=habit.routing))
        # The reference engine's own context is fixed.
        self.engine.inputs.check_length = self._check_length
        self.engine.routes.renderer.encode = self._encode
        self.model = Model(self.engine, habit)
        self.closing, self.seen = threading.Event(), []
        self.turn = threading.Lock()
        """For habits."""

    def _check_length(self, tokens):
        most = self.habit.context - 1
        require(0 < len(tokens) <= most, "prompt", f"has 1 to {most} tokens")

    def _encode(self, text):
        require(len(text) <= 8 * self.habit.context, "prompt", "is far longer than the context")
        return self.engine.tokenizer.encode(text)

    def handle_error(self, *_):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*_)
