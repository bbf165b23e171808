"""Each id of a call leaves a receipt: its digest, and the `seq` of its call. No id can hold a # or a !."""

from collections.abc import Callable
from hashlib import blake2b

from diagnostics.database import WorkspaceSql
from diagnostics.storage.calls import from_micros
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event
from tenants.workspaces.models import Workspace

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


def age_check(workspace: Workspace) -> Callable[[Event], None] | None:
    """A check that refuses a call whose receipt may have been deleted. None while no receipt has been."""
    select = "SELECT MAX(last_time) FROM diagnostics_purgedmonth WHERE workspace_id = %s AND next_first_byte > 0"
    ((last_time,),) = WorkspaceSql(workspace).fetch(select, workspace.id)
    if last_time is None:
        return None
    forgotten_until = from_micros(last_time)

    def check(event: Event) -> None:
        if event.time <= forgotten_until:
            raise FieldError("time", "is from before the oldest receipt, so the call may have been counted already")

    return check
