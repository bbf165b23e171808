"""The key that signs exports, and the public halves of those before it. None of it is in the database."""

import hmac
import os
import re
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from holacache import home
from holacache.audit.checkpoints import public_hex
from holacache.errors import SetupError

VARIABLE = "HOLACACHE_SIGNING_KEYS"
FILE_NAME = "signing-keys"
_KEYRING_FORMAT = re.compile(r"private:(?P<current>[0-9a-f]{64})(?P<retired>(?:,public:[0-9a-f]{64})*)")


class Keyring(NamedTuple):
    """The private key in use, and the public keys that it replaced, in hex and newest first."""

    current: Ed25519PrivateKey
    retired: list[str]

    def public_keys(self) -> list[str]:
        return [public_hex(self.current), *self.retired]

    def rotated(self) -> "Keyring":
        return Keyring(Ed25519PrivateKey.generate(), self.public_keys())

    def text(self) -> str:
        """The keyring as its variable or its file holds it."""
        current = f"private:{self.current.private_bytes_raw().hex()}"
        retired = [f"public:{key}" for key in self.retired]
        return ",".join([current, *retired])


def load_keyring(secret_key: str) -> Keyring:
    """The keyring in the variable, or else in the home's file. Before any rotation, it derives from the secret key.

    It is read for each export, so that a rotation takes effect at once.
    """
    if text := os.environ.get(VARIABLE, "").strip():
        return _parse_keyring(text, source=VARIABLE)
    path = home.location() / FILE_NAME
    if path.exists():
        text = path.read_text().strip()
    if text:
        return _parse_keyring(text, source=str(path))
    seed = hmac.digest(secret_key.encode(), b"holacache.ledger-signing", "sha256")
    return Keyring(Ed25519PrivateKey.from_private_bytes(seed), retired=[])


def _parse_keyring(text: str, source: str) -> Keyring:
    match = _KEYRING_FORMAT.fullmatch(text)
    if match is None:
        raise SetupError(f"{source} is not valid. Set it to what `holacache audit rotate-key` gave.")
    current = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(match["current"]))
    retired = re.findall(r"public:(\w+)", match["retired"])
    return Keyring(current, retired)
