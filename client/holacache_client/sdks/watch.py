"""Tells a plan how its call goes. Every SDK's hooks do that through a `Watch`, which keeps faults from the caller."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from holacache_client.calls.plan import Plan
from holacache_client.notices import Notices
from holacache_client.rules.events import Status


class Watch:
    """No method raises. After a fault, the call still gets its event."""

    def __init__(self, plan: Plan, notices: Notices) -> None:
        self.plan = plan
        self._notices = notices
        self._has_lost_track = False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For a block that looks at the reply."""
        with self._notices.contained("watch a reply"):
            try:
                yield
            except Exception:
                self._has_lost_track = True
                # The counts so far may be only a part, and absent is better than wrong.
                self.plan.reply.usage.clear()
                raise

    @contextmanager
    def attaching(self) -> Iterator[None]:
        """For a block that ends the call, or arranges for it to be ended. After a fault, nothing else would."""
        with self.guarded():
            yield
        if self._has_lost_track:
            self.finish("ok")

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """For a block of the SDK's own work. An error in it ends the call, and goes on to the caller."""
        try:
            yield
        except BaseException as error:
            self.fail(error)
            raise

    def take_event(self, text: bytes | str) -> None:
        """Read one event of a stream, and end the call if the event says so."""
        with self.guarded():
            _take_json(self.plan, text)
        self.finish_if_told()

    def take_whole(self, body: bytes | str) -> None:
        """End the call with the whole body of its reply."""
        with self.attaching():
            is_json = _take_json(self.plan, body)
            if is_json:
                self.finish(self.plan.reply.status or "ok")
            else:
                self.finish("failed")

    def finish_if_told(self) -> None:
        if self.plan.reply.status:
            self.finish(self.plan.reply.status)

    def run_out(self) -> None:
        """End a call whose stream has no more events."""
        with self.attaching():
            # After a fault, the event that ends the stream may have been missed.
            if not self._has_lost_track:
                self.finish(self.plan.reply.status_at_end())

    def finish(self, status: Status) -> None:
        with self._notices.contained("record a call"):
            self.plan.finish(status)

    def fail(self, error: BaseException) -> None:
        with self._notices.contained("record a call"):
            self.plan.fail(error)


def _take_json(plan: Plan, text: bytes | str) -> bool:
    """Give the plan a reply or an event. False if the text is not a JSON object."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        data = msgspec.json.decode(text)
        if isinstance(data, dict):
            plan.take(data)
            return True
    return False
