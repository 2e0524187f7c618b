"""A trial is one request with one suspect thing in it. Every hardened guard is a list of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator

from pytest_vllm_guards.checks import (
    Check,
    Subject,
    Suite,
    expect,
    expect_accepted,
    expect_survived,
)
from pytest_vllm_guards.checks.suite import needed_for
from pytest_vllm_guards.contract import (
    Capability,
    Case,
    Config,
    Description,
    Expectation,
    Request,
    Unsupported,
)
from pytest_vllm_guards.contract.requirements import REQUIREMENTS, requirement_for
from pytest_vllm_guards.isolation.engine import Result

from .edges import Edges

Build = Callable[[Edges], Request]
Then = Callable[[Edges, Result], None]


@dataclasses.dataclass(frozen=True)
class Trial:
    guard: str
    name: str
    expectation: Expectation
    build: Build
    ordinary: Build | None = None
    """The same request with a harmless value. If that is refused, the engine lacks the feature."""
    then: Then | None = None
    """What must also hold if the request is served."""
    config: Config = dataclasses.field(default_factory=Config)
    needs: Collection[Capability] = ()
    requirement: str = ""
    """If not the guard's own for this expectation."""
    everywhere: bool = False
    """Repeat it on a server's other routes, each of which has its own validation."""
    report: str = ""


def suite_of(guard: str, *sources: Callable[[Description], Iterable[Trial]]) -> Suite:
    def checks(engine: Description) -> Iterator[Check]:
        found = [each for source in sources for each in source(engine) if each.guard == guard]
        found += [moved for each in found if each.everywhere for moved in _moved(each, engine)]
        return (check_of(each, run) for each in (*found, *added(engine, guard)))

    suite = Suite()
    suite.add(checks)
    return suite


def check_of(trial: Trial, function: Callable[[Subject, Trial], None]) -> Check:
    requirement = trial.requirement or requirement_for(trial.guard, trial.expectation)
    name = f"{requirement}.{trial.name}"
    return Check(
        name,
        REQUIREMENTS[requirement],
        trial.config,
        (*trial.needs, *needed_for(trial.config)),
        function,
        (trial,),
        search=False,
        expectation=trial.expectation,
        reports=(trial.report,) if trial.report else (),
    )


def run(engine: Subject, trial: Trial) -> None:
    edges = Edges(engine.description)
    request = trial.build(edges)
    lacking = refusal_of_the_ordinary(engine, trial)
    judge(engine, trial, engine.generate(request), lacking)


def refusal_of_the_ordinary(engine: Subject, trial: Trial) -> str:
    if trial.ordinary is None:
        return ""
    result = engine.remembered(trial.ordinary(Edges(engine.description)))
    if result.outcome == "rejected":
        return f"the engine refused the check's legal request: {result.message}"
    expect(
        result.outcome == "accepted", result, "accepted or rejected: this is an ordinary request"
    )
    return ""


def judge(engine: Subject, trial: Trial, result: Result, lacking: str = "") -> None:
    expect_survived(result)
    if result.reply.cancelled and not result.reply.text:
        raise Unsupported("it was cancelled before any output; the engine still serves")
    if lacking and result.outcome == "rejected":
        raise Unsupported(lacking)
    if trial.expectation == "invalid":
        expect(result.outcome == "rejected", result, "rejected")
    elif trial.expectation == "valid":
        expect_accepted(result)
    if trial.then and result.outcome == "accepted" and not result.reply.cancelled:
        trial.then(Edges(engine.description), result)
    require_admission(engine)


def require_admission(engine: Subject) -> None:
    if caveat := engine.description.admission_caveat:
        raise Unsupported(f"no fault was seen, which proves nothing: {caveat}")


def added(engine: Description, guard: str) -> list[Trial]:
    def trial(case: Case) -> Trial:
        name = f"added.{case.name}"
        config = Config(embeddings=case.request.form == "embeddings")
        return Trial(
            guard, name, case.expectation, lambda _: case.request, config=config, report=case.report
        )

    return [trial(each) for each in engine.cases if each.guard == guard]


def _moved(trial: Trial, engine: Description) -> Iterator[Trial]:
    def move(build: Build, route: str) -> Build:
        def moved(edges: Edges) -> Request:
            request = build(edges)
            if route == "chat":
                return dataclasses.replace(request, prompt="hello", form="chat")
            return dataclasses.replace(request, route=route)

        return moved

    for route in engine.routes:
        if not (route == "chat" and trial.name.startswith("prompt.")):
            yield dataclasses.replace(
                trial,
                name=f"{route}.{trial.name}",
                build=move(trial.build, route),
                ordinary=move(trial.ordinary or Edges.request, route),
            )
