"""Deletes a model's events, figures and policy entries from a workspace."""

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


def delete_model_data(actor: Actor, workspace: Workspace, provider: str, model: str) -> ModelDeletion:
    """Remove a model's events, rollups and policy entries. Receipts stay, so a repeated event stays deleted."""
    with audited_change(actor) as change:
        bundle = build_bundle(workspace.id).bundle
        document, removed, kept = without_model(bundle, provider, model, change.time)
        if document != bundle.workspace_policy:
            put_policy(actor, workspace, document)
        deletion = ModelDeletion(_delete_figures(workspace, bundle.catalog, provider, model), removed, kept)
        change.record("model.deleted", f"workspace:{workspace.slug}/model:{provider}/{model}", before=deletion)
    return deletion


def preview_deletion(workspace: Workspace, provider: str, model: str) -> tuple[int, list[str], list[str], list[str]]:
    """How many events would go and under which ids, and the policy entries that would go and stay."""
    bundle = build_bundle(workspace.id).bundle
    series = _series_of(workspace, bundle.catalog, provider, model)
    _, removed, kept = without_model(bundle, provider, model, timezone.now())
    events = EventRow.objects.filter(workspace=workspace, series__in=series).count()
    return events, sorted({each.model for each in series}), removed, kept


def _series_of(workspace: Workspace, catalog: Capabilities, provider: str, model: str) -> QuerySet[Series]:
    """The id of a catalog row takes all of the model's names with it. Any other id takes only its own events."""
    series = Series.objects.filter(workspace=workspace, provider=provider)
    sent = series.values_list("model", flat=True)
    return series.filter(model__in={name for name in sent if model in (name, catalog.canonical(provider, name))})


def _delete_figures(workspace: Workspace, catalog: Capabilities, provider: str, model: str) -> int:
    store = EventStore(workspace)
    # A call is classed before it goes.
    while process_batch(store):
        pass
    series = _series_of(workspace, catalog, provider, model)
    events = EventRow.objects.filter(workspace=workspace, series__in=series).order_by("seq")
    deleted = last_seq = 0
    while calls := first_calls(events.filter(seq__gt=last_seq), BATCH_SIZE):
        store.remove(calls)
        deleted, last_seq = deleted + len(calls), calls[-1].seq
    # The workspace's sums hold these too.
    rollups, changes = Rollup.objects.filter(workspace=workspace, series__in=series), RollupChanges()
    for hour, series_id, *row in rollups.filter(span=HOUR).values_list(
        "time", "series", *RollupKey._fields, *RollupTotals._fields
    ):
        changes.take_out(hour, series_id, RollupKey(*row[: len(RollupKey._fields)]), row[len(RollupKey._fields) :])
    save_rows(store, {key: amounts for key, amounts in changes.rows().items() if key[0] < 0})
    if ids := [each.id for each in series]:
        store.delete(Rollup, f"series_id IN ({placeholders(ids)})", *ids)
    SetAside.objects.filter(workspace=workspace, row__series_id__in=ids).delete()
    Advice.objects.filter(workspace=workspace, provider=provider, model__in=series.values("model")).delete()
    series.delete()
    # The calls that came next in their sessions need the job again.
    store.lock()
    return deleted
