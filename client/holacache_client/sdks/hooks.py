"""What an SDK's wrapper needs from the `Holacache` that made it."""

from collections.abc import Callable
from typing import NamedTuple

from holacache_client.calls.plan import Plan
from holacache_client.calls.scopes import Scopes
from holacache_client.notices import Notices
from holacache_client.planning.dialects import Api
from holacache_client.planning.prompt import Json
from holacache_client.renewals.keeper import Keeper


class Hooks(NamedTuple):
    # Plans a call. It takes the API, the provider that the client seems to call, the model and the request.
    start: Callable[[Api, str, str, Json], Plan]
    notices: Notices
    scopes: Scopes
    # None unless the agent has opted in to keep-alives.
    keeper: Keeper | None = None

    def warn_uncovered(self, calls: str) -> None:
        """For a route that can ask a provider to cache, and that holacache passes on unchanged."""
        self.notices.once(calls, f"{calls} are not governed: they follow no policy or consent, and are not reported.")
