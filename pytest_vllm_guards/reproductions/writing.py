"""Writes a finding's script in the most portable form that shows the fault, and its bug report."""

from __future__ import annotations

import ast
import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from ..contract import Config, Description, Unsupported
from ..contract.requirements import STALL
from ..errors import GuardsError
from ..execution.canaries import plain_request
from ..execution.pool import Pool
from ..findings.grouping import Failure
from ..isolation.launcher import Launcher
from ..isolation.scripts import run_script, spelled
from ..isolation.watch import RAN_AWAY
from ..report import pages
from ..report.model import Finding, Report
from ..support.text import one_line
from . import folder
from .literals import literal

RUN_PYTEST = "import pytest, sys; sys.exit(10 + pytest.main(sys.argv[1:]))"
"""For `python -c`. A mere 1 could also be Python's own, for a module that does not import."""

_TEMPLATES = Path(__file__).with_name("templates")
_HANG_SECONDS = 5.0
_SIGNS_OF_FATAL_HARM = (
    "afterwards is failed",
    "afterwards is rejected",
    "TimeoutError",
    "no answer",
)
_NOTES = {
    "server": "It needs a running server, and only the standard library.",
    "library": "It was not seen through a server, so this script calls the engine's LLM class.",
    "kit": "No plain client was seen to show it, so this script runs the kit's own check.",
    "stand-in": "It needs a stand-in to show (for the model, the drafter or the caller), so this "
    "script runs the kit's own check.",
    "unseen": "This script was not seen to show the fault.",
}


