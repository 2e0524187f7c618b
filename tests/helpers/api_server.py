"""A text-only server that hands each whole body to the reference engine.

python api_server.py PORT [HABIT]
"""

import json
import os
import shlex
import sys
import threading
import time

import servers

from pytest_vllm_guards.contract import Rejected, Request
from pytest_vllm_guards.targets.http.client import free_port

ROUTES = {"/v1/completions": "completions", "/v1/chat/completions": "chat"}
MEDIA = (b"image", b"audio", b"_embeds", b"video")
LOOP = threading.Lock()


class Handler(servers.Handler):
    def do_POST(self):
        data, habit = self.rfile.read(int(self.headers["Content-Length"])), self.server.habit
        if self.path not in ROUTES:
            return self.errs() if habit == "errs-at-other-routes" else self.refuse(404, "no route")
        if habit == "dies-of-depth" and b"[" * 10_000 in data:
            os.abort()
        with LOOP:
            time.sleep(len(data) / 2**21 * (habit == "tokenizes-in-its-loop"))
        if any(each in data for each in MEDIA):
            return self.refuse(400, "this model takes only text")
        request = Request(
            data.decode(errors="surrogateescape"), form="raw", route=ROUTES[self.path]
        )
        try:
            with self.server.lock:
                reply = self.server.engine.generate(request)
        except Rejected as refusal:
            return self.refuse(400, ascii(refusal))
        choice = self.choice({}, reply.text, ()) | {"finish_reason": reply.finish_reason}
        whole = {"choices": [choice], "usage": {"prompt_tokens": reply.prompt_length}}
        return self.answer(200, json.dumps(whole).encode())


def launching(habit=""):
    port = free_port()
    return f"http://127.0.0.1:{port}", shlex.join([sys.executable, __file__, str(port), habit])


if __name__ == "__main__":
    server = servers.Server(int(sys.argv[1]), *sys.argv[2:3])
    server.RequestHandlerClass = Handler
    server.serve_forever()
