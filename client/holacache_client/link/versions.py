"""Leaves out of events the fields that an older server would reject them for."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus

import msgspec

from holacache_client.link.server import Server
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.event_versions import EVENT_VERSION, FIRST_EVENT_VERSION, as_version

# Gives the bundle, and whether its lease holds.
CurrentBundle = Callable[[], tuple[Bundle | None, bool]]


class _Bearer(msgspec.Struct):
    event_version: int = FIRST_EVENT_VERSION


def for_server(server: Server, current: CurrentBundle, texts: Iterable[bytes], deadline: float) -> Iterable[bytes]:
    """The events as the server takes them. The outbox holds them whole, since they may wait through its upgrade."""
    bundle, _ = current()
    if bundle and bundle.event_version >= EVENT_VERSION:
        return texts
    events = [msgspec.json.decode(text) for text in texts]
    version = FIRST_EVENT_VERSION
    if bundle:
        version = bundle.event_version
    elif any(as_version(event, FIRST_EVENT_VERSION) != event for event in events):
        version = _ask_version(server, deadline)
    return [msgspec.json.encode(as_version(event, version)) for event in events]


def _ask_version(server: Server, deadline: float) -> int:
    """For a key that may report, and may not read the bundle."""
    response = server.ask("GET", "key", deadline)
    if response.status_code == HTTPStatus.OK:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(response.content, type=_Bearer).event_version
    return FIRST_EVENT_VERSION
