"""The kit's own errors. An engine's misbehaviour is never one of these: it is an outcome."""


class GuardsError(Exception):
    """Bad input or a broken set-up. The message is complete and meant for the user."""


class Refuted(GuardsError):
    """A certificate was read, and does not show what it was asked to."""


class StartError(GuardsError):
    """The engine did not start, or its first canary failed. That says nothing about its guards."""


class StillBusy(StartError):
    """The engine asked for more patience than the kit has."""
