"""The alert rules. Each yields what is wrong now, for the tenant in scope.

Their thresholds are choices, and docs/alerts.md states them. The longer rules have modules of their own.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal

from django.db.models import Max, Sum
from django.utils import timezone

from diagnostics.alerts.activity import HOURS_IN_A_DAY, AgentSeat, RecentActivity
from diagnostics.alerts.budgets import budget_conditions
from diagnostics.alerts.causes import main_cause
from diagnostics.alerts.conditions import Condition, FiringAlerts, subject_of
from diagnostics.alerts.grouping import GROUP_LABELS, grouped
from diagnostics.alerts.lapses import lapsing_consents
from diagnostics.alerts.models import Alert
from diagnostics.alerts.releases import release_to_blame
from diagnostics.alerts.share_drops import firing_threshold, share_drops
from diagnostics.compliance.report import violations_in
from diagnostics.reports.figures import Figures
from diagnostics.reports.pieces import round_down
from diagnostics.storage.calls import DAY_MICROS, from_micros, to_micros
from diagnostics.storage.models.events import Series
from diagnostics.storage.models.rollups import DAY, RENEWAL_OUTCOMES, Rollup
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import plain_decimal
from tenants.consent.models import Consent
from tenants.web.formats import counted, dollars, duration
from tenants.workspaces.models import Workspace

# `negative_savings` fires for a day with at least this many calls, and a loss of more than this many dollars.
_FEWEST_LOSING_CALLS = 10
_SMALLEST_LOSS = Decimal("0.01")

# `agent_silent` goes by the days on which an agent made calls, in the week up to its last call.
_DAYS_IN_A_WEEK = 7
# An agent that is active nearly every day is missed after one day.
_ACTIVE_DAYS_OF_A_DAILY_AGENT = 6
_SHORT_SILENCE = timedelta(days=1)
# A less regular agent may rest at weekends, so it is given three days.
_ACTIVE_DAYS_OF_A_REGULAR_AGENT = 3
_LONG_SILENCE = timedelta(days=3)
# After this the agent counts as retired, and its alert resolves.
_RETIRED_AFTER = timedelta(days=30)

# `unpriced` looks this far back.
_UNPRICED_HOURS = 30 * HOURS_IN_A_DAY


def current_conditions(firing: FiringAlerts) -> Iterator[Condition]:
    """Run every rule. Some need to know what is firing, because they resolve at another threshold than they fire."""
    for workspace in Workspace.objects.all():
        activity = RecentActivity(workspace)
        for conditions in (
            share_drops(activity, firing),
            _negative_savings(activity, firing),
            _consent_violations(activity),
            _silent_agents(workspace),
            _unpriced_models(activity),
        ):
            for condition in grouped(conditions, firing):
                is_new = (condition.kind, condition.subject) not in firing
                yield _with_release(activity, condition) if is_new else condition
    yield from lapsing_consents(firing)
    yield from budget_conditions(firing)


def _with_release(activity: RecentActivity, condition: Condition) -> Condition:
    """For an alert about a seat's caching, add the release in which it began."""
    if condition.kind not in ("share_drop", "negative_savings") or condition.labels == GROUP_LABELS:
        return condition

    def is_bad(figures: Figures) -> bool:
        if condition.kind == "negative_savings":
            return Decimal(figures.savings_usd or 0) < 0
        return (figures.cached_token_share or 0) < firing_threshold(condition.baseline or 0)

    release = release_to_blame(activity, AgentSeat(**condition.labels), is_bad)
    if release is None:
        return condition
    return condition._replace(summary=f"{condition.summary} It began with release {release}.")


def can_change_with_time() -> bool:
    """Whether an alert could fire or resolve although no call arrives and nobody changes anything."""
    recently = to_micros(timezone.now() - _RETIRED_AFTER)
    return (
        Series.objects.filter(last_time__gt=recently).exists()
        or Alert.objects.filter(resolved_at=None).exists()
        or Consent.objects.filter(expires_at__gt=timezone.now(), revoked_at=None).exists()
    )


def _negative_savings(activity: RecentActivity, firing: FiringAlerts) -> Iterator[Condition]:
    """Seats for which caching cost more than it saved in the last day."""
    for seat, last_day in activity.figures_by_seat(HOURS_IN_A_DAY).items():
        loss = -Decimal(last_day.savings_usd or 0)
        is_firing = ("negative_savings", subject_of(activity.workspace, seat.labels)) in firing
        starts = loss > _SMALLEST_LOSS and last_day.calls >= _FEWEST_LOSING_CALLS
        continues = is_firing and loss > 0
        if starts or continues:
            yield Condition(
                "negative_savings",
                activity.workspace,
                seat.labels,
                summary=f"Caching cost {seat.name} {dollars(loss)} more than it saved in a day.",
                cause=_cause_of_loss(last_day, loss),
                cost_usd=plain_decimal(loss),
            )


