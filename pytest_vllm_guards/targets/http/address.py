"""Decides, with no look-up and no connection, whether a URL may be checked."""

from __future__ import annotations

import ipaddress
import re
from urllib.parse import urlsplit

from ...errors import GuardsError
from ...support.redaction import API_KEY_VARIABLE


def is_url(target: str) -> bool:
    return "://" in target


def check_url(url: str, *, allow_remote: bool) -> None:
    """No message repeats the URL, which may hold a password."""
    if "@" in url or "?" in url or "#" in url:
        raise GuardsError(
            "the target's URL may hold no user, password, query or fragment; "
            f"put an API key in the environment variable {API_KEY_VARIABLE}"
        )
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise GuardsError(f"the target's URL is malformed: {error}") from None
    plain = re.fullmatch(r"[!-\[\]-~]+", url)
    if parts.scheme not in ("http", "https") or not host or port == 0 or not plain:
        raise GuardsError("the target's URL must look like http://127.0.0.1:8000")
    if not allow_remote and not is_loopback(host):
        raise GuardsError(
            f"{host} is not a loopback address, and the checks can take a server down. "
            "If it is yours to test, add --vllm-guards-allow-remote"
        )


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
