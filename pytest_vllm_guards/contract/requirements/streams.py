"""The requirements of the guard `streams`."""

from __future__ import annotations

from .requirement import Requirement

ALL: tuple[Requirement, ...] = ()
