"""Plays a scenario for a finding's script. The canaries, the waits and the judge are the kit's."""

from __future__ import annotations

import dataclasses
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ..checks.calls import Call
from ..checks.judgement import Judgement, Trace, judge
from ..checks.scenario import Answer, Scenario, Send, evaluate, filled, members
from ..contract import Busy, Config, Description, EngineDied, Rejected, Reply, Request, Unsupported
from ..execution.engine import Engine
from ..isolation.link import Limits

Serve = Callable[[Sequence[Request]], Sequence[Reply | Exception]]
STOPS_SERVING = "The fault is there: the engine stops serving."
_TRIES = 5  # For a scenario that has to hang up at a certain moment.
_FIRST_REPLY_SECONDS = 120.0


class Outside:
    """The way to an engine of which nothing can be seen but its answers."""

    def __init__(self, serve: Serve, description: Description) -> None:
        self._serve, self.description = serve, description

    def ask(self, calls: Sequence[Request], seconds: float, **_: bool) -> list[Answer]:
        silence = TimeoutError(f"no answer in {seconds:.0f} s")
        results: list[Reply | Exception] = [silence for _ in calls]

        def serve() -> None:
            try:
                results[:] = self._serve(calls)
            except Exception as error:
                results[:] = [error] * len(calls)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        thread.join(seconds)
        return list(map(self._answer, calls, results))

    def explained(self, answers: list[Answer]) -> list[Answer]:
        return answers

    def death(self) -> None:
        return None

    def is_at_work(self) -> bool:
        return False

    def close(self, *, gently: bool) -> None:
        return None

    def _answer(self, request: Request, result: Reply | Exception) -> Answer:
        if isinstance(result, Unsupported):
            raise result
        if isinstance(result, Reply):
            # These very requests have shown the fault. It is enough that they were sent together.
            reply = dataclasses.replace(result, span=result.pending or (0, 0))
            return Answer(request, "accepted", self.description, reply)
        facts: dict[str, Any] = {"outcome": "errored"}
        if isinstance(result, Rejected):
            facts = {"outcome": "rejected", "parameter": result.parameter}
            facts |= {"reached_core": result.reached_core, "doubtful": result.doubtful}
            facts["reply"] = Reply(body=result.body, status=result.status)
        elif isinstance(result, Busy):
            facts = {"outcome": "rejected", "busy": True}
            facts |= {"retry_after": result.seconds, "doubtful": result.doubtful}
        elif isinstance(result, EngineDied | TimeoutError):
            facts = {
                "outcome": "crashed" if isinstance(result, EngineDied) else "hung",
                "fatal": True,
            }
        return Answer(request, engine=self.description, message=str(result), **facts)


def judged(scenario: Scenario, serve: Serve, description: Description, seconds: float) -> Judgement:
    """A request hangs if it takes more than `seconds`, and far longer than a plain one."""
    link: Any = Outside(serve, description)
    engine = Engine(link, Config(), Limits(seconds, 0, 0, 0), time)
    if trouble := engine.refusal_of(engine.canaries.plain, _FIRST_REPLY_SECONDS):
        raise Unsupported(f"the engine does not serve a plain request: {trouble.message}")
    engine.deadline = max(seconds, 20 * engine.slowest)
    # A canary shows harm only if this engine has served it. The controls are about to be sent.
    controls = [each.call for each in scenario.sends if each.is_control]
    canaries = {repr(it.canary): it.canary for it in scenario.sends if it.canary}
    others = (each for each in canaries.values() if each not in controls)
    unserved: list[Call] = [each for each in others if engine.refusal_of(each, engine.deadline)]
    for _ in range(_TRIES):
        if not (result := judge(scenario, _played(scenario, engine, unserved))).missed:
            break
    return result


def _played(scenario: Scenario, engine: Engine, unserved: list[Call]) -> Trace:
    """Up to the first harm."""
    trace, has_ordinary = Trace(), False
    for sends in map(members, scenario.steps):
        first = sends[0]
        if first.role == "ordinary" and has_ordinary:
            continue
        answers = engine.ask(
            [filled(it.call, lambda part: evaluate(part, trace.answers)) for it in sends]
        )
        if first.is_control and not answers[0].is_served:
            unserved.append(first.call)
        canary = first.canary
        if canary in unserved:
            canary, trace.stopped = engine.canaries.plain, "it does not serve a legal request"
        elif any(each.harmful for each in answers):
            canary = canary or engine.canaries.plain
        answers = engine.outcome_of(answers, canary, first.wait)
        for send, answer in zip(sends, answers, strict=True):
            trace.answers[send] = answer
            said = answer.message or answer.reply.text or ""
            print(f"{send.role}: {answer.outcome} {said[:300]!a}", flush=True)
        has_ordinary |= first.role == "ordinary" and answers[0].is_served
        if any(map(Send.is_harmed, sends, answers)):
            break
    return trace


def verdict(result: Judgement) -> str:
    """A script's last line. Two failures do the same harm if theirs are equal."""
    if result.status == "passed":
        return "The fault is gone."
    if result.status != "failed" or result.answer is None:
        return f"Cannot tell: {result.reason!a}"
    if result.answer.fatal:
        return STOPS_SERVING
    if result.answer.harmful:
        return "The fault is there: an internal error."
    if result.rule:
        return "The fault is there: the answer is wrong."
    return f"The fault is there: the request is {result.answer.outcome}."


def conclude(main: Callable[[], Judgement]) -> NoReturn:
    try:
        result = main()
    except BaseException as error:  # Python itself would exit with 1, and so may an engine.
        result = Judgement("error", f"{type(error).__name__}: {error}")
    if result.status == "failed":
        print(f"expected: {result.expected[:1000]!a}\ngot: {result.got[:1000]!a}")
    print(verdict(result), flush=True)
    for child in multiprocessing.active_children():  # A hung engine would not let this end.
        child.kill()
    os._exit({"passed": 0, "failed": 1}.get(result.status, 2))
