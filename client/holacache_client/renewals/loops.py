"""Finds out whether an async agent's event loop runs through its pauses, as its renewals need."""

from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from holacache_client.calls.renewable import CachedCall
from holacache_client.moments import Moment
from holacache_client.rules.keep_alive import renewal_interval

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# A choice: how many of the latest sessions are remembered.
_MOST_SESSIONS = 1000


@dataclass
class _Run:
    """One stretch of time in which a loop runs."""

    first_call: Moment


class EventLoops:
    """Not safe for threads: the keeper holds a lock around it."""

    def __init__(self) -> None:
        self._runs: WeakKeyDictionary[AbstractEventLoop, _Run] = WeakKeyDictionary()
        # That of each session's last call. The latest is last.
        self._run_by_chain: dict[str, _Run] = {}
        self._stops_between_turns = False

    def forget_stopped(self) -> None:
        for loop in list(self._runs):
            if not loop.is_running():
                del self._runs[loop]

    def note_call(self, call: CachedCall, loop: "AbstractEventLoop") -> None:
        self.forget_stopped()
        earlier_run = self._run_by_chain.pop(call.chain, None)
        if earlier_run and not any(run is earlier_run for run in self._runs.values()):
            self._stops_between_turns = True
        self._run_by_chain[call.chain] = self._runs.setdefault(loop, _Run(call.started))
        if len(self._run_by_chain) > _MOST_SESSIONS:
            del self._run_by_chain[next(iter(self._run_by_chain))]

    def will_last(self, call: CachedCall, loop: "AbstractEventLoop") -> bool:
        """For a noted call. Once a session has outlived a loop, only one that has run for a whole pause is trusted."""
        age = call.started.seconds_since(self._runs[loop].first_call)
        return not self._stops_between_turns or age >= renewal_interval(call.shortest_ttl)
