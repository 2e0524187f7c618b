"""The requirements of the guard `sampling`."""

from __future__ import annotations

from .requirement import Requirement

ALL: tuple[Requirement, ...] = ()
