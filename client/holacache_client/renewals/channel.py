"""The way back to the provider: the SDK client that made a call, on the event loop that it made it on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from holacache_client.planning.prompt import Json

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Channel(NamedTuple):
    # Sends a body once, and returns the reply's JSON or raises. With a loop, it returns an awaitable of that.
    send: Callable[[Json], Any]
    client_is_closed: Callable[[], bool]
    # Equal for channels that reach the same cache of the provider's. It is a hash, since it depends on credentials.
    account: bytes
    loop: "AbstractEventLoop | None"

    def is_closed(self) -> bool:
        return self.client_is_closed() or (self.loop is not None and self.loop.is_closed())

    def is_paused(self) -> bool:
        """Whether its loop is between two runs."""
        return self.loop is not None and not self.loop.is_running()
