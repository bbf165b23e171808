"""What the client tells its user, through the logger `holacache`. Of a request it may quote only a tool's name."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from holacache_client.rules.events import BypassReason
from holacache_client.rules.reasons import BYPASSES

logger = logging.getLogger("holacache")


class Notices:
    def __init__(self) -> None:
        self._given: set[str] = set()

    def once(self, kind: str, message: str) -> None:
        """Warn, unless a warning of this kind has been given."""
        if kind not in self._given:
            self._given.add(kind)
            logger.warning("holacache: %s", message)

    def bypass(self, reason: BypassReason, explanation: str) -> None:
        if reason not in self._given:
            self.once(reason, f"caching is bypassed ({reason}). {explanation} Fix: {BYPASSES[reason].fix}")

    @contextmanager
    def contained(self, doing: str) -> Iterator[None]:
        """Keep an error of ours from reaching the caller. Its message is left out, since it may quote a prompt."""
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            failure = f"{type(error).__name__} in {place.name}, line {place.lineno}"
            self.once(f"{doing} {failure}", f"could not {doing} ({failure}). Model calls go on.")
