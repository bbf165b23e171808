"""Receives a request's body without a thread, within a deadline, and in bounded memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import IO

from granian.rsgi import HTTPProtocol, ProtocolClosed

# Choices: the longest silence within a body, and the longest time for all of it.
SILENCE_SECONDS = 10
BODY_SECONDS = 60
# A choice: more than this goes to a temporary file.
MOST_IN_MEMORY = 512 * 1024


async def chunks_of(protocol: HTTPProtocol) -> AsyncIterator[bytes]:
    """Granian lets a body be iterated only once. This can be left off and taken up again."""
    async for chunk in protocol:
        yield chunk


async def receive(chunks: AsyncIterator[bytes], file: IO[bytes] | None, limit: float) -> int:
    """Copy the body until it ends, or passes the limit. Returns its size so far, or raises TimeoutError."""
    now = asyncio.get_running_loop().time
    deadline = now() + BODY_SECONDS
    size = 0
    async with asyncio.timeout(SILENCE_SECONDS) as timeout:
        async for chunk in chunks:
            if file:
                file.write(chunk)
            size += len(chunk)
            if size > limit:
                break
            timeout.reschedule(min(now() + SILENCE_SECONDS, deadline))
    return size


async def discard(chunks: AsyncIterator[bytes]) -> None:
    """Read a refused body to its end. A sender that is cut off sees a broken pipe, and not why it was refused."""
    with suppress(TimeoutError, ProtocolClosed):
        await receive(chunks, None, limit=float("inf"))
