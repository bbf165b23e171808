"""What an edit of a policy would have done to the recent calls."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
from django.utils import timezone

from diagnostics.replay.comparison import Comparison, compare, run_to_end
from diagnostics.replay.engine import latest_calls, run
from diagnostics.replay.seats import SeatReplay, seats_in
from diagnostics.replay.simulator import Scenario
from diagnostics.storage.calls import to_micros
from diagnostics.storage.selection import Selection
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision
from holacache_client.rules.documents import Document
from holacache_client.rules.layers import CAPABILITY_SOURCE, DEFAULT_SOURCE
from holacache_client.rules.settings import replayed_settings
from tenants.workspaces.models import Workspace

# A choice: the calls that count as recent, for predictions and for advice.
LOOK_BACK = timedelta(days=30)
# A choice: few enough to replay while someone waits for the page.
MOST_CALLS_FOR_A_PAGE = 50_000


class Prediction(NamedTuple):
    """What an edit would have done to the calls of the seats that it changes."""

    selection: Selection
    # The policy as it stands, beside the edited one.
    edit: Comparison
    # What really happened, beside the edited policy with `share_instructions` on.
    with_shared_instructions: Comparison
    # As `edit`, but only the agents that have opted in to keep-alives send any.
    without_opt_in: Comparison


def effective_settings(decision: Decision) -> dict[str, Any]:
    """The decision, as the settings that a replay takes."""
    settings = {name: decision[name] for name in replayed_settings()}
    # A replay does not know these two gates. Like the mode `disabled`, they ask for no caching.
    is_gated = (decision.ambient and decision.paid_write) or decision.bypass_reason == "reuse"
    if is_gated:
        settings["mode"] = "disabled"
    elif decision.mode == "expert":
        settings["mode"] = "automatic"
    return settings


def explicit_settings(decision: Decision) -> dict[str, Any]:
    """Those of the effective settings that a layer of the policy has set."""
    effective = effective_settings(decision)
    explicit = {}
    for name, value in effective.items():
        is_default = decision.sources[name] in (DEFAULT_SOURCE, CAPABILITY_SOURCE)
        # Narrow sharing is left out, because the calls themselves show how narrow it was.
        is_narrow_sharing = value in ("session", "principal") or value is False
        if not is_default and not is_narrow_sharing:
            explicit[name] = value
    if effective["mode"] == "disabled":
        explicit["mode"] = "disabled"
    return explicit


def predict(workspace: Workspace | None, document: Document) -> Prediction:
    """Compare the policy as it stands with the same after saving this document.

    The document is the workspace's or, with none given, the tenant's. Only the seats that it changes count.
    """
    if workspace:
        every_call = Selection.of({"workspace": workspace})
        edit = {"workspace_policy": document}
    else:
        every_call = Selection.of({})
        edit = {"tenant_policy": document}
    recent = replace(every_call, start=to_micros(timezone.now() - LOOK_BACK))
    selection = latest_calls(recent, MOST_CALLS_FOR_A_PAGE)

    all_changed_seats: list[SeatReplay] = []
    for selected_workspace in selection.workspaces:
        seats = seats_in(selected_workspace, {})
        for seat in seats:
            if seat.follows_policy:
                _add_trials_if_changed(seat, msgspec.structs.replace(seat.bundle, **edit))
        changed_seats = [seat for seat in seats if seat.trials]
        run_to_end(run(replace(selection, workspaces=[selected_workspace]), changed_seats))
        all_changed_seats += changed_seats
    return Prediction(
        selection,
        edit=compare(all_changed_seats, "before", "after"),
        with_shared_instructions=compare(all_changed_seats, None, "shared"),
        without_opt_in=compare(all_changed_seats, "before", "without opt-in"),
    )


def _add_trials_if_changed(seat: SeatReplay, edited_bundle: Bundle) -> None:
    """Give the seat the trials that a `Prediction` compares, if the edit changes anything that a replay can tell."""
    decisions = {"before": seat.decision(), "after": seat.decision(edited_bundle)}
    before = effective_settings(decisions["before"])
    after = effective_settings(decisions["after"])
    changed = {name for name in before if before[name] != after[name]}
    changes_strategy = decisions["before"].strategy != decisions["after"].strategy
    changes_caller_markers = decisions["before"].caller_markers != decisions["after"].caller_markers
    if not (changed or changes_strategy or changes_caller_markers):
        return
    lifted_bypasses: frozenset[str] = frozenset()
    if "mode" in changed:
        # The effective mode stands for these two gates.
        lifted_bypasses = frozenset(["ambient", "reuse"])
    if "mode" in changed or changes_caller_markers:
        # The policy's TTL may now take over from the agent's, even where it is only the model's default.
        changed.add("ttl_seconds")
    for trial, decision in decisions.items():
        effective = effective_settings(decision)
        settings = explicit_settings(decision) | {name: effective[name] for name in changed}
        # An edit of the horizon is judged as if the agent had opted in.
        if trial == "before" or "keep_alive_seconds" not in changed:
            settings["keep_alive_seconds"] = seat.horizon_under(decision)
        scenario = Scenario(
            **settings,
            consent_limits=seat.consent_limits(),
            lifted_bypasses=lifted_bypasses,
            keeps_callers_ttl=decision.caller_markers == "keep",
            changes_tags=changes_strategy,
        )
        seat.add_trial(trial, scenario, decision)
    shared = seat.trials["after"].scenario._replace(share_instructions=True)
    seat.add_trial("shared", shared, decisions["after"])
    without_opt_in = seat.trials["after"].scenario._replace(keep_alive_seconds=seat.horizon_under(decisions["after"]))
    seat.add_trial("without opt-in", without_opt_in, decisions["after"])
