"""The kit and Schemathesis, on the same server for the same time.

python benchmarks/against_schemathesis.py run {vllm,llama} ENGINE_PYTHON SCHEMATHESIS RECORD.json
python benchmarks/against_schemathesis.py table RECORD.json ...

docs/comparison.md describes the method.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import fault_names
import schemathesis_relay
from relay_targets import is_raw

from pytest_vllm_guards.checks.calls import Call
from pytest_vllm_guards.checks.scenario import Answer
from pytest_vllm_guards.contract import Config, Request
from pytest_vllm_guards.contract.requirements import API, HARDENED
from pytest_vllm_guards.execution.engine import Engine
from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.records import describe
from pytest_vllm_guards.runner.settings import Settings
from pytest_vllm_guards.targets.http.client import free_port

HERE = Path(__file__).resolve().parent
TOOLS = ("kit", "schemathesis")
_HANG_SECONDS = 10.0


@dataclasses.dataclass
class Turn:
    """What one tool did in its time. Restarts are on the clock; the first start is not."""

    seconds: int
    began: float = dataclasses.field(default_factory=time.monotonic)
    outcomes: Counter[str] = dataclasses.field(default_factory=Counter)
    faults: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def going(self) -> bool:
        return self.elapsed() < self.seconds

    def note(self, results: Sequence[Answer], output: str) -> None:
        if not self.going():
            return
        self.outcomes.update(each.outcome for each in results)
        if faulty := [each for each in results if fault_names.is_fault(each.outcome, each.message)]:
            sent = " | ".join(_shown(each.request) for each in results)
            seen = {"outcome": faulty[0].outcome, "message": faulty[0].message, "output": output}
            self.faults.append({"at": self.elapsed(), "sent": sent, **seen})

    def record(self, **more: Any) -> dict[str, Any]:
        used = min(self.elapsed(), self.seconds)
        return {"seconds": used, "outcomes": self.outcomes, "faults": self.faults, **more}


def _shown(call: Call) -> str:
    if isinstance(call, Request) and is_raw(call):
        return f"{call.route} {call.prompt}"
    return describe(call)


@contextlib.contextmanager
def timed(seconds: int) -> Iterator[Turn]:
    """Listens where both tools' requests pass, and keeps all that the server prints."""
    turn, exchange = Turn(seconds), Engine.send

    def noted(engine: Engine, calls: Sequence[Call], *, followed: bool = False) -> list[Answer]:
        process = engine._process
        printed, take = [], process.take_output

        def kept() -> str:
            printed.append(take())
            return printed[-1]

        with mock.patch.object(process, "take_output", kept):
            results = exchange(engine, calls, followed=followed)
        turn.note(results, "".join(printed))
        return results

    # The kit cuts the middle from a flood, and with it the traceback of a long request.
    whole = mock.patch("pytest_vllm_guards.isolation.process.MAX_OUTPUT_BYTES", 2**22)
    with whole, mock.patch.object(Engine, "send", noted):
        yield turn


def kit_turn(conductor: Conductor, seconds: int) -> dict[str, Any]:
    engine = conductor.describe()
    fields = {k: v for k, v in engine.fields.items() if not schemathesis_relay.FETCHES.search(k)}
    engine = dataclasses.replace(engine, fields=fields)
    results = []
    with timed(seconds) as turn:
        one_server = (Config(), Config(task="chat"), Config(task="pooling"))
        checks = [each for each in catalogue(HARDENED + API, engine) if each.config in one_server]
        random.Random(0).shuffle(checks)  # The time may not be enough for all of them.
        for check in checks:
            result = conductor.result(check, checks, engine)
            if not turn.going():
                break
            results.append(result)
    failed = [
        {name: getattr(each, name) for name in ("id", "outcome", "sent", "got", "reason")}
        for each in results
        if each.status in ("failed", "error")
    ]
    return turn.record(checks=[len(results), len(checks)], failed=failed)


