"""Runs every guard on the releases, forks and servers, and writes docs/results.md.

python benchmarks/results.py {core,hardened,serving,replies,caches} ENGINES REPORTS [ROW ...]

ENGINES is the folder that .ci/run and .ci/plugins fill; other releases are installed there. A row
whose complete report is in the folder REPORTS is not run again. Rows that are not named stay as
they are on the page. With no ROW it runs each minor release of vLLM that the kit supports.
`replies` and `caches` are the two kinds of guard that `exact` adds.
"""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from pytest_vllm_guards.contract.requirements import CORE, HARDENED, OF_CACHES, OF_REPLIES, SERVING
from pytest_vllm_guards.targets.environment import make_environment
from pytest_vllm_guards.targets.http.client import free_port

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "results.md"
BEGIN, END = "<!-- table -->\n", "<!-- end -->\n"
PARTS_OF_EXACT = {"replies": OF_REPLIES, "caches": OF_CACHES}
TABLES = (CORE, HARDENED, SERVING, OF_REPLIES, OF_CACHES)

# The last of each minor release.
RELEASES = ["0.23.0", "0.24.0", "0.25.1", "0.26.0", "0.27.1", *(f"0.{n}.0" for n in range(28, 37))]
NEWEST = RELEASES[-1]
GUARDED = f"vLLM {NEWEST} with `guarded_vllm`, no Rust binary"

# The environment, the target, and its options.
ROWS = {
    **{f"vLLM {each}": (f"vllm-{each}", "vllm", "") for each in RELEASES},
    f"vLLM {NEWEST}, Python server": (f"vllm-{NEWEST}", "vllm", "frontend=python"),
    f"vLLM {NEWEST}, Rust server": (f"vllm-{NEWEST}", "vllm", "frontend=rust"),
    GUARDED: (f"vllm-{NEWEST}-guarded", "vllm", ""),
    "aphrodite-engine 0.24.1": ("aphrodite-engine-0.24.1", "vllm", "package=aphrodite"),
    "sendnn-inference 2.6.3": ("vllm-0.28.0-sendnn", "examples.sendnn_target:Sendnn", ""),
    "vllm-ascend 0.23.0": ("vllm-0.23.0-ascend", "examples.ascend_target:Ascend", ""),
    "SGLang 1.0.1": ("sglang-1.0.1", "sglang", ""),
    "llama-server": ("llama", "llama-server", ""),
    "llama-cpp-python": ("llama-python", "python -m llama_cpp.server", "vocab_size=384"),
    "Ollama 0.24.0": ("ollama", "ollama", ""),
}


def run(profile: str, row: str, engines: Path, report: Path) -> None:
    name, target, options = ROWS[row]
    programs = engines / name / "bin"
    only = PARTS_OF_EXACT.get(profile)
    flags = [f"profile={'exact' if only else profile}", "timeout=10", f"report={report}"]
    flags += [f"option={each}" for each in options.split()]
    if only:
        flags += [f"only={','.join(only)}", f"repro={report.with_suffix('')}"]
    if name == "ollama":
        script, port = ROOT / "examples" / "tiny_ollama.py", free_port()
        words = [sys.executable, script, report.with_name("ollama"), port, programs / target]
        flags += [f"target=http://127.0.0.1:{port}", f"launch={shlex.join(map(str, words))}"]
    elif name.startswith("llama"):
        model, port = report.with_name("tiny.gguf"), free_port()
        subprocess.run([sys.executable, ROOT / "examples" / "tiny_gguf.py", model], check=True)
        where = shlex.join(["--model", str(model), "--host", "127.0.0.1", "--port", str(port)])
        flags += [f"target=http://127.0.0.1:{port}"]
        flags += [f"launch={shlex.quote(str(programs))}/{target} {where}"]
    else:
        if row == GUARDED:
            guard(make_environment(programs.parent, f"vllm=={NEWEST}"))
        elif target in ("vllm", "sglang"):
            make_environment(programs.parent, "==".join(name.rsplit("-", 1)))
        flags += [f"target={target}", f"python={programs / 'python'}"]
    command = [sys.executable, "-m", "pytest", "-q", *(f"--vllm-guards-{each}" for each in flags)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    print(row, done.stdout.splitlines()[-1:], done.stderr, flush=True)


def guard(python: Path) -> None:
    plugin = ROOT / "examples" / "guarded_vllm"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", plugin], check=True)
    for binary in python.parents[1].glob("lib/*/site-packages/vllm/vllm-rs"):
        binary.unlink()


def complete_report(file: Path) -> dict[str, Any] | None:
    report: dict[str, Any] | None = json.loads(file.read_bytes()) if file.exists() else None
    return report if report and report["complete"] else None


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table(old: str, guards: tuple[str, ...], row: str, report: dict[str, Any]) -> str:
    """The old table, with this row in its place."""
    failed = Counter(each["guard"] for each in report["checks"] if each["status"] == "failed")
    verdicts = [(report["guards"][each]["verdict"], failed[each]) for each in guards]
    lines = {each.split("|")[1].strip(): each for each in old.strip().splitlines()}
    lines[row] = line(row, *(f"{word} ({count})" if count else word for word, count in verdicts))
    head = [line("Engine", *(f"`{each}`" for each in guards)), line(*["---"] * (len(guards) + 1))]
    return "\n".join([*head, *(lines[each] for each in ROWS if each in lines)]) + "\n"


def write_row(row: str, report: dict[str, Any]) -> None:
    before, _, rest = PAGE.read_text().partition(BEGIN)
    old, _, after = rest.partition(END)
    tables = [
        table(text, guards, row, report) if guards[0] in report["guards"] else f"{text.strip()}\n"
        for text, guards in zip(old.split("\n\n"), TABLES, strict=True)
    ]
    PAGE.write_text(before + BEGIN + "\n".join(tables) + END + after)


def main() -> None:
    profile, engines, folder = sys.argv[1], *(Path(each).absolute() for each in sys.argv[2:4])
    folder.mkdir(parents=True, exist_ok=True)
    for row in sys.argv[4:] or [f"vLLM {each}" for each in RELEASES]:
        file = folder / f"{row}.{profile}.json"
        if not complete_report(file):
            run(profile, row, engines, file)
        write_row(row, complete_report(file) or sys.exit(f"the run of {row} is incomplete"))


if __name__ == "__main__":
    main()
