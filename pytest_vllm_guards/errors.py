"""The kit's own errors. An engine's misbehaviour is never one of these: it is an outcome."""

import contextlib
from collections.abc import Iterator


class GuardsError(Exception):
    """Bad input or a broken set-up. The message is complete and meant for the user."""


class Refuted(GuardsError):
    """A certificate was read, and does not show what it was asked to."""


class StartError(GuardsError):
    """The engine did not start, or its first canary failed. That says nothing about its guards."""


class StillBusy(StartError):
    """The engine asked for more patience than the kit has."""


@contextlib.contextmanager
def explaining(cause: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a library's error of these kinds into one line for the user, which begins with cause."""
    try:
        yield
    except GuardsError:
        raise
    except kinds as error:
        words = " ".join(str(error).split()) or type(error).__name__
        raise GuardsError(f"{cause}: {words}") from None
