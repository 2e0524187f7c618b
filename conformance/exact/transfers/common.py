"""What the parts of the guard share."""

from ...cases.stepped import steps
from ...cases.suite import Suite

suite = Suite("transfers", oracle="script")

SETTLED = steps(12)
"""Long enough for any transfer of these checks."""
