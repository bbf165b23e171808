"""Works out the advice of each workspace, and stores it."""

from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from django.utils import timezone

from diagnostics.advice.entries import place_of
from diagnostics.advice.figures import ProposalsByReview, with_real_savings
from diagnostics.advice.items import Evidence, with_real_states
from diagnostics.advice.models import Advice
from diagnostics.advice.obstacles import obstacle_to
from diagnostics.advice.proposals import Proposal, proposals_for
from diagnostics.advice.realised import update_realised_saving
from diagnostics.advice.review import Review, ttl_trial
from diagnostics.pricing.book import stored_prices
from diagnostics.replay.comparison import Steps, process_pending_events
from diagnostics.replay.engine import run
from diagnostics.replay.jobs import KEPT_FOR, is_daily_job_due, queue_job, selection_of
from diagnostics.replay.models import ReplayJob
from diagnostics.replay.prediction import LOOK_BACK
from diagnostics.replay.seats import SeatReplay, seats_in
from diagnostics.reports.pieces import round_down
from diagnostics.storage.calls import DAY_MICROS, END_OF_TIME, from_micros, to_micros
from diagnostics.storage.models.rollups import DAY, Rollup
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import plain_decimal
from holacache_client.rules.dimensions import PolicyTarget
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.services import current_policy
from tenants.workspaces.models import Workspace


def policy_revisions(workspace: Workspace) -> list[int]:
    """The current revisions of the tenant's document and the workspace's, as `Advice.based_on` holds them."""
    return [current_policy(None).revision, current_policy(workspace).revision]


def calls_to_review(filters: dict[str, Any]) -> Selection:
    """The calls that the filters select. With no start, those of the 30 days before the end."""
    now = timezone.now()
    end = min(filters.get("to") or now, now)
    # No earlier than 1970, where stored times begin.
    default_start = max(end, from_micros(0) + LOOK_BACK) - LOOK_BACK
    return Selection.of({"from": default_start} | filters)


def queue_daily_refresh(tenant_id: int) -> None:
    """Delete old jobs, and queue a refresh if one is due and has anything to do."""
    old_jobs = ReplayJob.objects.filter(created_at__lt=timezone.now() - KEPT_FOR)
    if old_jobs.exists():
        old_jobs.delete()

    if not is_daily_job_due("advice"):
        return
    selection = calls_to_review({})
    has_calls = selection.narrow(Rollup.objects.filter(span=DAY)).exists()
    if has_calls or Advice.objects.exists():
        queue_job("advice", tenant_id, selection)


def advice_steps(job: ReplayJob) -> Steps[None]:
    yield from refresh(selection_of(job))


def refresh(selection: Selection) -> Steps[None]:
    """Work out the open advice again, and what the applied advice has saved."""
    yield from process_pending_events(selection)
    for workspace in selection.workspaces:
        yield from _refresh_open_advice(workspace, replace(selection, workspaces=[workspace]))
        applied = Advice.objects.filter(workspace=workspace, state="applied")
        for advice in with_real_states(applied):
            if advice.state == "applied":
                yield from update_realised_saving(advice)


def _refresh_open_advice(workspace: Workspace, selection: Selection) -> Steps[None]:
    based_on = policy_revisions(workspace)
    seats = seats_in(workspace, {})
    reaches_the_present = selection.end >= END_OF_TIME
    if reaches_the_present:
        # An item gives its period, so that it can be replayed. A sender's clock may be ahead of ours.
        after_last_calls = [(seat.latest_series.last_time or 0) + 1 for seat in seats]
        selection = replace(selection, end=max([to_micros(timezone.now()), selection.start, *after_last_calls]))
    reviews = yield from reviews_of(selection, seats)
    found = yield from advice_from(reviews, selection, seats)
    new_advice = [fields | {"based_on": based_on} for _, fields in found]

    # Days in which a seat has too few calls to judge say nothing against its advice.
    unjudged = [review.seat for review in reviews if not review.has_enough_calls]
    kept = {seat.target for seat in unjudged if not (reaches_the_present and _has_retired(seat))}
    _replace_open_advice(workspace, new_advice, kept_targets=kept)


def reviews_of(selection: Selection, seats: list[SeatReplay]) -> Steps[list[Review]]:
    """Replay those of the seats whose model can cache, under each change that advice can suggest."""
    latest_writes = _latest_writes(selection)
    reviews = [
        Review(seat, seat.behaviour, _last_ttl(seat, latest_writes), _written_ttls(seat, latest_writes))
        for seat in seats
        if seat.behaviour
    ]
    yield from run(selection, [review.seat for review in reviews])
    return reviews


def advice_from(
    reviews: list[Review], selection: Selection, workspace_seats: list[SeatReplay]
) -> Steps[list[tuple[Review, dict[str, Any]]]]:
    """The fields of an `Advice` row for each change that would clearly have saved money, with its review."""
    prices = stored_prices()
    proposals: ProposalsByReview = {}
    actual_costs: dict[Review, Decimal] = {}
    for review in reviews:
        # One seat at a time, since each has the costs of dozens of trials.
        costs = review.costs(prices)
        if costs and (found := proposals_for(review, costs)):
            proposals[review] = found
            actual_costs[review] = costs.actual
    proposals = yield from with_real_savings(proposals, selection, prices)
    new_advice = []
    for review, seats_proposals in proposals.items():
        for proposal in seats_proposals:
            _add_path_or_obstacle(proposal, review, workspace_seats)
            evidence = _evidence(proposal, review, actual_costs[review], selection)
            new_advice.append((review, _advice_fields(proposal, review, evidence)))
    return new_advice


