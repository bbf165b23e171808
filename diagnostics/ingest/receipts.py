"""Each id of a call leaves a receipt: its digest, and the `seq` of its call. No id can hold a # or a !."""

from hashlib import blake2b

# With PostgreSQL's length byte and the workspace, 11 bytes make a key of 16. Among ten billion ids in one workspace,
# the chance that any two collide is below one in a million.
_DIGEST_BYTES = 11
_EMPTY_HASH = blake2b(digest_size=_DIGEST_BYTES)


def digest_of(name: str) -> bytes:
    # A copy is quicker to make than a new one.
    hasher = _EMPTY_HASH.copy()
    hasher.update(name.encode())
    return hasher.digest()


def forwarding_digest(seq: int) -> bytes:
    """The digest of the receipt that says which event this one was merged into."""
    return digest_of(f"#{seq}")


def replaced_digest(seq: int) -> bytes:
    """The digest of the receipt that says that this event was replaced, and not purged."""
    return digest_of(f"!{seq}")