class Writer:
    def __init__(
        self, pool: Pool, launcher: Launcher, engine: Description, report: Report, start: Path
    ) -> None:
        """`start` is the folder in which the run's commands work."""
        self._pool, self._engine, self._report, self._start = pool, engine, report, start
        self._launcher = launcher
        self._scripts = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_TEMPLATES),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        self._scripts.filters |= {"literal": literal, "comment": _comment}

    def write(self, finding: Finding, failures: Sequence[Failure], into: Path) -> Finding:
        """The finding stays confirmed only if its script was seen to show it."""
        self._pool.progress(f"writing and running the script of {finding.id}")
        drafts = self._drafts(finding, failures[0])
        # A random fault cannot be shown at will, and a server that is not ours must not be killed.
        shown = next(filter(self._shows, drafts), None) if finding.confirmed else None
        draft = shown or next(self._drafts(finding, failures[0]))
        draft["notes"] += [] if shown else [_NOTES["unseen"]]
        finding = msgspec.structs.replace(finding, confirmed=bool(shown))
        check = failures[0].check
        parts = [
            each for each in self._report.target.parts if check.requirement in each.requirements
        ]
        replaced = {name: value for each in parts for name, value in each.replaced.items()}
        facts = {"finding": finding, "check": check, "version": self._report.kit.version}
        page = pages.template(_TEMPLATES / "report.md").render(draft | facts, replaced=replaced)
        script = into / f"{finding.id}.py"
        for path, text in ((script.with_suffix(".md"), page), (script, self._script(draft))):
            if not folder.write(path, text):
                self._pool.progress(f"{path} is left alone: it is not as the kit wrote it")
            elif path is script:
                finding = msgspec.structs.replace(finding, script=script.name)
        return finding

    def _drafts(self, finding: Finding, failure: Failure) -> Iterator[dict[str, Any]]:
        check, clue = failure
        engine, limits = self._engine, self._pool.limits
        common = {"finding": finding, "engine": f"{engine.name} {engine.version}"}
        steps = json.loads(clue.steps)
        tries = [steps] if clue.late or not steps[1:] else [steps[-1:], steps]
        # The other steps of a scenario seldom matter, so only a server gets that second try.
        for some in tries[: 1 if engine.configurable else 2] if steps else ():
            forms: dict[str, Any] = {}
            with contextlib.suppress(GuardsError, Unsupported):
                forms = spelled(self._launcher, limits, [[plain_request(engine)], *some])
            for form, written in forms.items():
                if _judged_by(failure) == "reply" and not written["exact"]:
                    continue  # Whatever it got would be taken for the wrong reply.
                (plain,), *requests = written["steps"]
                yield (
                    common
                    | written
                    | {
                        "form": form,
                        "plain": plain,
                        "steps": requests,
                        "config": clue.config,
                        "notes": [_NOTES[form], *_circumstances(engine, clue.config)],
                        "judged_by": _judged_by(failure),
                        "suspect": clue.suspect,
                        "bystanders": [
                            n
                            for n, it in enumerate(some[-1])
                            if n != clue.suspect and not it["hang_up"]
                        ],
                        "wrong": "",
                        "runs_away": RAN_AWAY in check.got,
                        "whole_bodies": some[-1][0]["form"] in ("json", "raw"),
                        "token_route": any(each["route"] for step in some for each in step),
                        "stall": STALL,
                        "hangs_up": any(each["hang_up"] for step in some for each in step),
                        "seconds": f"{min(limits.request_seconds, _HANG_SECONDS):g}",
                        "settle": f"{limits.settle_seconds:g}" * clue.late,
                    }
                )
        yield common | {
            "form": "kit",
            "arguments": shlex.split(finding.repeat or check.repeat)[1:],
            "run_pytest": RUN_PYTEST,
            "folder": str(self._start),
            "pythonpath": self._report.run.pythonpath,
            "notes": [_NOTES["stand-in" if clue.steered or not steps else "kit"]],
        }

    def _shows(self, draft: dict[str, Any]) -> bool:
        if draft.get("judged_by") == "reply":  # The script itself says what the wrong reply is.
            said = [
                line.partition(": ")[2]
                for line in self._run(draft)[1].splitlines()
                if line.startswith(("served: ", "rejected: ", "left: "))
            ][-len(draft["steps"][-1]) :]
            with contextlib.suppress(IndexError, SyntaxError, ValueError):
                wrong = ast.literal_eval(said[draft["suspect"]])
                if self._launcher.censor.prose(wrong) != wrong:
                    return False  # The script would have to hold a secret.
                draft["wrong"] = wrong
        code, output = self._run(draft)
        if draft.get("runs_away") and RAN_AWAY in output:
            return True  # On a quick machine, before the script's own patience is over.
        # Through a server the same request may do a lesser harm, and that is another fault.
        fatal = draft["finding"].severity in ("crash", "hang") and draft["form"] != "kit"
        return code == 1 and (not fatal or any(each in output for each in _SIGNS_OF_FATAL_HARM))

    def _run(self, draft: dict[str, Any]) -> tuple[int, str]:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "script.py")
            file.write_text(self._script(draft), encoding="utf-8")
            if draft["form"] == "kit":
                return subprocess.run([sys.executable, file], capture_output=True).returncode, ""
            code, output = run_script(
                self._launcher, self._pool.limits, draft["config"], draft["form"], file
            )
        # Python also exits with 1 for an exception.
        return code if "The fault is" in output else 2, output

    def _script(self, draft: dict[str, Any]) -> str:
        return self._scripts.get_template(f"{draft['form']}.py.j2").render(draft)


def _judged_by(failure: Failure) -> str:
    """What else than an error, a death or a hang shows the fault."""
    check, clue = failure
    if check.outcome not in ("accepted", "rejected"):
        return "harm"
    if clue.role == "bystander":
        return "delay" if clue.severity == "hang" else "neighbours"
    if clue.rule or clue.leak:
        return "reply"
    return "served" if check.outcome == "accepted" else "rejected"


def _circumstances(engine: Description, config: Config) -> Iterator[str]:
    sizes = {"rows of logits": engine.vocab_size, "tokens of context": engine.context_length}
    if known := " and ".join(f"{size} {name}" for name, size in sizes.items() if size):
        yield f"The model had {known}. With another, move any value that lies at such an edge."
    names = ("routing", "embeddings", "grammar_backend", "async_scheduling", "optimize", "narrow")
    changed = [each for each in names if getattr(config, each) != getattr(Config(), each)]
    if changed:
        settings = ", ".join(f"{each}={getattr(config, each)}" for each in changed)
        yield f"The engine was started with: {settings}."


def _comment(text: str) -> str:
    """On one line, and with nothing that Python would take for the file's encoding."""
    return one_line(text).encode("ascii", "backslashreplace").decode().replace("coding", "c0ding")
