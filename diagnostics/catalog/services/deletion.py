"""Deletes a model's events, figures and policy entries from a workspace."""

from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone
from msgspec import Struct

from diagnostics.advice.models import Advice
from diagnostics.catalog.services.policy_entries import without_model
from diagnostics.database import placeholders
from diagnostics.pipeline.job import BATCH_SIZE, process_batch
from diagnostics.pipeline.lines import RollupKey, RollupTotals
from diagnostics.pipeline.rollup_changes import RollupChanges, save_rows
from diagnostics.storage.models.events import EventRow, Series
from diagnostics.storage.models.rollups import HOUR, Rollup, SetAside
from diagnostics.storage.selection import first_calls
from diagnostics.storage.store import EventStore
from holacache_client.rules.capabilities import Capabilities
from tenants.bundle.services import build_bundle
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
    """Remove a model's events, rollups and policy entries. Receipts stay, so a repeated event stays deleted."""
    with audited_change(actor) as change:
        bundle = build_bundle(workspace.id).bundle
        pruned = without_model(bundle, provider, model, change.time)
        if pruned.document != bundle.workspace_policy:
            put_policy(actor, workspace, pruned.document)
        deleted_events = _delete_figures(workspace, bundle.catalog, provider, model)
        deletion = ModelDeletion(deleted_events, pruned.removed_paths, pruned.kept_paths)
        change.record("model.deleted", f"workspace:{workspace.slug}/model:{provider}/{model}", before=deletion)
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


def _series_of(workspace: Workspace, catalog: Capabilities, provider: str, model: str) -> QuerySet[Series]:
    """The series that go with a model.

    The id of a catalog row takes all of the model's names with it. Any other id takes only its own events.
    """
    provider_series = Series.objects.filter(workspace=workspace, provider=provider)
    sent_ids = provider_series.values_list("model", flat=True)
    matching_ids = {sent for sent in sent_ids if model in (sent, catalog.canonical(provider, sent))}
    return provider_series.filter(model__in=matching_ids)


def _delete_figures(workspace: Workspace, catalog: Capabilities, provider: str, model: str) -> int:
    """Delete a model's events, rollups, advice and series. Returns the number of events."""
    store = EventStore(workspace)
    # The job catches up first, so that each call is classified against the consents before it goes.
    while process_batch(store):
        pass

    model_series = _series_of(workspace, catalog, provider, model)
    deleted_events = _delete_events(store, workspace, model_series)
    _subtract_from_workspace_rollups(store, workspace, model_series)
    series_ids = [series.id for series in model_series]
    if series_ids:
        store.delete(Rollup, f"series_id IN ({placeholders(series_ids)})", *series_ids)
    SetAside.objects.filter(workspace=workspace, row__series_id__in=series_ids).delete()
    Advice.objects.filter(workspace=workspace, provider=provider, model__in=model_series.values("model")).delete()
    model_series.delete()
    # The calls that came next in their sessions need the job again.
    store.lock()
    return deleted_events


def _delete_events(store: EventStore, workspace: Workspace, model_series: QuerySet[Series]) -> int:
    events = EventRow.objects.filter(workspace=workspace, series__in=model_series).order_by("seq")
    deleted = 0
    last_seq = 0
    while calls := first_calls(events.filter(seq__gt=last_seq), BATCH_SIZE):
        store.remove(calls)
        deleted += len(calls)
        last_seq = calls[-1].seq
    return deleted


def _subtract_from_workspace_rollups(store: EventStore, workspace: Workspace, model_series: QuerySet[Series]) -> None:
    """Take the model's calls out of the rollups that sum all series, which are those with a negative span."""
    hourly = Rollup.objects.filter(workspace=workspace, series__in=model_series).filter(span=HOUR)
    key_length = len(RollupKey._fields)
    changes = RollupChanges()
    for hour, series_id, *columns in hourly.values_list("time", "series", *RollupKey._fields, *RollupTotals._fields):
        key = RollupKey(*columns[:key_length])
        totals = columns[key_length:]
        changes.take_out(hour, series_id, key, totals)

    workspace_rows = {}
    for row_key, changed_totals in changes.rows().items():
        span = row_key[0]
        if span < 0:
            workspace_rows[row_key] = changed_totals
    save_rows(store, workspace_rows)
