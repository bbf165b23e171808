"""Whether a call's revision was outdated by a change that concerns that call."""

from functools import cache, partial
from typing import Any

from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.layers import merge_layers
from tenants.policy.services import policy_at
from tenants.workspaces.models import Workspace


class Staleness:
    def __init__(self, workspace: Workspace, catalog: Capabilities) -> None:
        self._workspace = workspace
        self._catalog = catalog
        self._tenant_policy_at = cache(partial(policy_at, None))
        self._workspace_policy_at = cache(partial(policy_at, workspace))

    def is_stale(self, target: PolicyTarget, revision: int) -> bool:
        current = self._workspace.revision
        if revision >= current:
            return False
        # With nothing on record, the last change may have concerned any call.
        other_changes = self._workspace.other_changes or {"": current}
        if any(revision < changed and self._concerns(subject, target) for subject, changed in other_changes.items()):
            return True
        return self._settings_at(target, revision) != self._settings_at(target, current)

    def _concerns(self, subject: str, target: PolicyTarget) -> bool:
        """`subject` is as `Change.publish` takes it."""
        provider, _, model = subject.partition("/")
        if not model:
            return provider in ("", target.provider)
        identity = self._catalog.identity
        return provider == target.provider and identity(provider, model) == identity(provider, target.model)

    def _settings_at(self, target: PolicyTarget, revision: int) -> tuple[Any, ...]:
        documents = (self._tenant_policy_at(revision).document, self._workspace_policy_at(revision).document)
        merged = merge_layers(target, self._catalog, *documents)
        return merged.settings, merged.ambient_source is None, merged.paid_write
