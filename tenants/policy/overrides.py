"""The settings of an edit that another entry overrides, found by asking the resolver."""

from collections.abc import Iterator

from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Block, Document, blocks, split_target
from holacache_client.rules.errors import FieldError
from holacache_client.rules.layers import merge_layers
from tenants.capabilities.services import tenant_catalog
from tenants.policy.edits import Place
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
            for name, entry in _overridden(block, after, document, catalog):
                cause = f"is overridden by the policy of the workspace {each_workspace.slug}, for {entry}"
                yield FieldError(f"{block.path}.{name}", cause)


def _overridden(
    block: Block, tenant: Document, workspace: Document, catalog: Capabilities
) -> Iterator[tuple[str, str]]:
    """Each of the block's settings that the workspace overrides, with the first entry for which it does."""
    places = [block, *(inner for inner in blocks(workspace) if reaches(block, inner))]
    for name, value in block.settings.items():
        for place in places:
            provider, model = split_target(place.target or "")
            merged = merge_layers(PolicyTarget(place.agent, place.seat, provider, model), catalog, tenant, workspace)
            if merged.sources[name].startswith("workspace:") and merged.settings[name] != value:
                yield name, Place(place.agent, place.seat, place.target).words
                break


def reaches(outer: Block, inner: Block) -> bool:
    """Whether the outer block applies to every call that the inner one does."""
    provider, _, _ = (inner.target or "").partition("/")
    return (
        outer.agent in (None, inner.agent)
        and outer.seat in (None, inner.seat)
        and outer.target in (None, inner.target, f"{provider}/*")
    )


def _changed_blocks(before: Document, after: Document) -> Iterator[Block]:
    """Each block that has new values, with those alone."""
    old_settings = {block.keys: block.settings for block in blocks(before)}
    for block in blocks(after):
        old = old_settings.get(block.keys, {})
        if changed := {name: value for name, value in block.settings.items() if old.get(name) != value}:
            yield block._replace(settings=changed)
