"""A server whose model is a hash of all that it has read, with slots, a prefix cache and adapters.

python traffic.py PORT [HABIT]
"""

import hashlib
import http.server
import json
import os
import select
import shlex
import sys
import threading

BLOCK, SLOTS, CONTEXT, TOKEN_SECONDS = 8, 4, 512, 0.002


def mixed(state, *more):
    return int(hashlib.md5(repr((state, *more)).encode()).hexdigest()[:8], 16)


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        adapters = [{"id": each, "parent": "base"} for each in ("one", "two")]
        base = {"id": "base", "owned_by": "vllm", "max_model_len": CONTEXT}
        listing = {"data": [base, *adapters]}
        self.answer(*((200, listing) if self.path == "/v1/models" else (404, {})))

    def do_POST(self):
        data = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(data) < length:
            return None
        if self.path != "/v1/completions":
            return self.answer(404, {})
        server, self.body, self.said = self.server, json.loads(data), []
        server.slots.acquire()
        server.running.append(self)
        try:
            return self.generate()
        except ConnectionError:
            self.left()
        finally:
            server.running.remove(self)
            server.slots.release()

    def left(self):
        habit = self.server.habit
        if habit == "dies-of-an-early-hang-up" and not self.said:
            os.abort()
        if habit == "keeps-the-slot":
            threading.Event().wait()
        if habit == "a-hang-up-spoils-a-neighbour":
            self.server.running[0].state += 1

    def pause(self, tokens=1):
        if select.select([self.connection], [], [], TOKEN_SECONDS * tokens)[0]:
            raise ConnectionError

    def prefill(self, prompt):
        server, body, habit = self.server, self.body, self.server.habit
        self.state, cached = mixed(body["model"]), 0
        owner = [
            body["model"] * (habit != "shares-between-adapters"),
            habit != "shares-between-salts" and body.get("cache_salt"),
        ]
        for end in range(BLOCK, len(prompt) + BLOCK, BLOCK):
            start = end - BLOCK if habit == "keys-by-one-block" else 0
            key = repr((owner, end, prompt[start:end]))
            cached += BLOCK * (key in server.cache and end <= len(prompt))
            self.state = mixed(self.state, prompt[end - BLOCK : end])
            if end <= len(prompt):
                self.state = server.cache.setdefault(key, self.state)
        self.pause(len(prompt) // BLOCK)
        return cached

    def next_letter(self):
        habit, others = self.server.habit, [it for it in self.server.running if it is not self]
        bodies, name = [each.body for each in others], self.body.get("request_id")
        spoiled = {
            # As rounding does: it depends on the batch, and seldom turns a token.
            "noisy": others and mixed(self.state, len(others)) % 40 == 0,
            "mixes-adapters": any(each["model"] != self.body["model"] for each in bodies),
            "leaks-a-penalty": any("presence_penalty" in each for each in bodies),
            "mixes-ids": name and any(each.get("request_id") == name for each in bodies),
            "pads-wrongly": any(len(it["prompt"]) > 3 * len(self.body["prompt"]) for it in bodies),
        }
        self.state = mixed(self.state, bool(spoiled.get(habit)))
        return chr(ord("a") + self.state % 26)

    def generate(self):
        body, stream = self.body, self.body.get("stream")
        if stream:
            self.send_response(200)
            self.end_headers()
        usage = {"prompt_tokens_details": {"cached_tokens": self.prefill(body["prompt"])}}
        for _ in range(body["max_tokens"]):
            self.pause()
            self.said.append(self.next_letter())
            if stream:
                self.event({"choices": [{"text": self.said[-1]}]})
        end = {"text": "" if stream else "".join(self.said), "finish_reason": "length"}
        last = {"choices": [end], "usage": usage | {"completion_tokens": len(self.said)}}
        return self.event(last) if stream else self.answer(200, last)

    def event(self, content):
        self.wfile.write(f"data: {json.dumps(content)}\n\n".encode())


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port, habit=""):
        super().__init__(("127.0.0.1", port), Handler)
        self.habit, self.slots, self.running = habit, threading.Semaphore(SLOTS), []
        self.cache = {}


def launching(habit=""):
    """A URL, and the command that starts its server."""
    from pytest_vllm_guards.targets.http.client import free_port

    port = free_port()
    return f"http://127.0.0.1:{port}", shlex.join([sys.executable, __file__, str(port), habit])


if __name__ == "__main__":
    Server(int(sys.argv[1]), *sys.argv[2:3]).serve_forever()
