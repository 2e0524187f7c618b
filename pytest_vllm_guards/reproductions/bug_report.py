"""A finding as a page to send to the engine's maintainers, beside its script."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from ..findings.failures import Failure
from ..findings.output import without_local_paths
from ..report import pages
from ..report.model import Finding, Report
from ..report.view import doubt, reach_of
from . import folder
from .proof import Proof
from .writing import write_script

_ARGUMENTS = {"url": "http://127.0.0.1:8000", "engine": "MODEL", "kit": ""}
_EXPECTED = {
    "accepted": "the request is served",
    "rejected": "a client error",
    "accepted or rejected": "a reply, or a client error",
}


def write_files(
    finding: Finding,
    failure: Failure,
    proof: Proof | None,
    report: Report,
    into: Path,
    start: Path,
    say: Callable[[str], None],
) -> Finding:
    """Its script and its bug report. `start` is the folder in which the run's commands work."""
    proof = proof or Proof()
    script, page = into / f"{finding.id}.py", into / f"{finding.id}.md"
    engine, pythonpath = f"{report.target.engine} {report.target.version}", report.run.pythonpath
    if write_script(script, finding, proof, engine=engine, folder=start, pythonpath=pythonpath):
        finding.script = script.name
    else:
        say(f"{script} is left alone: it is not as the kit wrote it")
    if not folder.write(page, bug_report(finding, failure, proof, report)):
        say(f"{page} is left alone: it is not as the kit wrote it")
    return finding


def bug_report(finding: Finding, failure: Failure, proof: Proof, report: Report) -> str:
    check, target = failure.check, report.target
    commands = [f"python {finding.id}.py {_ARGUMENTS[proof.needs]}".strip()]
    if finding.serve:
        commands.insert(0, finding.serve)
    parts = [each for each in target.parts if check.requirement in each.requirements]
    got = without_local_paths(check.got)
    got = re.sub(r"^(accepted|errored|rejected): (InternalError: )?", "", got)
    expected = _EXPECTED.get(check.expected.partition(":")[0], check.expected)
    return pages.template(Path(__file__).with_name("templates") / "report.md").render(
        finding=finding,
        engine=f"{target.engine} {target.version}",
        reach=reach_of(finding),
        doubt=doubt(check),
        commands=commands,
        notes=proof.notes,
        steps=failure.steps,
        simulated=failure.cause.is_simulated,
        resets=failure.resets,
        copies=failure.copies,
        result={"expected": expected, "got": _EXPECTED["accepted"] if got == "accepted" else got},
        rule=report.requirements.get(check.requirement),
        output=check.output.splitlines(),
        replaced=list(
            dict.fromkeys(it.partition(",")[0] for each in parts for it in each.replaced)
        ),
        version=report.kit.version,
    )
