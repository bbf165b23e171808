"""What the client remembers of a session's last call, to explain the next call's loss."""

from msgspec import Struct


class CallSnapshot(Struct, kw_only=True):
    """Hashes and counts of one call. It is stored, so a new field needs a default."""

    time: float
    # A hash for each thing whose change has a name.
    causes: dict[str, str]
    reuse_key: str | None
    # The last turn of the stable prefix, and its hash.
    last_turn: tuple[int, str] | None
    written: tuple[int, int] | None
    sensitive: bool
    # What the provider held afterwards, for how long, and how much of that may go unread with nothing lost.
    held_tokens: int = 0
    ttl_seconds: int | None = None
    slack_tokens: int = 0
    # Whether the session's tag has ever changed.
    retagged: bool = False
