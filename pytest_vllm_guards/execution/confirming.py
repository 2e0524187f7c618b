"""Pins a failure on a scenario only if it repeats on a fresh engine."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from ..checks.calls import as_request
from ..checks.causes import Cause
from ..checks.judgement import Judgement
from ..checks.scenario import Scenario
from ..errors import StartError
from .engine import Engine
from .trials import Trial, Trials

_TRIES = 3

Stray = Callable[[Engine, Judgement], None]
"""Takes a failure that is not its scenario's doing, and the engine whose history may explain it."""


def confirmed(trials: Trials, scenario: Scenario, stray: Stray, *, replies: bool) -> Judgement:
    """Plays it. With `replies` false, only harm is confirmed."""
    trials.replace_a_worn_engine()
    trial = trials.play(scenario)
    for _ in range(_TRIES):
        failure, engine = trial.judgement, trial.engine
        if failure.status != "failed" or not failure.answer or not failure.send:
            return failure
        if not (replies or failure.answer.harmful):
            return failure
        if engine is None or _has_a_known_cause(trials, scenario, failure):
            return _with_proof(failure)
        try:
            again = _on_fresh_engines(trials, scenario, failure, engine)
        except StartError:  # It is gone for good, and a control cannot be what did that.
            if failure.send.is_control:
                stray(engine, failure)
                raise
            return dataclasses.replace(failure, confirmed=False)
        if again.judgement.lacking and not engine.description.restartable:
            return dataclasses.replace(failure, confirmed=False)  # It has spoilt its own control.
        if again.shows(Cause.of(failure)):
            _learn(trials, failure, engine)
            return _with_proof(failure)
        if failure.answer.early:
            trials.pool.end_silent(wait=True)
        was_only_slow = failure.answer.early and not trials.pool.calls_hangs_early
        if not (was_only_slow or _is_the_same_harm(failure, again.judgement)):
            stray(engine, failure)
        trial = again
    # It fails on each fresh engine, if in another way each time.
    return _with_proof(trial.judgement) if trial.judgement.status == "failed" else trial.judgement


def _has_a_known_cause(trials: Trials, scenario: Scenario, failure: Judgement) -> bool:
    """Restarts are dear, so each cause gets them once."""
    cause = Cause.of(failure)
    # A model that is told what to say leaves nothing to chance, so one restart serves a rule.
    is_told = cause.rule and not cause.spreads and as_request(failure.sent[0]).says
    knows = trials.lessons.knows_its_symptom if is_told else trials.lessons.knows
    # Harm that showed only after the reply may be that of an earlier request.
    if not knows(cause) or (failure.answer and failure.answer.afterwards):
        return False
    return bool(cause.place) or failure.fatal or trials.play(scenario).shows(cause)


def _on_fresh_engines(
    trials: Trials, scenario: Scenario, failure: Judgement, engine: Engine
) -> Trial:
    """The last trial. What an engine does at random, it seldom does thrice at the same request."""
    cause = Cause.of(failure)
    is_known = trials.lessons.knows(cause)
    if failure.answer and failure.answer.early and not is_known:
        trials.pool.hold_to_deadline(engine)
    if engine.description.restartable:
        trials.pool.keep_only(())
    play = trials.afresh if engine.description.restartable else trials.play
    again = play(scenario)
    if is_known or cause.place or cause.ending == "hung" or not again.shows(cause):
        return again
    # A wrong reply leaves its engine in one piece, so the third time needs no new start.
    is_only_wrong = cause.rule and cause.ending == "accepted" and not cause.spreads
    if is_only_wrong and trials.play(scenario).shows(cause):
        return again
    return play(scenario)


def _learn(trials: Trials, failure: Judgement, engine: Engine) -> None:
    trials.lessons.learn_cause(Cause.of(failure))
    if failure.fatal:
        step = list(failure.answers.values())[-len(failure.sent) :]
        trials.lessons.learn_fatal(engine.config, step)


def _is_the_same_harm(one: Judgement, other: Judgement) -> bool:
    """A death can look like an error or like a hang, by how far it has come."""
    return one.send is other.send and one.fatal and other.fatal


def _with_proof(failure: Judgement) -> Judgement:
    assert failure.answer is not None
    return dataclasses.replace(failure, confirmed=failure.answer.engine.restartable)
