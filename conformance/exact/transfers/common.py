"""What the parts of the guard share."""

from pytest_vllm_guards.contract.stepping import Move

from ...cases.stepped import steps
from ...cases.suite import Suite

suite = Suite("transfers", oracle="script")

SETTLED = steps(12)
"""Long enough for any transfer of these checks."""
FORGOTTEN = [SETTLED, Move("reset")]
"""What was computed is now only outside the engine's own cache."""
