"""Tells a stand-in that does not fit the engine's code from a fault of that code."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from types import SimpleNamespace

from .....checks.scenario import Misfit

_STAND_INS = re.compile(r"\b(Runner|Part|\w+StandIn)\b")


class Part(SimpleNamespace):
    """Stands in for one of the runner's objects, with what its code is known to read."""


def misfit(reason: object) -> Misfit:
    return Misfit(f"the kit does not fit this engine's runner: {reason}")


@contextlib.contextmanager
def fitting(*, is_proven: bool = True) -> Iterator[None]:
    """Until the stand-ins have been seen to work, no exception is held against the engine."""
    try:
        yield
    except Misfit:
        raise
    except Exception as error:
        if not is_proven or _is_about_a_stand_in(error):
            raise misfit(repr(error)) from None
        raise


def _is_about_a_stand_in(error: Exception) -> bool:
    if isinstance(error, AttributeError):
        return type(error.obj).__module__.startswith(str(__package__))
    return isinstance(error, TypeError) and bool(_STAND_INS.search(str(error)))
