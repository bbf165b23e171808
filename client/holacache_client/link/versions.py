"""Leaves out of events the fields that an older server would reject them for."""

from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus

import msgspec

from holacache_client.link.server import Server, Unreachable, is_busy
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.event_versions import EVENT_VERSION, FIRST_EVENT_VERSION, as_version


class _Bearer(msgspec.Struct):
    event_version: int = FIRST_EVENT_VERSION


def for_server(server: Server, bundle: Bundle | None, texts: Iterable[bytes], deadline: float) -> Iterable[bytes]:
    """The events as the server takes them. The outbox holds them whole, since they may wait through its upgrade.

    With no bundle, the server is asked for its version. Raises `Unreachable` if it cannot say just now.
    """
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
    """Even a key that may not read the bundle may ask this."""
    response = server.ask("GET", "key", deadline)
    if is_busy(response):
        raise Unreachable(f"status {response.status_code}")
    if response.status_code == HTTPStatus.OK:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(response.content, type=_Bearer).event_version
    return FIRST_EVENT_VERSION
