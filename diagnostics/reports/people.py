"""Who runs Claude Code, and whether their managed settings have the present policy."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Literal, NamedTuple

from django.utils import timezone

from diagnostics.storage.calls import from_micros, to_micros
from diagnostics.storage.models.events import Series
from diagnostics.storage.models.labels import Label
from holacache_client.rules.claude_code import AGENT, DEFAULT_MODEL, TTL_VARIABLES
from holacache_client.rules.dimensions import PolicyTarget
from tenants.bundle.staleness import Staleness
from tenants.workspaces.models import Workspace

# A choice: someone with no call for this long may have left.
LISTED_FOR = timedelta(days=30)

State = Literal["behind", "unmanaged", "current"]


class Person(NamedTuple):
    """As of their latest call."""

    user: str
    team: str | None
    time: datetime
    policy_revision: int | None
    state: State


def people_in(workspace: Workspace, staleness: Staleness) -> Iterator[Person]:
    """The latest first."""
    providers = set(Series.objects.filter(workspace=workspace, agent=AGENT).values_list("provider", flat=True))
    targets = [PolicyTarget(AGENT, seat, provider, DEFAULT_MODEL) for seat in TTL_VARIABLES for provider in providers]

    @cache
    def state_of(revision: int | None) -> State:
        if revision is None:
            return "unmanaged"
        if any(staleness.is_stale(target, revision) for target in targets):
            return "behind"
        return "current"

    labels = Label.objects.filter(workspace=workspace, name__isnull=False)
    teams: dict[int | None, str | None] = dict(labels.filter(dimension="team").values_list("id", "name"))
    recent = labels.filter(dimension="user", last_time__gte=to_micros(timezone.now() - LISTED_FOR))
    for user in recent.order_by("-last_time"):
        revision = user.last_policy_revision
        time = from_micros(user.last_time or 0)
        yield Person(user.name or "", teams.get(user.last_team_id), time, revision, state_of(revision))
