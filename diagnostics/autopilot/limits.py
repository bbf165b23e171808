"""What keeps the autopilot away from a seat: its own recent steps, and people's edits."""

import json
from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from diagnostics.advice.entries import place_of
from diagnostics.advice.items import settings_of
from diagnostics.advice.models import AutopilotStep
from diagnostics.autopilot.record import ACTOR_NAME, all_steps
from diagnostics.autopilot.switch import TUNABLE_SETTINGS
from diagnostics.replay.seats import SeatReplay
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.settings import SETTINGS
from tenants.policy.edits import Place, settings_at
from tenants.policy.models import PolicyRevision
from tenants.workspaces.models import Workspace

_BETWEEN_CHANGES = timedelta(days=7)
# A choice: a change that lost money is not tried again for this long.
_BEFORE_A_RETRY = timedelta(days=14)


def is_resting(workspace: Workspace, target: PolicyTarget) -> bool:
    """Whether the seat had a step, on any of its models, too lately for another change."""
    return _steps_within(_BETWEEN_CHANGES, workspace, target).exists()


def was_just_undone(workspace: Workspace, target: PolicyTarget, settings: dict[str, Any]) -> bool:
    undone = _steps_within(_BEFORE_A_RETRY, workspace, target).filter(action="undone")
    return any(settings_of(step.advice) == settings for step in undone)


def _steps_within(period: timedelta, workspace: Workspace, target: PolicyTarget) -> QuerySet[AutopilotStep]:
    steps = all_steps().filter(workspace=workspace, created_at__gt=timezone.now() - period)
    return steps.filter(advice__agent=target.agent, advice__seat=target.seat)


def has_edited_entry(workspace: Workspace, seat: SeatReplay) -> bool:
    """Whether a person ever wrote, changed or removed the entry for this seat and model, under any of its names."""
    provider = seat.target.provider
    names = {series.model for series in seat.series}
    names.add(seat.bundle.catalog.identity(provider, seat.target.model))
    places = {place_of(seat.target._replace(model=name)) for name in names}
    return _has_a_person_changed(workspace, places, SETTINGS, after_revision=0)


def has_tuned_whole_seat(workspace: Workspace, target: PolicyTarget, after_revision: int) -> bool:
    """Whether a person has since chosen for the whole seat, which an entry for one of its models would overrule."""
    place = place_of(target)
    places = [place._replace(target=None), place._replace(target=f"{target.provider}/*")]
    return _has_a_person_changed(workspace, places, TUNABLE_SETTINGS, after_revision)


def _has_a_person_changed(
    workspace: Workspace, places: Collection[Place], setting_names: Collection[str], after_revision: int
) -> bool:
    """By the documents' history, so that an edit, advice, an undo and a rollback all count alike."""
    for layer in (None, workspace):
        revisions = PolicyRevision.objects.filter(workspace=layer).order_by("revision")
        before: dict[tuple[Place, str], Any] = {}
        for revision, actor, text in revisions.values_list("revision", "actor", "document"):
            after = _values_at(json.loads(text), places, setting_names)
            if after != before and actor != ACTOR_NAME and revision > after_revision:
                return True
            before = after
    return False


def _values_at(
    document: dict[str, Any], places: Collection[Place], setting_names: Collection[str]
) -> dict[tuple[Place, str], Any]:
    values = {}
    for place in places:
        for name, value in settings_at(document, place).items():
            if name in setting_names:
                values[place, name] = value
    return values
