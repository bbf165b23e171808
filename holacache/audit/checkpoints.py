"""The last line of an export, which signs where the chain ends."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

_HexOf32Bytes = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
_HexOf64Bytes = Annotated[str, Meta(pattern=r"^[0-9a-f]{128}\Z")]
# Canonical JSON (RFC 8785) holds only the integers that a double does.
_INTEGER_LIMIT = 2**53


class Checkpoint(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The number and hash of the ledger's last entry, signed with Ed25519. `v` is the format's version."""

    v: Literal[1]
    type: Literal["checkpoint"]
    tenant: str
    seq: Annotated[int, Meta(ge=1, lt=_INTEGER_LIMIT)]
    hash: _HexOf32Bytes
    time: str
    public_key: _HexOf32Bytes
    signature: _HexOf64Bytes

    @classmethod
    def signed(cls, key: Ed25519PrivateKey, tenant: str, seq: int, last_hash: str, time: datetime) -> "Checkpoint":
        draft = cls(
            v=1,
            type="checkpoint",
            tenant=tenant,
            seq=seq,
            hash=last_hash,
            time=msgspec.to_builtins(time),
            public_key=public_hex(key),
            signature="",
        )
        signature = key.sign(draft._message())
        return replace(draft, signature=signature.hex())

    def is_genuine(self) -> bool:
        """Whether the signature fits the checkpoint's own key. The caller decides whether to trust that key."""
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.public_key))
        try:
            key.verify(bytes.fromhex(self.signature), self._message())
        except (InvalidSignature, rfc8785.CanonicalizationError):
            return False
        return True

    def line(self) -> bytes:
        return rfc8785.dumps(asdict(self)) + b"\n"

    def _message(self) -> bytes:
        """What is signed: every other field, as canonical JSON."""
        fields = asdict(self)
        del fields["signature"]
        return rfc8785.dumps(fields)


def public_hex(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()
