"""Reports made to order, and the `vllm-guards` command run in this process."""

import contextlib
import dataclasses
import io

from harness import TESTS

from pytest_vllm_guards.cli import main
from pytest_vllm_guards.contract.requirements import PROFILES, REQUIREMENTS
from pytest_vllm_guards.report import model
from pytest_vllm_guards.report.storage import write_report
from pytest_vllm_guards.report.verdicts import verdict

STORED = TESTS / "stored"


def check(name, state="passed", **details):
    """`state` is a status, or the outcome of a failure."""
    requirement = REQUIREMENTS[name.partition(".")[0]]
    status, outcome = (state, None) if state in model.STATUSES else ("failed", state)
    where = {"id": name, "guard": requirement.guard, "requirement": requirement.id}
    return model.CheckResult(**where, status=status, outcome=outcome, **details)


def report(*checks, guards=PROFILES["core"], **fields):
    """These checks, beside one that passes for each main requirement."""
    known = [each for each in REQUIREMENTS.values() if each.guard in guards]
    every = [*(check(f"{each.id}.sound") for each in known if each.main), *checks]
    usual = {
        "format": 1,
        "profile": "core",
        "complete": True,
        "kit": model.Kit(version="1"),
        "target": model.TargetInfo(name="toy", version="2"),
        "guards": {guard: verdict([c for c in every if c.guard == guard]) for guard in guards},
        "requirements": {r.id: model.RequirementText(text=r.text, fix=r.fix) for r in known},
        "checks": every,
    }
    return model.Report(**{**usual, **fields})


def saved(path, *checks, **fields):
    write_report(report(*checks, **fields), path)
    return path


def saying(words, path):
    """A report with these words wherever an engine or a stranger could put them."""
    texts = dict.fromkeys(["sent", "expected", "got", "output", "repeat", "waiver"], words)
    parts = model.Parts(requirements=[words], ran={words: words}, replaced={words: words})
    named = dict.fromkeys(["name", "version", "engine", "plugins", "device"], words)
    return saved(
        path,
        *(check(f"OFF-1.{n}{words}", "errored", **texts, reports=(words,)) for n in range(3)),
        check("OFF-4.a", "unsupported", reason=words),
        target=model.TargetInfo(**named, parts=[parts]),
        run=model.Run(command=words, options={words: words}, error=words, date=words),
        gate=model.Gate(baseline=words, problems={words: words}),
        profile=words,
        requirements={"OFF-1": model.RequirementText(text=words, fix=words, source=words)},
        findings=[
            model.Finding(
                **dict.fromkeys(["id", "summary", "sent", "where", "fix", "script"], words),
                severity="internal_error",
                confirmed=True,
                checks=[f"OFF-1.{n}{words}" for n in range(3)],
            )
        ],
    )


def from_windows(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    return path


@dataclasses.dataclass
class Done:
    code: int
    output: str


def command(*words):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        code = main(list(map(str, words)))
    return Done(code, output.getvalue())