def _cause_of_loss(figures: Figures, loss: Decimal) -> str:
    renewal_cost = Decimal(figures.keep_alive.cost_usd or 0)
    if renewal_cost >= loss:
        return f"Its keep-alives cost {dollars(renewal_cost)}. Shorten keep_alive_seconds, or end finished sessions."
    return main_cause(figures)


def _consent_violations(activity: RecentActivity) -> Iterator[Condition]:
    """Seats that asked for caching that no consent covered, in the last day."""
    for finding in violations_in(activity.calls(HOURS_IN_A_DAY)):
        seat = AgentSeat(finding.agent, finding.seat)
        labels = seat.labels | {"provider": finding.provider}
        # Some providers do not report what they write.
        cached = f"{finding.tokens:,} tokens" if finding.tokens else "its prompts"
        summary = f"{seat.name} had {finding.provider} cache {cached} beyond consent."
        if finding.within_lease:
            cause = "A consent was revoked just before, and the agent had not heard."
        elif finding.retention_seconds:
            cause = f"No consent lets it keep {finding.model}'s prompts for {duration(finding.retention_seconds)}."
        else:
            cause = f"No consent lets it keep {finding.model}'s prompts for an unknown time."
        if finding.keep_alive:
            cause += " These were keep-alives."
        yield Condition("consent_violation", activity.workspace, labels, summary, cause)


def _silent_agents(workspace: Workspace) -> Iterator[Condition]:
    """Agents that made calls regularly, and have stopped reporting them."""
    series = Series.objects.filter(workspace=workspace, agent__isnull=False)
    now = to_micros(timezone.now())
    silent = {
        agent: last_time
        for agent, last_time in series.values_list("agent").annotate(last=Max("last_time"))
        if _SHORT_SILENCE < timedelta(microseconds=now - (last_time or 0)) < _RETIRED_AFTER
    }
    active_days = _active_days(workspace, silent)
    for agent, last_time in silent.items():
        silence = timedelta(microseconds=now - last_time)
        if silence < _LONG_SILENCE:
            fewest_active_days = _ACTIVE_DAYS_OF_A_DAILY_AGENT
        else:
            fewest_active_days = _ACTIVE_DAYS_OF_A_REGULAR_AGENT
        if active_days[agent] >= fewest_active_days:
            summary = f"{agent} has sent nothing since {from_micros(last_time):%d %b %Y, %H:%M} UTC."
            cause = "It has stopped, or its key or its network has. Its calls may be going unreported."
            yield Condition("agent_silent", workspace, {"agent": agent}, summary, cause)


def _active_days(workspace: Workspace, last_times: dict[str | None, int]) -> Counter[str | None]:
    """On how many days each agent made calls, in the week that ends with the day of its last call."""
    if not last_times:
        return Counter()
    earlier_days = (_DAYS_IN_A_WEEK - 1) * DAY_MICROS
    first_days = {agent: round_down(time, DAY_MICROS) - earlier_days for agent, time in last_times.items()}
    agents = dict(Series.objects.filter(workspace=workspace).values_list("id", "agent"))
    rollups = Selection([workspace], start=min(first_days.values())).narrow(Rollup.objects.filter(span=DAY))
    rollups = rollups.exclude(outcome__in=RENEWAL_OUTCOMES)
    days = {(agents.get(series_id), day) for series_id, day in rollups.values_list("series", "time").iterator()}
    return Counter(agent for agent, day in days if agent in first_days and day >= first_days[agent])


def _unpriced_models(activity: RecentActivity) -> Iterator[Condition]:
    """Models that have recent calls with no price."""
    recent = activity.calls(_UNPRICED_HOURS)
    # Rollups with a negative span sum the whole workspace, so these few rows show whether to read the rest.
    if not recent.narrow(Rollup.objects.filter(span=-DAY, unpriced__gt=0)).exists():
        return
    rollups = recent.narrow(Rollup.objects.filter(span=DAY, unpriced__gt=0)).exclude(outcome__in=RENEWAL_OUTCOMES)
    calls_by_model = rollups.values_list("series__provider", "series__model").annotate(Sum("unpriced"))
    for provider, model, calls in calls_by_model:
        summary = f"Cost and savings leave out {counted(calls, 'call')} to {model}."
        cause = f"There is no price for {provider}/{model}, or none for the TTL of its writes. Add one in Settings."
        yield Condition("unpriced", activity.workspace, {"provider": provider, "model": model}, summary, cause)
