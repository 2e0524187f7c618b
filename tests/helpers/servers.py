"""An OpenAI-style server around the reference engine, sound or with one bad habit.

python servers.py PORT [HABIT]

It answers as vLLM does, or with the habit `sglang` as SGLang does: test_recorded_replies.py holds
it to their real replies.
A stream is one event, but for the habits `side-by-side` and `one-at-a-time`, which send each token.
The habits `rate-limit-429` and `rate-limit-503` serve `RATE` requests a second, on all routes.
"""

import base64
import collections
import contextlib
import http.server
import io
import json
import os
import shlex
import subprocess
import sys
import threading
import time

import numpy as np
import psutil

from pytest_vllm_guards.contract import Config, Rejected, Request
from pytest_vllm_guards.targets.http.client import Client, free_port
from pytest_vllm_guards.targets.reference import ReferenceTarget
from pytest_vllm_guards.targets.reference.inputs import OFFSET

KEY = "sk-a-long-and-secret-key"
SGLANG_OFFSET = "routed_experts_start_len"
NOT_FOR_THE_ENGINE = {
    "model",
    "return_token_ids",
    "stream",
    "stream_options",
    "return_routed_experts",
    "return_output_ids_in_sglext",
}
TOKEN_SECONDS = 0.003
RATE = 50


def routing_file(rows):
    np.save(file := io.BytesIO(), np.array(rows, np.int32).reshape(-1, 1, 1))
    return base64.b64encode(file.getvalue()).decode()


