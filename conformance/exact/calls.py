"""The `calls` guard."""

from __future__ import annotations

from ..cases.suite import Suite

suite = Suite("calls")
