"""Conversations with a known cost, on Claude Sonnet at $3 a million, reads at $0.30, and writes at $3.75 or $6."""

import hashlib
from datetime import timedelta

from django.utils import timezone

from diagnostics import tasks
from tests.organisation import SONNET, event

PREFIX = 10_000


def call(seconds, read, write, session="s", uncached=0, **fields):
    time = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=20, seconds=-seconds)
    usual = {"agent": "mira", "seat": "chat", "session": session, "ttl_seconds": 300, "policy_revision": 1, **SONNET}
    return event(read=read, write=write, uncached=uncached, time=time.isoformat(), **usual | fields)


def conversation(pause, calls=120, ttl=300, **fields):
    """The same prefix each time, read if the pause allows."""
    reads = [PREFIX * (number > 0 and pause <= ttl) for number in range(calls)]
    return [call(number * pause, read, PREFIX - read, ttl_seconds=ttl, **fields) for number, read in enumerate(reads)]


def segments(tools="t", system="s", tokens=PREFIX):
    hashes = [hashlib.sha256(str(text).encode()).hexdigest()[:16] for text in (tools, (tools, system))]
    return [
        {"id": "tools", "hash": hashes[0], "tokens": tokens // 20},
        {"id": "system", "hash": hashes[1], "tokens": tokens, "marked": True},
    ]


def replayed(organisation, settings, **filters):
    queued = organisation.owner.send("POST", "replays", {"workspace": "prod", "settings": settings, **filters})
    assert (queued.status_code, queued.json()["state"]) == (202, "queued")
    tasks.study()
    result = organisation.owner.get(f"replays/{queued.json()['id']}")
    assert result["state"] == "done"
    return result


def kept_alive(pauses, ttl=300, horizon=0, session="s", start=0, is_ended=False, **fields):
    """A growing conversation with these pauses, and the renewals that a client sends in them and after the last."""
    events, now, cached = [], start, 0
    for number, pause in enumerate([*pauses, 0 if is_ended else float("inf")]):
        prefix = PREFIX + 100 * number
        events.append(call(now, cached, prefix - cached, session, ttl_seconds=ttl, **fields))
        renewals = [after for after in range(ttl - 30, horizon + 1, ttl - 30) if after < pause]
        for after in renewals:
            events.append(call(now + after, prefix, 0, session, ttl_seconds=ttl, purpose="keep_alive", **fields))
        cached = prefix if pause <= max(renewals, default=0) + ttl else 0
        now += pause
    return events
