"""Runs vLLM's own random-prompt generators, and sees which IDs they draw."""

from __future__ import annotations

import http.server
import json
import math
import subprocess
import threading
from typing import Any
from unittest import mock

from ....contract import Draw, InternalError, Unsupported
from ..compat import release
from ..compat.server import rust_binary

PYTHON = "RandomDataset"
RUST = "vllm-rs"
RUST_BUILT_IN = "vllm-rs.o200k_base"
NAMES = (PYTHON, RUST, RUST_BUILT_IN)

_O200K_ENTRIES = 200_275  # As large as the benchmark has ever declared it.
_SHORT_PROMPT = 8  # Short prompts often re-encode to fewer tokens, and so get topped up.
_RUST_PROMPTS = 64


def absent_programs() -> dict[str, str]:
    """The Rust binary ships only in wheels. One that is there and does not work is not absent."""
    return {} if rust_binary() else dict.fromkeys([RUST, RUST_BUILT_IN], f"{release.package()}-rs")


def draw(generator: str, per_entry: int, tokenizer: Any, entries: int) -> Draw:
    if generator == PYTHON:
        return Draw(_from_dataset(tokenizer, per_entry * entries))
    if generator == RUST:
        return Draw(_from_benchmark(tokenizer.name_or_path, per_entry * entries))
    return Draw(_from_benchmark("o200k_base", per_entry * _O200K_ENTRIES), "o200k_base")


def _from_dataset(tokenizer: Any, count: int) -> list[int]:
    dataset = release.find(PYTHON, "benchmarks.datasets")
    if dataset is None:
        raise Unsupported(f"{release.package()}.benchmarks.datasets.{PYTHON} cannot be imported")
    length = _SHORT_PROMPT + tokenizer.num_special_tokens_to_add()
    prompts = math.ceil(count / _SHORT_PROMPT)
    drawn: list[int] = []
    decode = tokenizer.decode

    def note_and_decode(ids: Any, *args: Any, **kwargs: Any) -> Any:
        if len(ids) > 1:  # Decoding one ID at a time is how a generator might sift them.
            drawn.extend(ids)
        return decode(ids, *args, **kwargs)

    # The dataset hands out text, from which decoding has silently dropped unassigned IDs.
    with mock.patch.object(tokenizer, "decode", note_and_decode):
        dataset(random_seed=0).sample(tokenizer, prompts, input_len=length, output_len=1)
    return drawn


def _from_benchmark(tokenizer: str, count: int) -> list[int]:
    drawn: list[int] = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/completions":
                self.send_error(404)
                return
            drawn.extend(body["prompt"] if isinstance(body["prompt"], list) else ())
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(b'data: {"choices": [{"text": "a"}]}\n\ndata: [DONE]\n\n')

        def log_message(self, *_: Any) -> None:
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        flags = {
            "host": "127.0.0.1",
            "port": server.server_port,
            "model": "recorder",
            "tokenizer": tokenizer,
            "dataset-name": "random",
            "num-prompts": _RUST_PROMPTS,
            "random-input-len": math.ceil(count / _RUST_PROMPTS) + 8,  # Less its special tokens.
            "random-output-len": 1,
            "max-concurrency": 1,
        }
        words = [f"--{name}={value}" for name, value in flags.items()]
        command = [str(rust_binary()), "bench", "serve", "--prompt-token-ids", *words]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        server.shutdown()
    if done.returncode == 2:
        refusal = done.stderr.partition("\n")[0]
        raise Unsupported(f"this vllm-rs has no such benchmark: {refusal}")
    if done.returncode:
        raise InternalError(f"vllm-rs bench exited with {done.returncode}: {done.stderr[-1000:]}")
    return drawn
