"""Deletes a model's events, figures and policy entries from a workspace."""

from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone
from msgspec import Struct

from diagnostics.advice.models import Advice
from diagnostics.catalog.services.policy_entries import without_model
from diagnostics.database import SECONDS_IN_A_REQUEST, work_through
from diagnostics.pipeline.erasure import erase_hidden_series, hide_series
from diagnostics.reports.figures import Figures
from diagnostics.reports.summary import Breakdown
from diagnostics.storage.models.events import EventRow, Series
from diagnostics.storage.selection import Selection
from holacache_client.rules.capabilities import Capabilities
from tenants.bundle.services import build_bundle
from tenants.capabilities.services import tenant_catalog
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.services import put_policy
from tenants.workspaces.models import Workspace


class ModelDeletion(Struct):
    """`policy_entries_kept` are the paths of entries without which caching would have turned on, or widened."""

    events: int
    policy_entries_removed: list[str]
    policy_entries_kept: list[str]


class DeletionPreview(NamedTuple):
    events: int
    # The ids under which those events were sent.
    model_ids: list[str]
    # The paths of the policy entries that would go, and of those that would stay.
    removed_paths: list[str]
    kept_paths: list[str]


def delete_model_data(actor: Actor, workspace: Workspace, provider: str, model: str) -> ModelDeletion:
    """Remove a model's events, rollups and policy entries. They are hidden at once, and erased in batches."""
    # The count reads many events, so it is made before anything is locked.
    events = preview_deletion(workspace, provider, model).events
    with audited_change(actor) as change:
        bundle = build_bundle(workspace.id).bundle
        pruned = without_model(bundle, provider, model, change.time)
        if pruned.document != bundle.workspace_policy:
            put_policy(actor, workspace, pruned.document)
        series = _series_of(workspace, bundle.catalog, provider, model)
        Advice.objects.filter(workspace=workspace, provider=provider, model__in=series.values("model")).delete()
        hide_series(workspace, series)
        deletion = ModelDeletion(events, pruned.removed_paths, pruned.kept_paths)
        change.record("model.deleted", f"workspace:{workspace.slug}/model:{provider}/{model}", before=deletion)
    work_through(erase_hidden_series(workspace), SECONDS_IN_A_REQUEST)
    return deletion


def preview_deletion(workspace: Workspace, provider: str, model: str) -> DeletionPreview:
    """What `delete_model_data` would do now."""
    bundle = build_bundle(workspace.id).bundle
    model_series = _series_of(workspace, bundle.catalog, provider, model)
    pruned = without_model(bundle, provider, model, timezone.now())
    return DeletionPreview(
        events=EventRow.objects.filter(workspace=workspace, series__in=model_series).count(),
        model_ids=sorted({series.model for series in model_series}),
        removed_paths=pruned.removed_paths,
        kept_paths=pruned.kept_paths,
    )


def summarise_model(workspace: Workspace, provider: str, model: str) -> Figures:
    """The figures that `delete_model_data` would take away."""
    model_ids = {series.model for series in _series_of(workspace, tenant_catalog(), provider, model)}
    breakdown = Breakdown(Selection([workspace], {"provider": provider}), ["model"])
    by_is_deleted = breakdown.parts(lambda labels: labels["model"] in model_ids)
    return by_is_deleted[True].summary()


def _series_of(workspace: Workspace, catalog: Capabilities, provider: str, model: str) -> QuerySet[Series]:
    """The series that go with a model.

    The id of a catalog row takes all of the model's names with it. Any other id takes only its own events.
    """
    provider_series = Series.objects.filter(workspace=workspace, provider=provider)
    sent_ids = provider_series.values_list("model", flat=True)
    matching_ids = {sent for sent in sent_ids if model in (sent, catalog.canonical(provider, sent))}
    return provider_series.filter(model__in=matching_ids)
