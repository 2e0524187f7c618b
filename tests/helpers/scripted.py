"""Engines in the test's own process, on a clock that does not sleep."""

import dataclasses
import json
import os

from pytest_vllm_guards.checks.scenario import Answer
from pytest_vllm_guards.contract import Capability, Config, Description, Reply, Request
from pytest_vllm_guards.execution.ledger import Ledger, in_playing_order
from pytest_vllm_guards.execution.pool import Pool
from pytest_vllm_guards.isolation.channel import plain
from pytest_vllm_guards.isolation.host import Host
from pytest_vllm_guards.isolation.link import COMMANDS, Limits, answers_of


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class Link:
    """One that prints nothing, and has no process."""

    unread = frozenset()

    def explained(self, answers):
        return answers

    def death(self):
        return None

    def is_at_work(self):
        return False

    def answers_within(self, seconds):
        return False

    def close(self, *, gently):
        pass


class Hosted(Link):
    """A real `Target`, through the real host's code."""

    def __init__(self, target, config):
        self.host = Host.__new__(Host)
        self.host.target = target
        self.description = self.host.start(vars(config), notes=os.devnull)

    def ask(self, calls, seconds, **how):
        answered = getattr(self.host, COMMANDS[type(calls[0])])(_as_json(calls))
        return answers_of(_as_json(answered), calls, self.description)


def _as_json(value):
    return json.loads(json.dumps(value, default=plain))


class Scripted(Link):
    """A sound engine that refuses a negative `x`. A subclass gives it a fault in `meet`."""

    seconds = 0.01
    """For each step."""
    restartable = True
    capabilities = (Capability.TEXT, Capability.ROUTES, Capability.BATCH)

    def __init__(self, clock, start):
        """`start` counts the run's starts from 0."""
        self.clock, self.start, self.count = clock, start, 0
        self.dies_at = self.hangs_at = float("inf")
        self.description = Description(
            name="scripted",
            version="1",
            capabilities=self.capabilities,
            restartable=self.restartable,
        )

    def meet(self, request, x):
        """Returns the outcome, or fields of the answer, or None for a sound answer."""

    def ask(self, calls, seconds, **how):
        self.clock.sleep(self.seconds)
        answers = list(map(self._answer, calls))
        if answers[0].outcome == "hung" and not answers[0].early:
            self.clock.sleep(seconds)
        return answers

    def death(self):
        if self.clock.now >= self.dies_at:
            return Answer(Request(()), "crashed", self.description, message="it died", fatal=True)

    def _answer(self, request):
        x = request.params.get("x", 0)
        if self.clock.now >= min(self.dies_at, self.hangs_at):
            found = "crashed" if self.clock.now >= self.dies_at else "hung"
        else:
            found = self.meet(request, x) or ("rejected" if x < 0 else "accepted")
        fields = found if isinstance(found, dict) else {"outcome": found}
        answer = Answer(
            request, "accepted", self.description, Reply(text="ok", finish_reason="stop")
        )
        answer = dataclasses.replace(answer, **fields)
        if answer.outcome == "crashed":
            self.dies_at = self.clock.now
        return dataclasses.replace(answer, fatal=answer.outcome in ("crashed", "hung"))


class Run:
    """Plays checks as a session does. `link(clock, number, config)` starts an engine."""

    def __init__(self, link, settle=3.5, **search):
        self.clock, self.links, self._link = Clock(), [], link
        self.pool = Pool(self, Limits(30, 60, 1024, settle), lambda line: None, self.clock)
        self.ledger = Ledger(self.pool, **search)
        self.results, self.incidents = {}, []

    def start(self, config):
        self.links.append(self._link(self.clock, len(self.links), config))
        return self.links[-1]

    def start_ahead(self, configs):
        pass

    def play(self, checks):
        engine = self.ledger.describe(Config())
        checks = in_playing_order(checks, engine)
        for check in checks:
            self.ledger.result(check, checks, engine)
        for each in self.ledger.news():
            if each.is_an_incident:
                self.incidents.append(each.judgement)
            else:
                self.results[each.check.id] = each.judgement
        return self

    def having(self, status):
        return {name: each for name, each in self.results.items() if each.status == status}
