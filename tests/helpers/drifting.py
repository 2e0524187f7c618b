"""The reference engine, with a planted fault and a stand-in that is sent an unknown field."""

import faults

from pytest_vllm_guards.isolation import unread
from pytest_vllm_guards.targets.reference import ReferenceTarget

FIELD = "Step.novelty"


def drifting(*, fault=None, at_work=True, lost=False):
    """The stand-in sees each request that the front end admits. If `lost`, it then fails."""
    base = faults.planted(fault) if fault else ReferenceTarget()
    admit, stepper = base.admit, base.stepper

    def noting(request):
        message = admit(request)
        if not isinstance(message, Exception):
            unread.note([FIELD], at_work=at_work)
            if lost:
                raise KeyError("no such request")
        return message

    def stepped(schedule):
        unread.note([FIELD], at_work=at_work)
        return stepper(schedule)

    base.admit, base.stepper = noting, stepped
    return base