def _has_retired(seat: SeatReplay) -> bool:
    """Imported history is mostly older than the 30 days that the daily job looks at, so it never has."""
    return seat.follows_policy and (seat.latest_series.last_time or 0) < to_micros(timezone.now() - LOOK_BACK)


class _DayOfWrites(NamedTuple):
    """What a series wrote at one TTL in a day. Of two, the greater shows better which TTL the series uses now."""

    wrote_anything: bool
    day: int
    tokens: int
    ttl: int


# By series id, and then by TTL. The TTL is 0 for reads, and for writes that stated none.
_LatestWrites = dict[int, dict[int, _DayOfWrites]]


def _latest_writes(selection: Selection) -> _LatestWrites:
    """The last day on which each series used the cache at each TTL."""
    start_of_day = round_down(selection.start, DAY_MICROS)
    days = replace(selection, start=start_of_day).narrow(Rollup.objects.filter(span=DAY))
    rows = days.exclude(cache_read=0, cache_write=0).values_list("series", "write_ttl", "time", "cache_write")
    latest: _LatestWrites = {}
    for series_id, ttl, day, tokens in rows.iterator():
        writes = _DayOfWrites(tokens > 0, day, tokens, ttl)
        by_ttl = latest.setdefault(series_id, {})
        by_ttl[ttl] = max(writes, by_ttl.get(ttl, writes))
    return latest


def _last_ttl(seat: SeatReplay, latest_writes: _LatestWrites) -> int | None:
    """The TTL of most of the last day's writes, in the seat's latest series that cached anything."""
    # Of Claude Code's models, the main one speaks for the seat.
    main_first = sorted(seat.series, key=lambda series: series.model != seat.target.model)
    for series in main_first:
        if series.id in latest_writes:
            return max(latest_writes[series.id].values()).ttl
    return None


def _written_ttls(seat: SeatReplay, latest_writes: _LatestWrites) -> set[int]:
    return {ttl for series in seat.series for ttl in latest_writes.get(series.id, ()) if ttl}


def _add_path_or_obstacle(proposal: Proposal, review: Review, workspace_seats: list[SeatReplay]) -> None:
    """For a change of settings, say where in the policy it would be applied, or why it cannot be."""
    change = proposal.change
    if not change.settings or proposal.kind == "missing_consent":
        return
    if obstacle := obstacle_to(change, review, workspace_seats):
        change.summary += f" {obstacle}"
    else:
        change.path = ".".join(place_of(review.seat.target).keys)


def _evidence(proposal: Proposal, review: Review, actual_cost: Decimal, selection: Selection) -> Evidence:
    seat = review.seat
    ttl_bills = [seat.trials[ttl_trial(ttl)].bill for ttl in review.usable_ttls]
    return Evidence(
        summary=proposal.summary,
        picture=proposal.caption,
        bars=proposal.bars,
        calls=seat.calls,
        basis={"hashes": seat.evidence["hashes"], "counts": seat.evidence["counts"]},
        unjudged_calls=max((bill.verdicts["unjudged"] for bill in ttl_bills), default=0),
        input_tokens=seat.actual.tokens().total,
        input_cost_usd=plain_decimal(actual_cost),
        start=from_micros(selection.start),
        end=from_micros(selection.end),
    )


def _advice_fields(proposal: Proposal, review: Review, evidence: Evidence) -> dict[str, Any]:
    """The fields of the proposal's `Advice` row."""
    change = proposal.change
    return review.seat.target._asdict() | {
        "kind": proposal.kind,
        "saving_usd": plain_decimal(proposal.saving),
        # Wider sharing needs a confirmation of its own.
        "actionable": change.path is not None and not change.share_instructions,
        "change": msgspec.to_builtins(change),
        "evidence": msgspec.to_builtins(evidence),
        "old_settings": review.settings,
    }


def _replace_open_advice(
    workspace: Workspace, new_advice: list[dict[str, Any]], kept_targets: set[PolicyTarget]
) -> None:
    """Store the new advice, and delete the old except that for `kept_targets`. Advice that still holds keeps its id."""
    with audited_change(Actor(workspace.tenant_id, "job:advice")):
        if not Workspace.objects.filter(id=workspace.id).exists():
            return
        open_advice = Advice.objects.filter(workspace=workspace, state="open")
        old_ids: dict[tuple[str, PolicyTarget], int] = {}
        for row_id, kind, *labels in open_advice.values_list("id", "kind", *PolicyTarget._fields):
            old_ids[kind, PolicyTarget(*labels)] = row_id

        for fields in new_advice:
            target = PolicyTarget(*(fields[name] for name in PolicyTarget._fields))
            if row_id := old_ids.pop((fields["kind"], target), None):
                open_advice.filter(id=row_id).update(**fields)
            else:
                Advice.objects.create(tenant_id=workspace.tenant_id, workspace=workspace, **fields)

        outdated_ids = [row_id for (_, target), row_id in old_ids.items() if target not in kept_targets]
        open_advice.filter(id__in=outdated_ids).delete()