def sglext(body, reply):
    rows = np.array(reply.routing or (), np.int32).tobytes() * ("return_routed_experts" in body)
    ids = [reply.token_ids] * ("return_output_ids_in_sglext" in body)
    parts = {"routed_experts": base64.b64encode(rows).decode(), "output_ids": ids}
    return {name: each for name, each in parts.items() if each} or None


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        if not isinstance(body, bytes):
            headers = {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def refuse(self, status, message, parameter=None):
        error = {"message": message, "code": status}
        flat = self.server.habit == "sglang"
        self.answer(status, error if flat else {"error": {**error, "param": parameter}})

    def is_over_the_rate(self):
        server = self.server
        if not server.habit.startswith("rate-limit-"):
            return False
        with server.turn:
            server.arrivals[second := int(time.monotonic())] += 1
            over = server.arrivals[second] > RATE
        if over:
            error = {"error": {"message": "too many requests"}}
            self.answer(int(server.habit[-3:]), error, **{"Retry-After": 1})
        return over

    def do_GET(self):
        habit = self.server.habit
        if self.server.meddle(self, None) or self.is_over_the_rate():
            return
        if habit == "wants-a-key" and self.headers["Authorization"] != f"Bearer {KEY}":
            self.refuse(401, "no key")
        elif habit == "redirects-all":
            self.answer(307, b"", Location="/elsewhere")
        elif habit == "drips-its-models":
            self.drips()
        elif self.path == "/v1/models":
            owner = self.server.owner or ("sglang" if habit == "sglang" else "vllm")
            self.answer(200, {"data": [{"id": "m", "owned_by": owner, "max_model_len": 256}]})
        elif self.path == "/openapi.json" and self.server.openapi:
            self.answer(200, self.server.openapi)
        else:
            self.answer(*{"/version": (200, {"version": "1.2"})}.get(self.path, (404, {})))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, body))
        tokenizer, habit = self.server.engine.tokenizer, self.server.habit
        if self.server.meddle(self, body) or self.is_over_the_rate():
            return None
        if self.path == "/tokenize":
            return self.answer(200, {"tokens": tokenizer.encode(body["prompt"])})
        if self.path == "/detokenize":
            known = [each for each in body["tokens"] if each in tokenizer.assigned]
            return self.answer(200, {"prompt": tokenizer._encoding.decode(known)})
        routes = ["/v1/chat/completions", *["/v1/completions"] * (habit != "chat-only")]
        if self.path not in routes:
            return self.refuse(404, "no such route")
        # A habit that ends in "-all" spares no request. The others wait for a bad offset.
        action = getattr(self, habit.removesuffix("-all").replace("-", "_"), None)
        if action and (habit.endswith("-all") or body.get(OFFSET, 0) < 0):
            return action()
        if habit.endswith("-on-token-ids") and isinstance(body.get("prompt"), list):
            return getattr(self, habit.removesuffix("-on-token-ids"))()
        if habit == "tokens-only" and not isinstance(body.get("prompt"), list):
            return self.refuse(400, "there is no tokenizer")
        if habit == "crawls" and body.get("max_tokens", 0) > 1000:
            return self.crawl(body)
        if habit == "refuses-all-but-the-canary" and body.get("prompt") != "hello":
            return self.refuses()
        with self.server.turn if habit == "one-at-a-time" else contextlib.nullcontext():
            return self.complete(body)

    def complete(self, body):
        habit, chat = self.server.habit, "chat" in self.path
        params = {name: value for name, value in body.items() if name not in NOT_FOR_THE_ENGINE}
        prompt = params.pop("messages")[0]["content"] if chat else params.pop("prompt")
        if habit == "trusts-json" and (None in body.values() or body.get("nested") == 1):
            return self.errs()
        if params.pop("boost", 0) >= 2**63:
            return self.errs()
        if habit == "ignores-everything":
            prompt, params = "hello", {}
        if habit == "sglang" and SGLANG_OFFSET in params:
            offset = params.pop(SGLANG_OFFSET)
            params[OFFSET] = 0 if offset == -1 or "return_routed_experts" not in body else offset
        if isinstance(params.get("temperature"), str):  # Its schema's, so before a stream begins.
            return self.refuse(400, "temperature must be a number", "temperature")
        if habit == "asserts" and not __debug__:
            params.pop(OFFSET, None)
        if chat and not isinstance(params.get("logprobs"), bool | None):
            return self.refuse(400, "logprobs must be true or false", "logprobs")
        if chat and params.pop("logprobs", None):
            params["logprobs"] = params.pop("top_logprobs", 0)
        most = 100 if habit == "clamps-the-bias" else 1e30
        try:
            bias = params.pop("logit_bias", None)
            logits = {} if bias is None else {int(k): min(v, most) for k, v in bias.items()}
        except (AttributeError, TypeError, ValueError):
            return self.refuse(400, "logit_bias must map token IDs to numbers", "logit_bias")
        try:
            with self.server.lock:
                request = Request(prompt, params, "chat" if chat else "plain", logits)
                reply = self.server.engine.generate(request)
        except Rejected as refusal:
            name = SGLANG_OFFSET if habit == "sglang" else refusal.parameter
            if not body.get("stream"):
                return self.refuse(400, f"{name} {refusal}")
            return self.stream([{"error": {"message": f"{name} {refusal}", "code": 400}}])
        usage = {"prompt_tokens": reply.prompt_length}
        usage["completion_tokens"] = len(reply.token_ids) * (reply.completions or 1)
        end = {"finish_reason": reply.finish_reason or "length"}
        if reply.routing is not None and habit != "sglang" and not body.get("stream"):
            end["routed_experts"] = routing_file(reply.routing)
        parts = [self.choice(body, reply.text, reply.token_ids) | end]
        if body.get("stream") and habit in ("side-by-side", "one-at-a-time"):
            decode = self.server.engine.tokenizer.decode
            parts = [*(self.choice(body, decode([each]), [each]) for each in reply.token_ids), end]
        indexes = range(reply.completions or 1)
        events = [{"choices": [{**part, "index": each} for each in indexes]} for part in parts]
        events[-1]["usage"] = usage
        if habit == "sglang":
            events[-1]["sglext"] = sglext(body, reply)
        return self.stream(events) if body.get("stream") else self.answer(200, events[0])

    def choice(self, body, text, token_ids):
        message = "delta" if body.get("stream") else "message"
        choice = {message: {"content": text}} if "chat" in self.path else {"text": text}
        if body.get("return_token_ids"):
            choice["token_ids"] = token_ids
        return choice

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.end_headers()
        for number, event in enumerate(events):
            time.sleep(TOKEN_SECONDS if number else 0)
            self.wfile.write(f"data: {json.dumps(event)}\r\n\r\n".encode())
        self.wfile.write(b"data: [DONE]\r\n\r\n")

    def crawl(self, body):
        if body["max_tokens"] > 2**32:
            self.server.closing.wait()
        self.send_response(200)
        self.end_headers()
        try:
            while not self.server.closing.wait(0.05):
                self.wfile.write(b'data: {"choices": [{"text": "a"}]}\n\n')
        except OSError:
            self.server.cancelled.set()

    def refuses(self):
        self.refuse(400, f"bad {OFFSET}", OFFSET)

    def forbids(self):
        self.refuse(403, f"{OFFSET} is switched off", OFFSET)

    def errs(self):
        self.refuse(500, f"bad {OFFSET}", OFFSET)

    def wants_a_key(self):
        print("the key is", KEY, flush=True)
        self.refuse(500, f"{'.' * 1990} {self.headers['Authorization']}")

    def redirects(self):
        self.answer(307, b"", Location="/elsewhere")

    def babbles(self):
        self.answer(200, b"<html>")

    def floods(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            while True:
                self.wfile.write(b" " * 2**20)

    def drips(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            while not self.server.closing.wait(0.05):
                self.wfile.write(b" ")

    def hangs(self):
        with self.server.lock:  # For everyone, while the other routes stay green.
            self.server.closing.wait()

    def dies(self):
        if __name__ == "__main__":
            os.abort()
        self.server.shutdown()
        self.server.server_close()


class Server(http.server.ThreadingHTTPServer):
    def __init__(self, port=0, habit="", engine=None, openapi=None, meddle=None, owner=""):
        """`meddle(handler, body)` sees each request first, and returns true if it answered it."""
        super().__init__(("127.0.0.1", port), Handler)
        self.habit, self.engine, self.openapi = habit, engine or ReferenceTarget(), openapi
        self.engine.start(Config(routing=habit in ("routes", "sglang")))
        self.lock, self.closing, self.seen = threading.Lock(), threading.Event(), []
        self.cancelled, self.turn = threading.Event(), threading.Lock()
        self.arrivals, self.owner = collections.Counter(), owner
        self.meddle = meddle or (lambda handler, body: False)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*_)


@contextlib.contextmanager
def serving(habit="", **how):
    with Server(0, habit, **how) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@contextlib.contextmanager
def running(url, command):
    """The server of this command, in a process of its own."""
    with subprocess.Popen(shlex.split(command)) as server:
        try:
            while not Client(url).is_listening():
                assert server.poll() is None
                time.sleep(0.05)
            yield url
        finally:
            for each in [*psutil.Process(server.pid).children(recursive=True), server]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()


def launching(habit=""):
    """A URL, and the flag that starts its server."""
    port = free_port()
    command = shlex.join([sys.executable, __file__, str(port), habit])
    return f"http://127.0.0.1:{port}", f"--vllm-guards-launch={command}"


if __name__ == "__main__":
    time.sleep(0.1)  # So that the kit is seen to wait.
    Server(int(sys.argv[1]), *sys.argv[2:3]).serve_forever()
