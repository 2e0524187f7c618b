"""How long a run takes, in imports of the engine, and how much memory the kit uses. Linux only.

python benchmarks/runs.py profiles PYTHON REPORTS [--target sglang] [--profiles core ...]
python benchmarks/runs.py large-replies

`profiles` runs all of `core`, `hardened` and `serving` with the default settings, and the guards
that `exact` adds in two parts, `replies` and `caches`. It uses the engine that the interpreter
PYTHON has, and keeps each report in the folder REPORTS. `large-replies` runs the guard `numbers`
against a server on loopback whose every completion has 15 MB.
"""

from __future__ import annotations

import argparse
import contextlib
import http.server
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from pytest_vllm_guards.contract.requirements import OF_CACHES, OF_REPLIES
from pytest_vllm_guards.isolation.launcher import linked_kit
from pytest_vllm_guards.targets.vllm.variables import quiet

# The unit of time: a plain import of the engine's entry point and of its core.
IMPORTS = {
    "vllm": "from vllm import LLM; import vllm.v1.engine.core",
    # Its server cannot be imported without stand-ins for the libraries of a GPU.
    "sglang": """
import pathlib, sys
sys.path.append(sys.argv[1])
from pytest_vllm_guards.targets.sglang import imports
imports.set_variables(pathlib.Path("cache"))
imports.supply_what_is_absent()
import sglang.srt.entrypoints.http_server, sglang.srt.managers.tp_worker
""",
}
RUNS = {
    **{each: {"profile": each} for each in ("core", "hardened", "serving")},
    "replies": {"profile": "exact", "only": ",".join(OF_REPLIES)},
    "caches": {"profile": "exact", "only": ",".join(OF_CACHES)},
}
REPLY_BYTES = 15_000_000


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the command's own process."""


def timed(command: list[str], *, exit_codes: tuple[int, ...] = (0,)) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        began, kibibytes = time.perf_counter(), 0
        environment = os.environ | quiet()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+)", status):  # One that has ended has none.
                kibibytes = int(peak[1])
            time.sleep(0.05)
    if process.returncode not in exit_codes:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}")
    return Cost(time.perf_counter() - began, kibibytes * 1024 / 1e6)


def run_guards(report: Path, **flags: str) -> tuple[Cost, str]:
    """With a count of the statuses, because a run that skips its checks is quick too."""
    words = [f"--vllm-guards-{name}={it}" for name, it in {**flags, "report": report}.items()]
    cost = timed([sys.executable, "-m", "pytest", *words], exit_codes=(0, 1))
    statuses = Counter(each["status"] for each in json.loads(report.read_bytes())["checks"])
    return cost, ", ".join(f"{count} {status}" for status, count in statuses.most_common())


def profiles(target: str, python: str, names: list[str], reports: Path) -> None:
    """The import is timed before and after each run, because a host's speed drifts."""
    reports.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        plain_import = [python, "-Wignore", "-c", IMPORTS[target], str(linked_kit(Path(scratch)))]
        timed(plain_import)  # This one reads the files from the disk.
        before = timed(plain_import).seconds
        for name in names:
            report = reports / f"{name}.json"
            flags = {"target": target, "python": python, **RUNS[name]}
            cost, statuses = run_guards(report, **flags)
            after = timed(plain_import).seconds
            unit, before = (before + after) / 2, after
            took = f"{cost.seconds / unit:.1f} imports of {unit:.1f} s"
            print(f"{name}: {took}, {cost.megabytes:.0f} MB; {statuses}", flush=True)


class Talkative(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self._send({"object": "list", "data": [{"id": "talkative", "object": "model"}]})
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/completions":
            choice = {"index": 0, "text": "a" * REPLY_BYTES, "finish_reason": "length"}
            self._send({"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}})
        else:
            self.send_error(404)

    def log_message(self, *_: Any) -> None:
        pass

    def _send(self, document: object) -> None:
        body = json.dumps(document).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # Some checks hang up.
            self.wfile.write(body)


def large_replies() -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Talkative)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    with server, tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        cost, statuses = run_guards(report, target=url, profile="hardened", only="numbers")
    # The kit sends its requests from a second process.
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"{cost.megabytes:.0f} MB, and {largest:.0f} MB in its largest process; {statuses}")


def main() -> None:
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("large-replies")
    on_an_engine = commands.add_parser("profiles")
    on_an_engine.add_argument("python", type=os.path.abspath)
    on_an_engine.add_argument("reports", type=os.path.abspath)
    on_an_engine.add_argument("--target", choices=IMPORTS, default="vllm")
    on_an_engine.add_argument("--profiles", choices=RUNS, default=list(RUNS), nargs="+")
    given = parser.parse_args()
    if given.command == "profiles":
        profiles(given.target, given.python, given.profiles, Path(given.reports))
    else:
        large_replies()


if __name__ == "__main__":
    main()
