"""Reads a reply as a wrapped client does, and gives the result as JSON."""

import msgspec

from holacache_client.calls.replies import Reply
from holacache_client.rules.events import Event


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def read_reply(api, received, started):
    reply = Reply(api)
    for data in received:
        reply.take(data)
    event = msgspec.convert(started, Event)
    event.service_tier = reply.service_tier
    event.usage = reply.counts()
    calls = as_json(reply.calls(event))
    return {"id": reply.id, "status": reply.status_at_end(), "diagnosed_reason": reply.diagnosed_reason, "calls": calls}
