"""The settings of an edit that another entry overrides, found by asking the resolver."""

from collections.abc import Iterator

from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Block, Document, blocks, split_target
from holacache_client.rules.errors import FieldError
from holacache_client.rules.layers import merge_layers
from tenants.capabilities.services import tenant_catalog
from tenants.policy.services import current_policy
from tenants.workspaces.models import Workspace


def overridden_changes(workspace: Workspace | None, before: Document, after: Document) -> Iterator[FieldError]:
    """For an edit of the tenant's document. Only a lock overrides a workspace's, and that has its own warning."""
    changes = list(_changed_blocks(before, after))
    if workspace or not changes:
        return
    catalog = tenant_catalog()
    for each_workspace in Workspace.objects.order_by("slug"):
        document = current_policy(each_workspace).document
        for block in changes:
            provider, model = split_target(block.target or "")
            merged = merge_layers(PolicyTarget(block.agent, block.seat, provider, model), catalog, after, document)
            for name, value in block.settings.items():
                if merged.sources[name].startswith("workspace:") and merged.settings[name] != value:
                    cause = f"has no effect in the workspace {each_workspace.slug}, whose own policy overrides it"
                    yield FieldError(f"{block.path}.{name}", cause)


def _changed_blocks(before: Document, after: Document) -> Iterator[Block]:
    """Each block that has new values, with those alone."""
    old_settings = {block.keys: block.settings for block in blocks(before)}
    for block in blocks(after):
        old = old_settings.get(block.keys, {})
        if changed := {name: value for name, value in block.settings.items() if old.get(name) != value}:
            yield block._replace(settings=changed)
