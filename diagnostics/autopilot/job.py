"""The autopilot's daily run. It replays with no lock held, so each step checks again under the tenant's lock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from diagnostics.advice.entries import place_of
from diagnostics.advice.items import settings_of
from diagnostics.advice.models import Advice, Autopilot
from diagnostics.advice.refresh import policy_revisions
from diagnostics.advice.services import apply_advice, undo_advice
from diagnostics.autopilot import limits
from diagnostics.autopilot.gains import Gain, find_gains
from diagnostics.autopilot.losses import Loss, find_losses, own_changes
from diagnostics.autopilot.record import ACTOR_NAME, record_step
from diagnostics.autopilot.switch import AutopilotSwitch, switch_of
from diagnostics.replay.comparison import Steps, process_pending_events
from diagnostics.replay.jobs import is_daily_job_due, queue_job
from diagnostics.replay.models import ReplayJob
from diagnostics.replay.seats import SeatReplay, seats_in
from diagnostics.storage.selection import Selection
from holacache_client.rules.decision import Decision
from holacache_client.rules.errors import FieldError
from tenants.bundle.services import build_bundle
from tenants.errors import Conflict, Missing, TooMany
from tenants.ledger.changes import Actor, Change, audited_change
from tenants.workspaces.models import Workspace


def queue_daily_run(tenant_id: int) -> None:
    """Queue a run, if one is due and any workspace has the autopilot on."""
    if not Autopilot.objects.filter(enabled=True).exists() or not is_daily_job_due("autopilot"):
        return
    # The tenant's next check tries again.
    with suppress(TooMany):
        queue_job("autopilot", tenant_id, Selection.of({}))


def autopilot_steps(_: ReplayJob) -> Steps[None]:
    for autopilot in Autopilot.objects.filter(enabled=True).select_related("workspace").order_by("id"):
        yield from process_pending_events(Selection([autopilot.workspace]))
        yield from _Run(autopilot).steps()


class _Run:
    """One day's work in one workspace."""

    def __init__(self, autopilot: Autopilot) -> None:
        self._autopilot = autopilot
        self._workspace = autopilot.workspace
        self._actor = Actor(autopilot.tenant_id, ACTOR_NAME)
        # The revisions that the replays hold for. The run's own steps move them on, since each reaches one seat only.
        self._based_on = policy_revisions(self._workspace)
        self._left_alone: set[str] = set()

    def steps(self) -> Steps[None]:
        workspace = self._workspace
        seats = seats_in(workspace, {})
        changes = [change for change in own_changes(workspace, seats) if self._may_change(change.advice, change.seat)]
        for loss in (yield from find_losses(workspace, changes)):
            with self._one_step() as change:
                self._undo(change, loss)
            yield

        ready = [seat for seat in seats if seat.follows_policy and not limits.is_resting(workspace, seat.target)]
        for gain in (yield from find_gains(workspace, ready, seats, self._autopilot.settings)):
            with self._one_step() as change:
                self._apply(change, gain)
            yield
        Autopilot.objects.filter(id=self._autopilot.id).update(left_alone=sorted(self._left_alone))

    @contextmanager
    def _one_step(self) -> Iterator[Change]:
        """A transaction under the tenant's lock. A refused step leaves nothing behind, and the run goes on."""
        with suppress(Conflict, Missing), audited_change(self._actor) as change:
            yield change

    def _may_change(self, advice: Advice, seat: SeatReplay) -> bool:
        allowed = set(self._autopilot.settings) - set(seat.bundle.tenant_policy.get("locked", []))
        return allowed.issuperset(settings_of(advice))

    def _is_outdated(self, seat: SeatReplay) -> bool:
        """Whether a person or another worker has changed what the replays went by. The next run starts afresh."""
        workspace = self._workspace
        return (
            not Workspace.objects.filter(id=workspace.id).exists()
            or not Selection([workspace]).series().filter(id=seat.latest_series.id).exists()
            or switch_of(workspace) != AutopilotSwitch(enabled=True, settings=self._autopilot.settings)
            or policy_revisions(workspace) != self._based_on
        )

    def _has_a_person_chosen(self, seat: SeatReplay) -> bool:
        if limits.has_edited_entry(self._workspace, seat):
            return True
        turned_on_at = self._autopilot.first_revision or 0
        return limits.has_tuned_whole_seat(self._workspace, seat.target, turned_on_at)

    def _decision(self, seat: SeatReplay) -> Decision:
        """What agents would be served now."""
        return seat.decision(build_bundle(self._workspace.id).bundle)

    def _undo(self, change: Change, loss: Loss) -> None:
        advice, seat, _ = loss.change
        if self._is_outdated(seat):
            return
        if limits.has_edited_entry(self._workspace, seat):
            self._left_alone.add(place_of(seat.target).words)
            return

        before = self._decision(seat)
        undo_advice(self._actor, advice.uid)
        after = self._decision(seat)
        if not after.emit_markers:
            raise Conflict(FieldError("policy", "would not cache under the earlier settings"))
        record_step(change, advice, "undone", before, after, loss.reason)
        self._based_on = policy_revisions(self._workspace)

    def _apply(self, change: Change, gain: Gain) -> None:
        workspace = self._workspace
        advice, seat = gain.advice, gain.seat
        settings = settings_of(advice)
        if self._is_outdated(seat) or not self._may_change(advice, seat):
            return
        if limits.is_resting(workspace, seat.target) or limits.was_just_undone(workspace, seat.target, settings):
            return
        if self._has_a_person_chosen(seat):
            self._left_alone.add(place_of(seat.target).words)
            return

        before = self._decision(seat)
        advice.based_on = self._based_on
        advice.save()
        apply_advice(self._actor, advice.uid)
        after = self._decision(seat)
        takes_effect = all(after[name] == value for name, value in settings.items())
        if not (takes_effect and after.emit_markers):
            raise Conflict(FieldError("consent", "no longer covers this change"))
        record_step(change, advice, "applied", before, after, gain.reason)
        self._based_on = policy_revisions(workspace)
