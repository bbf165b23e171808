"""What is wrong now, for the tenant in scope."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from functools import cache
from typing import Literal, NamedTuple

from django.db.models import Max, Sum
from django.utils import timezone

from diagnostics.alerts.lapses import is_replaced
from diagnostics.alerts.models import Alert
from diagnostics.compliance.report import findings_in
from diagnostics.pricing.book import stored_prices
from diagnostics.reports.figures import Figures, Tally
from diagnostics.reports.summary import summarise, tallies_by_series
from diagnostics.storage.calls import END_OF_TIME, SECOND, from_micros, to_micros
from diagnostics.storage.models.events import Series
from diagnostics.storage.models.rollups import DAY, HOUR, Rollup
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import plain_decimal
from holacache_client.rules.reasons import BYPASSES, LOSSES
from tenants.consent.services import has_lapsed, live_terms, terms_of, unrevoked_consents
from tenants.web.formats import dollars, duration
from tenants.workspaces.models import Workspace

Kind = Literal["share_drop", "negative_savings", "consent_violation", "consent_lapsing", "agent_silent", "unpriced"]

_FEWEST_CALLS = 50
_FEWEST_LOSING_CALLS, _SMALLEST_LOSS = 10, Decimal("0.01")
# In points of the cached share. The gap between them keeps an alert from coming and going.
_DROP, _RECOVERED = 0.25, 0.10
_LAPSES_WITHIN = timedelta(days=14)
_BUSY_DAYS_OF_SEVEN = 6


class Condition(NamedTuple):
    kind: Kind
    workspace: Workspace | None
    labels: dict[str, str | None]
    summary: str
    cause: str
    cost_usd: str | None = None
    baseline: float | None = None

    @property
    def subject(self) -> str:
        return subject_of(self.workspace, self.labels)


def subject_of(workspace: Workspace | None, labels: dict[str, str | None]) -> str:
    return " ".join([str(workspace.id if workspace else ""), *(name or "" for name in labels.values())])


def conditions(firing: dict[tuple[str, str], Alert]) -> Iterator[Condition]:
    """`firing` is by kind and subject."""
    for workspace in Workspace.objects.all():
        watch = _Watch(workspace, firing)
        for rule in (watch.share_drops, watch.losses, watch.violations, watch.silences, watch.unpriced):
            yield from rule()
    yield from _lapsing_consents()


class _Watch:
    def __init__(self, workspace: Workspace, firing: dict[tuple[str, str], Alert]) -> None:
        self._workspace, self._firing = workspace, firing
        self._hour = to_micros(timezone.now()) // (HOUR * SECOND)
        self._series = {each.id: each for each in Series.objects.filter(workspace=workspace)}
        self._by_seat = cache(self._sum_by_seat)

    def _hours(self, back: int, until: int | None = None) -> Selection:
        """From the start of an hour, so that only rollups are read."""
        end = END_OF_TIME if until is None else (self._hour - until) * HOUR * SECOND
        return Selection([self._workspace], {}, (self._hour - back) * HOUR * SECOND, end)

    def _sum_by_seat(self, back: int, until: int | None = None) -> dict[tuple[str | None, str | None], Figures]:
        tallies: dict[tuple[str | None, str | None], list[Tally]] = defaultdict(list)
        for series_id, tally in tallies_by_series(self._hours(back, until)).items():
            if series := self._series.get(series_id):
                tallies[series.agent, series.seat].append(tally)
        prices = stored_prices()
        return {seat: Figures(**Tally.of(parts).figures(prices)) for seat, parts in tallies.items()}

    def share_drops(self) -> Iterator[Condition]:
        dropped = {alert.subject: alert for (kind, _), alert in self._firing.items() if kind == "share_drop"}
        for alert in (each for each in dropped.values() if each.workspace_id == self._workspace.id):
            # Only calls since it fired can show that it has recovered.
            seat, hours = (
                (alert.labels["agent"], alert.labels["seat"]),
                self._hour - int(alert.fired_at.timestamp()) // HOUR,
            )
            _, now = self._latest(seat, min(hours, 24))
            is_low = now is None or (now.cached_token_share or 0) < (alert.baseline or 0) - _RECOVERED
            if is_low and (now or seat in self._by_seat(8 * 24)):
                yield Condition("share_drop", self._workspace, {"agent": seat[0], "seat": seat[1]}, "", "")
        for seat in self._by_seat(24):
            labels, (back, now) = {"agent": seat[0], "seat": seat[1]}, self._latest(seat, 24)
            if now is None or now.cached_token_share is None or subject_of(self._workspace, labels) in dropped:
                continue
            usual = self._by_seat(8 * 24, back).get(seat)
            baseline = usual.cached_token_share if usual and usual.calls >= _FEWEST_CALLS else None
            # A day that holds a drop which has passed is no news.
            last = self._by_seat(1).get(seat) if back > 1 else None
            if (
                usual
                and baseline
                and max(now.cached_token_share, (last and last.cached_token_share) or 0) < baseline - _DROP
            ):
                summary = (
                    f"The cached share of {_named(seat)} fell from {baseline:.0%} to {now.cached_token_share:.0%}."
                )
                cause, cost = _main_cause(now), _lost_savings(usual, now)
                yield Condition("share_drop", self._workspace, labels, summary, cause, cost, baseline)

    def _latest(self, seat: tuple[str | None, str | None], most_hours: int) -> tuple[int, Figures | None]:
        """The shortest stretch with enough calls, so that a busy seat's change shows soon."""
        for back in (min(most_hours, 1), most_hours):
            if (figures := self._by_seat(back).get(seat)) and figures.calls >= _FEWEST_CALLS:
                return back, figures
        return most_hours, None

    def losses(self) -> Iterator[Condition]:
        for seat, day in self._by_seat(24).items():
            labels, loss = {"agent": seat[0], "seat": seat[1]}, -Decimal(day.savings_usd or 0)
            is_firing = ("negative_savings", subject_of(self._workspace, labels)) in self._firing
            if loss > 0 if is_firing else loss > _SMALLEST_LOSS and day.calls >= _FEWEST_LOSING_CALLS:
                summary = f"Caching cost {_named(seat)} {dollars(loss)} more than it saved in a day."
                yield Condition(
                    "negative_savings", self._workspace, labels, summary, _main_cause(day), plain_decimal(loss)
                )

    def violations(self) -> Iterator[Condition]:
        for each in findings_in(self._hours(24)):
            if each.kind == "violations":
                labels = {"agent": each.agent, "seat": each.seat, "provider": each.provider}
                name = _named((each.agent, each.seat))
                summary = f"{name} had {each.provider} cache {each.tokens:,} tokens beyond consent."
                kept = f"for {duration(each.retention_seconds)}" if each.retention_seconds else "for an unknown time"
                cause = f"No consent lets it keep {each.model}'s prompts {kept}."
                cause = (
                    "A consent was revoked just before, and the agent had not heard." if each.within_lease else cause
                )
                yield Condition("consent_violation", self._workspace, labels, summary, cause)

    def silences(self) -> Iterator[Condition]:
        series = Series.objects.filter(workspace=self._workspace, agent__isnull=False)
        day, now = DAY * SECOND, to_micros(timezone.now())
        for agent, last in series.values_list("agent").annotate(last=Max("last_time")):
            if not now - 30 * day < (last or 0) < now - day:
                continue
            week = Selection([self._workspace], {"agent": agent or ""}, last - last % day - 6 * day)
            days = week.narrow(Rollup.objects.filter(span=DAY)).values("time").annotate(total=Sum("calls"))
            # An agent that rests at weekends is given three days.
            if len(days) >= (_BUSY_DAYS_OF_SEVEN if last > now - 3 * day else 3):
                summary = f"{agent} has sent nothing since {from_micros(last):%d %b %Y, %H:%M} UTC."
                cause = "It has stopped, or its key or its network has. Its calls may be going unreported."
                yield Condition("agent_silent", self._workspace, {"agent": agent}, summary, cause)

    def unpriced(self) -> Iterator[Condition]:
        if not self._hours(30 * 24).narrow(Rollup.objects.filter(span=-DAY, unpriced__gt=0)).exists():
            return
        rollups = self._hours(30 * 24).narrow(Rollup.objects.filter(span=DAY, unpriced__gt=0))
        for provider, model, calls in rollups.values_list("series__provider", "series__model").annotate(
            Sum("unpriced")
        ):
            summary = f"{calls:,} calls to {model} are missing from cost and savings."
            cause = f"There is no price for {provider}/{model}, or none for the TTL of its writes. Add one in Settings."
            yield Condition("unpriced", self._workspace, {"provider": provider, "model": model}, summary, cause)


