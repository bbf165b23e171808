"""What an edit of a policy would have done to the recent calls."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import msgspec
from django.utils import timezone

from diagnostics.replay.comparison import Comparison, compare, finished
from diagnostics.replay.engine import SeatReplay, latest, run, seats_in
from diagnostics.replay.simulator import Scenario
from diagnostics.storage.calls import to_micros
from diagnostics.storage.selection import Selection
from holacache_client.rules.decision import Decision
from holacache_client.rules.documents import Document
from holacache_client.rules.layers import CAPABILITY_SOURCE, DEFAULT_SOURCE
from holacache_client.rules.settings import replayed_settings
from tenants.workspaces.models import Workspace

LOOK_BACK = timedelta(days=30)
# Someone is waiting for the page.
MOST_CALLS_FOR_A_PAGE = 50_000


def effect_of(decision: Decision) -> dict[str, Any]:
    """The settings that a replay knows. A gate that asks for no caching counts as `disabled`."""
    is_gated = (decision.ambient and decision.paid_write) or decision.bypass_reason == "reuse"
    settings = {name: decision[name] for name in replayed_settings()}
    return settings | {"mode": "disabled" if is_gated else "automatic" if decision.mode == "expert" else decision.mode}


def chosen_in(decision: Decision) -> dict[str, Any]:
    """What a layer has set. Sharing counts only where it is wide: the calls themselves show how narrow it was."""
    effect = effect_of(decision)
    chosen = {
        name: value
        for name, value in effect.items()
        if decision.sources[name] not in (DEFAULT_SOURCE, CAPABILITY_SOURCE)
    }
    chosen |= {"mode": "disabled"} if effect["mode"] == "disabled" else {}
    return {
        name: value for name, value in chosen.items() if value not in ("session", "principal") and value is not False
    }


def predict(workspace: Workspace | None, document: Document) -> tuple[Comparison, Selection]:
    """The policy as it stands, beside the same with this document. Only the seats that it changes count."""
    recent = replace(
        Selection.of({"workspace": workspace} if workspace else {}), start=to_micros(timezone.now() - LOOK_BACK)
    )
    selection, seats = latest(recent, MOST_CALLS_FOR_A_PAGE), list[SeatReplay]()
    for each in selection.workspaces:
        edit = {"workspace_policy" if workspace else "tenant_policy": document}
        own = [
            seat
            for seat in seats_in(each, {})
            if seat.latest.last_policy_revision is not None and _compares(seat, edit)
        ]
        finished(run(replace(selection, workspaces=[each]), own))
        seats += own
    return compare(seats, "before", "after"), selection


def _compares(seat: SeatReplay, edit: dict[str, Any]) -> bool:
    decisions = [seat.decision(each) for each in (seat.bundle, msgspec.structs.replace(seat.bundle, **edit))]
    before, after = map(effect_of, decisions)
    changed = {name for name in before if before[name] != after[name]}
    for name, decision in zip(("before", "after"), decisions, strict=True) if changed else ():
        settings = chosen_in(decision) | {field: effect_of(decision)[field] for field in changed}
        lifts = frozenset(["ambient", "reuse"] if "mode" in changed else [])
        seat.try_out(name, Scenario(**settings, consent_limits=seat.consent_limits(), lifts=lifts))
    return bool(changed)