def schemathesis_turn(
    conductor: Conductor, program: str, seconds: int, seed: int
) -> dict[str, Any]:
    def engine() -> Engine:
        return conductor.pool.get(Config())

    model = schemathesis_relay.fetch(engine(), "/v1/models")["data"][0]["id"]
    document = schemathesis_relay.prepared(
        schemathesis_relay.fetch(engine(), "/openapi.json"), model
    )
    with timed(seconds) as turn:
        printed = schemathesis_relay.run(
            program, engine, document, seconds=seconds, seed=seed, going=turn.going
        )
    return turn.record(printed=printed, document=document)


def conductor_for(given: argparse.Namespace, scratch: Path) -> Conductor:
    python = given.python
    if given.server == "vllm":
        options = {"frontend": "python", "engine_args": given.engine_args}
        target, settings = "Served", Settings("vllm", python, options)
    else:
        model, port = scratch / "tiny.gguf", free_port()
        subprocess.run([sys.executable, HERE.parent / "examples/tiny_gguf.py", model], check=True)
        words = [python, "-X", "faulthandler", "-m", "llama_cpp.server", "--model", model]
        launch = shlex.join(map(str, [*words, "--host", "127.0.0.1", "--port", port]))
        options = {"dialect": "openai", "vocab_size": 384}
        target = "Launched"
        settings = Settings(f"http://127.0.0.1:{port}", options=options, launch=launch)
    settings = dataclasses.replace(settings, timeout=_HANG_SECONDS, seed=given.seed)
    return Conductor(settings, Location("relay_targets", target, (str(HERE),)), lambda line: None)


def run(given: argparse.Namespace) -> None:
    record = json.loads(given.record.read_text()) if given.record.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        conductor = conductor_for(given, Path(scratch))
        with contextlib.closing(conductor.pool):
            for tool in given.tools:
                if tool == "kit":
                    record[tool] = kit_turn(conductor, given.seconds)
                else:
                    record[tool] = schemathesis_turn(
                        conductor, given.schemathesis, given.seconds, given.seed
                    )
                given.record.write_text(json.dumps(record, indent=1))
                conductor.pool.end_all()
    table(given.record)


def table(path: Path) -> None:
    print(f"# {path.stem}")
    for tool, turn in json.loads(path.read_text()).items():
        by_name: dict[str, list[dict[str, Any]]] = {}
        for each in turn["faults"]:
            name = fault_names.name_of(each["outcome"], each["message"], each["output"])
            by_name.setdefault(name, []).append(each)
        real = [each for name, each in by_name.items() if fault_names.STAND_IN not in name]
        fatal = sum(any(each["outcome"] != "errored" for each in same) for same in real)
        first = f"{real[0][0]['at']:.1f} s" if real else "none"
        print(f"{tool}: {len(real)} faults, {fatal} fatal; the first: {first}")
        print(f"  {sum(turn['outcomes'].values())} requests in {turn['seconds']:.0f} s", end=": ")
        print(turn["outcomes"])
        if "checks" in turn:
            wrong = sum(each["outcome"] == "accepted" for each in turn["failed"])
            print("  {} of {} checks ran;".format(*turn["checks"]), wrong, "wrongly accepted")
        for name, same in by_name.items():
            outcomes = dict(Counter(each["outcome"] for each in same))
            print(f"  {same[0]['at']:5.1f} s  {name}  {outcomes}")
            print(f"           {min((each['sent'] for each in same), key=len)[:300]!a}")


def main() -> None:
    parser = argparse.ArgumentParser(description="The kit against Schemathesis.")
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser("run", help="give each tool its turn on one server")
    running.add_argument("server", choices=["vllm", "llama"])
    running.add_argument("python", type=os.path.abspath, help="the engine's interpreter")
    running.add_argument("schemathesis", type=os.path.abspath, help="the path of its program")
    running.add_argument("record", type=Path, help="the JSON file to write or add to")
    running.add_argument("--seconds", type=int, default=90, help="for each tool")
    running.add_argument("--seed", type=int, default=0)
    running.add_argument("--engine-args", type=json.loads, default={}, help="for vLLM, as JSON")
    running.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    commands.add_parser("table", help="print records").add_argument("records", type=Path, nargs="+")
    given = parser.parse_args()
    if given.command == "run":
        run(given)
    else:
        for record in given.records:
            table(record)


if __name__ == "__main__":
    main()