def _lapsing_consents() -> Iterator[Condition]:
    now = timezone.now()
    live = [each for each in unrevoked_consents(None) if not has_lapsed(each, now)]
    for consent in live:
        if not consent.expires_at or consent.expires_at > now + _LAPSES_WITHIN:
            continue
        if is_replaced(terms_of(consent), live_terms(None, now), now):
            continue
        filters = {
            "provider": consent.provider,
            "from": now.replace(minute=0, second=0, microsecond=0) - timedelta(days=7),
        }
        filters |= {name: value for name in ("workspace", "model") if (value := getattr(consent, name))}
        saved = summarise(Selection.of(filters)).savings_usd
        summary = f"The consent for {consent.provider} lapses on {consent.expires_at:%d %b %Y, %H:%M} UTC."
        cause = "No other consent takes its place, so that caching will stop."
        cause += f" It saved {dollars(saved)} in the last week." if saved else ""
        labels: dict[str, str | None] = {"provider": consent.provider, "consent": str(consent.uid)}
        yield Condition("consent_lapsing", consent.workspace, labels, summary, cause, saved)


def _named(seat: tuple[str | None, str | None]) -> str:
    return " · ".join(filter(None, seat)) or "an unnamed agent"


def _main_cause(figures: Figures) -> str:
    bypasses, losses = figures.bypass_reasons, figures.invalidation_reasons
    if bypasses and max(bypasses.values()) > max(losses.values(), default=0):
        return "{0.label}. {0.fix}".format(BYPASSES[max(bypasses, key=bypasses.__getitem__)])
    if losses:
        costs = figures.invalidation_cost_usd
        return "{0.label}. {0.fix}".format(
            LOSSES[max(losses, key=lambda name: (Decimal(costs[name] or 0), losses[name]))]
        )
    return "No later call reads what it writes. Its sessions may be one call long."


def _lost_savings(usual: Figures, now: Figures) -> str | None:
    """What the calls would have saved at the usual rate, beyond what they did."""
    (saved, cost), (saves, costs) = (
        (Decimal(f.savings_usd or 0), Decimal(f.input_cost_usd or 0)) for f in (usual, now)
    )
    return plain_decimal(round(saved / (saved + cost) * (saves + costs) - saves, 6)) if saved + cost and costs else None
