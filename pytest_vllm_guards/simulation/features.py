"""What shows that an engine has honoured a setup. One that ignores it would still reply rightly."""

from __future__ import annotations

from ..contract import Unsupported
from ..contract.layers import layers_of
from ..contract.oracle import OracleModel
from ..contract.stepping import Setup, changes

_SHOWN_BY = {
    "checkpoints": "checkpoint",
    "encoder_cache": "image",
    "drafter_cache": "drafter's step",
    "stages": "steps in flight",
    "offload_bytes": "store",
    "handover": "load",
    "own_connector": "finished load",
}


def states_of(*setups: Setup) -> list[str]:
    """A check with these setups passes only if its schedules reach each of these."""
    fields = {name for each in setups for name in changes(each)}
    return [state for name, state in _SHOWN_BY.items() if name in fields]


def require_layers(setup: Setup, model: OracleModel) -> None:
    """The oracle reads each layer that it has in every step, so they need no state."""
    present = {each.name for each in model.layers}
    if lacking := [each.words for each in layers_of(setup) if each.name not in present]:
        raise Unsupported(f"the stepper's model lacks {lacking[0]}: give OracleModel the setup")
