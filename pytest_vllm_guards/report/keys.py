"""Ordinary PEM keys, as `openssl genpkey` writes them."""

from __future__ import annotations

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from securesystemslib.signer import CryptoSigner, SSlibKey

from ..errors import GuardsError
from ..support.reading import naming, read

PASSWORD_VARIABLE = "VLLM_GUARDS_KEY_PASSWORD"
_MAX_BYTES = 2**20
_KINDS = "of Ed25519, ECDSA or RSA"
_READ_BY_COSIGN = ("ed25519", "ecdsa-sha2-nistp256")


def signer(path: Path) -> CryptoSigner:
    with naming(path):
        pem = read(path, _MAX_BYTES)
        if b"PUBLIC KEY" in pem and b"PRIVATE KEY" not in pem:
            raise GuardsError("this is a public key, and signing takes the private one")
        password = os.environb.get(PASSWORD_VARIABLE.encode()) if b"ENCRYPTED" in pem else None
        try:
            return CryptoSigner(serialization.load_pem_private_key(pem, password))
        except (TypeError, ValueError, UnsupportedAlgorithm):
            if b"ENCRYPTED" in pem:
                raise GuardsError(f"put this key's password in {PASSWORD_VARIABLE}") from None
            raise GuardsError(f"not a PEM private key {_KINDS}") from None


def caveat(key: CryptoSigner) -> str:
    if (scheme := key.public_key.scheme) in _READ_BY_COSIGN:
        return ""
    return (
        f"cosign does not verify this key's signatures ({scheme}), though `vllm-guards verify` "
        "does. If your readers use cosign, sign with an Ed25519 or P-256 key"
    )


def public_key(path: Path) -> SSlibKey:
    with naming(path):
        pem = read(path, _MAX_BYTES)
        if b"PRIVATE KEY" in pem and b"PUBLIC KEY" not in pem:
            raise GuardsError("this is a private key; `openssl pkey -pubout` gives its public one")
        try:
            return SSlibKey.from_crypto(serialization.load_pem_public_key(pem))
        except (ValueError, UnsupportedAlgorithm):
            raise GuardsError(f"not a PEM public key {_KINDS}") from None
