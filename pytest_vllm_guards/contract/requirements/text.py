"""The requirements of the guard `text`."""

from __future__ import annotations

from .requirement import Requirement

ALL: tuple[Requirement, ...] = ()
