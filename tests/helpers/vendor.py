"""One who signs a report, with a key of some kind."""

import base64
import json

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from reports import command, saved

KINDS = {
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    "ecdsa": lambda: ec.generate_private_key(ec.SECP256R1()),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
}


class Vendor:
    def __init__(self, folder):
        self.report, self.signed = saved(folder / "report.json"), folder / "signed.json"
        self.private, self.public = folder / "private.pem", folder / "public.pem"
        self.use(KINDS["ed25519"]())

    def use(self, key, password=b""):
        self.key = key
        locked = pem.BestAvailableEncryption(password) if password else pem.NoEncryption()
        self.private.write_bytes(
            key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, locked)
        )
        shape = pem.PublicFormat.SubjectPublicKeyInfo
        self.public.write_bytes(key.public_key().public_bytes(pem.Encoding.PEM, shape))

    def attest(self):
        return command("attest", self.report, "--key", self.private, "-o", self.signed)

    def verify(self, *flags):
        return command("verify", self.signed, "--report", self.report, "--key", self.public, *flags)

    def statement(self):
        return json.loads(base64.b64decode(json.loads(self.signed.read_text())["payload"]))
