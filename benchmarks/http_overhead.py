"""What the kit adds to an HTTP case, against a bare urllib3 loop over the same requests.

python benchmarks/http_overhead.py
"""

from __future__ import annotations

import contextlib
import http.server
import json
import multiprocessing
import statistics
import time

import urllib3

from pytest_vllm_guards.contract import Config, Request
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.lookup import URL_TARGET
from pytest_vllm_guards.runner.settings import Settings

CASES, ROUNDS = 200, 7
PARAMS = {"max_tokens": 2, "temperature": 0}
REPLY = json.dumps({"data": [{"id": "m"}], "choices": [{"text": "a"}]}).encode()


class Instant(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # So that urllib3 keeps its connection, which the kit does not.

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY))

    do_GET = do_POST


def main() -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Instant)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    conductor = Conductor(Settings(url), URL_TARGET, lambda line: None)
    pool, kit, bare = urllib3.PoolManager(retries=False), [], []
    with contextlib.closing(conductor.pool):
        engine = conductor.pool.get(Config())
        for _ in range(ROUNDS):
            began = time.perf_counter()
            for _ in range(CASES):
                engine.send([Request("a case", PARAMS)])
            middle = time.perf_counter()
            for prompt in ("a case", "hello") * CASES:  # Each case has its canary.
                body = {"model": "m", "return_token_ids": True, "prompt": prompt, **PARAMS}
                pool.request("POST", f"{url}/v1/completions", json=body).json()
            kit.append((middle - began) / CASES * 1e3)
            bare.append((time.perf_counter() - middle) / CASES * 1e3)
    ours, theirs = statistics.median(kit), statistics.median(bare)
    print(f"a case and its canary: kit {ours:.2f} ms, urllib3 {theirs:.2f} ms")
    print(f"{ours - theirs:.2f} ms more, {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
