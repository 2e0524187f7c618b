"""The one rule for whether an exception is the client's error."""

from __future__ import annotations


def is_client_error(error: Exception, http_status: int | None = None) -> bool:
    """The status that the engine's own server gives it decides.

    With no server to ask, the class does. That goes by name, because each fork has classes of
    its own, and they are not all ValueErrors.
    """
    if http_status is not None:
        return 400 <= http_status < 500
    return isinstance(error, ValueError) or any(
        kind.__name__.endswith(("ValidationError", "ClientError")) for kind in type(error).__mro__
    )
