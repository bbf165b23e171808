"""Points in time by both clocks: the wall clock can be set, and the monotonic one stops while a machine sleeps."""

import time
from typing import NamedTuple


class Moment(NamedTuple):
    wall: float
    monotonic: float

    @classmethod
    def now(cls) -> "Moment":
        return cls(time.time(), time.monotonic())

    def seconds_since(self, earlier: "Moment") -> float:
        """By the clock that has moved further."""
        return max(self.wall - earlier.wall, self.monotonic - earlier.monotonic)
