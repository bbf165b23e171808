"""What the client remembers of a session's last call, to plan the next call and to explain its loss."""

from msgspec import Struct

from holacache_client.rules.segments import Segment
from holacache_client.rules.usage import Usage


class CallSnapshot(Struct, kw_only=True):
    """Hashes and counts of one call. It is stored as JSON, so a new field needs a default."""

    time: float
    # By invalidation reason: a value or a hash of the thing that changes. `model` is the provider, a space and the id.
    causes: dict[str, str]
    reuse_key: str | None
    # The number of the last turn of the stable prefix, and its hash.
    last_turn: tuple[int, str] | None
    # The position of the last marker, and whether the session has held tainted or restricted data.
    written: tuple[int, int] | None
    sensitive: bool
    # What the provider held afterwards, and for how long.
    held_tokens: int = 0
    ttl_seconds: int | None = None
    # Whether the session's tag has ever changed.
    retagged: bool = False
    # Only of a hit or a miss. Without it, the next call's loss is left for the server to explain.
    usage: Usage | None = None
    segments: list[Segment] = []
    # The event's `first_read_tokens` and `held_tokens`, for a call of several iterations.
    first_read_tokens: int | None = None
    last_held_tokens: int | None = None
    # A hash of the tools with their keys in the order sent, or "" if there were none to cache. It is None in the
    # snapshots of 0.1.0, which did not sort the keys.
    tools_as_sent: str | None = None
    # When a keep-alive last read or wrote what this call cached.
    renewed_at: float | None = None
