"""A workspace's policy as it stood at earlier revisions, which events name in `policy_revision`."""

from functools import cache

import msgspec
from django.utils import timezone

from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import resolve
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.layers import merge_layers
from holacache_client.rules.settings import SWITCHED_OFF
from tenants.policy.services import policy_at
from tenants.workspaces.models import Workspace


def asked_horizon(bundle: Bundle, target: PolicyTarget) -> int:
    """The policy's `keep_alive_seconds`, whether or not a consent covers it."""
    merged = merge_layers(target, bundle.catalog, bundle.tenant_policy, bundle.workspace_policy)
    horizon: int = merged.settings["keep_alive_seconds"]
    return horizon


class PolicyHistory:
    """The present bundle, and what the documents before it asked for."""

    def __init__(self, workspace: Workspace, bundle: Bundle) -> None:
        self.bundle = bundle
        self._workspace = workspace
        # Cached, because every seat asks about the same few revisions.
        self._bundle_at = cache(self._read_bundle_at)
        # Cached, because every call asks.
        self.ttl_at = cache(self._ttl_at)
        self.horizon_at = cache(self._horizon_at)

    def _ttl_at(self, target: PolicyTarget, revision: int) -> int | None:
        """The TTL that the policy asked of these calls, or None if it did not turn caching on."""
        decision = resolve(self._bundle_at(revision), now=timezone.now(), **target._asdict())
        if decision.mode in SWITCHED_OFF:
            return None
        return decision.ttl_seconds

    def _horizon_at(self, target: PolicyTarget, revision: int) -> int:
        return asked_horizon(self._bundle_at(revision), target)

    def _read_bundle_at(self, revision: int) -> Bundle:
        return msgspec.structs.replace(
            self.bundle,
            tenant_policy=policy_at(None, revision).document,
            workspace_policy=policy_at(self._workspace, revision).document,
        )
