"""Plays the suites' checks on a target in the test's own process, where a start costs nothing."""

import contextlib
import functools
import io
import types

from scripted import Hosted, Run

from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.contract.requirements import REQUIREMENTS
from pytest_vllm_guards.isolation.link import ProcessLink
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.settings import Settings
from pytest_vllm_guards.targets.reference import ReferenceTarget


class Printing(Hosted):
    """The kit reads its tracebacks, as it reads those of a process."""

    explained = ProcessLink.explained

    def __init__(self, target, config):
        super().__init__(target, config)
        self.output = io.StringIO()
        self._process = types.SimpleNamespace(take_output=self.take_output)

    def ask(self, calls, seconds, **how):
        with contextlib.redirect_stderr(self.output):
            return super().ask(calls, seconds, **how)

    def take_output(self):
        output, self.output = self.output, io.StringIO()
        return output.getvalue()


def run_of(make_target):
    def link(clock, number, config):
        return Printing(make_target(), config)

    return Run(link, settle=0, examples=Settings("").examples)


@functools.cache
def checks_of(guard):
    """For any engine that describes itself as the reference engine does."""
    return catalogue([guard], ReferenceTarget().start(Config()))


def judgements(make_target, prefix):
    """Yield the ID and the confirmed judgement of each check whose ID begins with `prefix`."""
    ledger = run_of(make_target).ledger
    engine = ledger.describe(Config())
    for guard in dict.fromkeys(it.guard for it in REQUIREMENTS.values() if it.id in str(prefix)):
        for check in checks_of(guard):
            if check.id.startswith(prefix):
                yield check.id, ledger.result(check, [], engine).judgement
