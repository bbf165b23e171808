"""Which of the calls in a Codex fork's log are copies of its ancestors', and which ancestor made each."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from holacache_client.importers.store import Store, StoredDict, StoredSet
from holacache_client.rules.json_values import value_at

# A UUID of version 7 starts with 48 bits of milliseconds, and 80 others follow.
_BITS_AFTER_TIME = 80
# A choice: a fork writes its copies as it starts, and no reply of its own comes this soon.
_COPYING_SECONDS = 1


class LoggedCall(NamedTuple):
    # When its line was written, in seconds since 1970.
    time: float | None
    fields: dict[str, Any]


@dataclass
class Thread:
    """What one log says of its session."""

    id: Any = None
    created: float | None = None
    # The parent first, and then any others whose `session_meta` the log repeats.
    ancestor_ids: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, meta: dict[str, Any], line_time: object) -> "Thread":
        thread = cls(meta.get("id"), time_in_id(meta.get("id")) or seconds_of(line_time))
        spawned_by = value_at(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
        thread.add_ancestor(meta.get("forked_from_id") or spawned_by)
        return thread

    def add_ancestor(self, thread_id: object) -> None:
        if thread_id and thread_id != self.id and thread_id not in self.ancestor_ids:
            self.ancestor_ids.append(str(thread_id))

    def maker_of_turn(self, turn_id: object) -> Any:
        """The id of the thread that made a turn, or None if the ids do not carry their times."""
        started = time_in_id(turn_id)
        if started is None or self.created is None:
            return None
        if started >= self.created or not self.ancestor_ids:
            return self.id
        return self._ancestor_at(started)

    def likely_maker(self, line_time: float | None) -> Any:
        """As `maker_of_turn`, by when the line was written. It is for a fork whose parent's log is missing."""
        if line_time is None or self.created is None or line_time > self.created + _COPYING_SECONDS:
            return self.id
        return self._ancestor_at(line_time)

    def _ancestor_at(self, time: float) -> str:
        """The youngest ancestor that existed at the time."""
        existing = [thread_id for thread_id in self.ancestor_ids if (time_in_id(thread_id) or 0) <= time]
        return max(existing, key=lambda thread_id: time_in_id(thread_id) or 0, default=self.ancestor_ids[0])


class Threads:
    """The threads whose logs have been read."""

    def __init__(self, store: Store) -> None:
        self._by_id = StoredDict(store, "threads")
        # By their thread, and by their running total and their own counts, which a copy has too.
        self._calls = StoredDict(store, "thread_calls")
        # Those that a fork asked for before their logs were read.
        self._missed_ids = StoredSet(store, "missed_threads")

    def add(self, thread: Thread) -> bool:
        """Add or update a thread. Returns whether a fork has already been read without it."""
        thread_id = str(thread.id)
        was_missed = thread_id not in self._by_id and thread_id in self._missed_ids
        self._by_id[thread_id] = vars(thread)
        return was_missed

    def add_call(self, thread: Thread, counts: str, call: LoggedCall) -> None:
        self._calls[str(thread.id), counts] = call

    def has_parent_of(self, thread: Thread) -> bool:
        return thread.ancestor_ids[0] in self._by_id

    def original_of(self, thread: Thread, counts: str) -> LoggedCall | None:
        """The call with these counts that the oldest ancestor logged before its line forked off."""
        original = None
        for ancestor, child in self._ancestry(thread):
            stored = self._calls[str(ancestor.id), counts]
            if stored is None:
                continue
            call = LoggedCall(*stored)
            # A parent may go on, and a later call of its own may have the same counts by chance.
            came_later = call.time and child.created and call.time > child.created + _COPYING_SECONDS
            if not came_later:
                original = call
        return original

    def _ancestry(self, thread: Thread) -> Iterator[tuple[Thread, Thread]]:
        """Each known ancestor, from the youngest on, with the known descendant that is nearest to it."""
        seen = {str(thread.id)}
        pending = list(thread.ancestor_ids)
        child = thread
        while pending:
            thread_id = pending.pop(0)
            if thread_id in seen:
                continue
            seen.add(thread_id)
            if thread_id not in self._by_id:
                self._missed_ids.add(thread_id)
                continue
            ancestor = Thread(**self._by_id[thread_id])
            yield ancestor, child
            pending = ancestor.ancestor_ids + pending
            child = ancestor


def time_in_id(text: object) -> float | None:
    """Seconds since 1970, for a UUID of version 7."""
    with suppress(ValueError):
        parsed = uuid.UUID(str(text))
        if parsed.version == 7:
            return (parsed.int >> _BITS_AFTER_TIME) / 1000
    return None


def seconds_of(timestamp: object) -> float | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(str(timestamp)).timestamp()
    return None
