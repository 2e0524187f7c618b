"""The requirements of the guard `replies`."""

from __future__ import annotations

from .requirement import Requirement

ALL: tuple[Requirement, ...] = ()
