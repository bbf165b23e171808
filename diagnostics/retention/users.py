"""Erases a user's name, and keeps the totals."""

from diagnostics.alerts.budgets import delete_budget
from diagnostics.budgets.models import Budget
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.known_labels import stamp_labels
from diagnostics.storage.models.labels import Label
from diagnostics.storage.store import EventStore
from tenants.ledger.changes import Actor, audited_change
from tenants.privacy.erased_users import is_same_user, note_erased
from tenants.workspaces.models import Workspace


def erase_user(actor: Actor, name: str) -> bool:
    """Returns whether any call had that name."""
    with audited_change(actor) as change:
        # A batch that is under way could store the name.
        for workspace in Workspace.objects.order_by("id"):
            store = EventStore(workspace)
            store.lock()
            stamp_labels(store)
        note_erased(change, name)
        users = Label.objects.filter(dimension="user")
        ids = [label_id for label_id, stored in users.values_list("id", "name") if is_same_user(stored, name)]
        users.filter(id__in=ids).update(name=None)
        for budget in Budget.objects.exclude(user=None):
            if is_same_user(budget.user, name):
                delete_budget(actor, budget.uid)
        for job in ReplayJob.objects.all():
            if is_same_user(job.request["labels"].get("user"), name):
                job.delete()
        change.record("user.erased", f"tenant:{change.tenant.slug}", after={"had_calls": bool(ids)})
    return bool(ids)
