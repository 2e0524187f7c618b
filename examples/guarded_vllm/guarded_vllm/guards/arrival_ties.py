"""Give no two requests the same time of arrival.

The completions of one request tie on priority and arrival. With priorities, the scheduler then
preempts the first of them, which is the furthest ahead. On a tight cache none ever ends.
"""

from __future__ import annotations

import math

from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request

from ..hooks import Original, wrap


def install() -> None:
    wrap(Scheduler, "add_request", after_the_last)


def after_the_last(add: Original, scheduler: Scheduler, request: Request) -> None:
    earliest = math.nextafter(getattr(scheduler, "last_arrival", -math.inf), math.inf)
    scheduler.last_arrival = request.arrival_time = max(request.arrival_time, earliest)
    add(scheduler, request)
