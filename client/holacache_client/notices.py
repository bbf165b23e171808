"""What the client tells its user, through the logger `holacache`. Nothing here may quote a request."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from holacache_client.rules.events import BypassReason

logger = logging.getLogger("holacache")

BYPASS_FIXES: dict[BypassReason, str] = {
    "policy_unavailable": "Check HOLACACHE_URL and HOLACACHE_KEY, and that the server is running.",
    "off": "Set the mode to automatic for this agent, seat and model.",
    "disabled": "If that is not meant, set the mode to automatic.",
    "capability": "Add a row or an alias for the model, or name its provider in wrap().",
    "retention": "Grant a consent that covers the retention, or use a shorter TTL.",
    "ttl": "Use a TTL that the model lists, and the same one in any markers of your own.",
    "ambient": "If the agent calls often enough to read what it writes, clear its ambient flag.",
    "reuse": "Raise expected_reuses, or use a shorter TTL.",
    "partition": "Name the session, principal or run in scope() or wrap(), or widen sharing.",
    "sensitivity": "Move tainted and restricted data after the stable part of the prompt.",
    "breakpoints": "Correct the breakpoints, or set the mode to automatic.",
    "size": "Move stable content to the front of the prompt. A short prompt needs no fix.",
}


class Notices:
    def __init__(self) -> None:
        self._given: set[str] = set()

    def once(self, kind: str, message: str) -> None:
        if kind not in self._given:
            self._given.add(kind)
            logger.warning("holacache: %s", message)

    def bypass(self, reason: BypassReason, explanation: str) -> None:
        if reason not in self._given:
            self.once(reason, f"caching is bypassed ({reason}). {explanation} Fix: {BYPASS_FIXES[reason]}")

    @contextmanager
    def contained(self, doing: str) -> Iterator[None]:
        """Keep a fault of ours from reaching the caller. Its message is left out, since it may quote a prompt."""
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            failure = f"{type(error).__name__} in {place.name}, line {place.lineno}"
            self.once(f"{doing} {failure}", f"could not {doing} ({failure}). Model calls go on.")
