"""The requirements of the guard `calls`."""

from __future__ import annotations

from .requirement import Requirement

ALL: tuple[Requirement, ...] = ()
