"""The TTLs at which a model's calls write to the cache."""

from datetime import timedelta

from django.utils import timezone

from diagnostics.storage.calls import to_micros
from diagnostics.storage.selection import Selection, first_calls
from holacache_client.rules.decision import resolve
from tenants.bundle.services import build_bundle
from tenants.workspaces.models import Workspace

# Choices that bound the search for the model's latest writes.
_LOOK_BACK = timedelta(days=30)
_MOST_CALLS = 1000


def ttls_in_use(provider: str, model: str) -> set[int]:
    """Those that the policy gives it, and those of its latest writes, in any workspace."""
    now = timezone.now()
    ttls: set[int | None] = set()
    for workspace in Workspace.objects.all():
        selection = Selection([workspace], {"provider": provider, "model": model}, to_micros(now - _LOOK_BACK))
        bundle = build_bundle(workspace.id).bundle
        for agent, seat in {(None, None), *selection.series().values_list("agent", "seat")}:
            decision = resolve(bundle, provider, model, now=now, agent=agent, seat=seat)
            if decision.will_cache:
                ttls.add(decision.ttl_seconds)
        for call in first_calls(selection.events().filter(cache_write__gt=0).order_by("-time"), _MOST_CALLS):
            ttls.update(call.writes())
    return {ttl for ttl in ttls if ttl}
