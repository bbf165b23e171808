"""Stores a provider's daily totals, and compares them with the reported calls."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal

import msgspec
from django.db.models import QuerySet
from msgspec import Struct
from msgspec.structs import astuple

from diagnostics.pipeline.lines import summed
from diagnostics.pricing.book import PriceBook
from diagnostics.reconciliation.models import ProviderDay
from diagnostics.reports.figures import Figures, Tokens
from diagnostics.reports.summary import Breakdown
from diagnostics.storage.calls import END_OF_TIME, from_micros
from diagnostics.storage.models.rollups import DAY
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import cost_and_savings, plain_decimal
from holacache.months import utc_midnight
from holacache.provider_reports.totals import ModelUsage, ProviderUsage
from holacache_client.rules.consents import CacheUse, accepts_retention, applies_to, retention_of_marker
from tenants.capabilities.services import tenant_catalog
from tenants.consent.models import Consent
from tenants.consent.services import terms_of, was_in_force
from tenants.ledger.changes import Actor, audited_change

# No provider caches for this long unasked.
_LONG_TTL_SECONDS = 3600
_ONE_DAY = timedelta(days=1)
_NO_TOKENS = Tokens(0, 0, 0, 0)


class Comparison(Struct):
    """One UTC day of one model. A null `model` has the provider's costs that belong to no model."""

    day: date
    provider: str
    model: str | None
    is_closed: bool
    provider_tokens: Tokens
    reported_tokens: Tokens
    billed_usd: str | None
    cost_usd: str | None
    input_cost_usd: str | None
    output_cost_usd: str | None
    estimated_cost_usd: str | None
    # The share of the provider's tokens that no event reported. None if it has no tokens.
    unreported_share: float | None
    # What caching saved on the provider's tokens, at the model's standard rates.
    provider_savings_usd: str | None
    # The tokens that were written for an hour or more under no consent, by TTL in seconds.
    uncovered_writes: dict[str, int]


def token_count(tokens: Tokens) -> int:
    return sum(astuple(tokens))


def store_usage(actor: Actor, usage: ProviderUsage) -> None:
    """Each day replaces any earlier import of it."""
    with audited_change(actor) as change:
        for day in usage.days:
            models = msgspec.to_builtins(day.models, str_keys=True)
            fields = {"is_closed": day.is_closed, "usage": models, "imported_at": change.time}
            ProviderDay.objects.update_or_create(
                tenant=change.tenant, provider=usage.provider, day=day.day, defaults=fields
            )
        change.record(
            "provider_usage.imported", f"provider:{usage.provider}", after={"days": [day.day for day in usage.days]}
        )


def reconcile(selection: Selection) -> list[Comparison]:
    """For the imported days that reach into the selection's range, oldest first.

    Of its other filters only the provider counts, since a provider knows no workspace or agent.
    """
    days = list(_days_in(selection))
    if not days:
        return []
    comparer = _Comparer(days)
    return [comparison for day in days for comparison in comparer.compare(day)]


def _days_in(selection: Selection) -> QuerySet[ProviderDay]:
    days = ProviderDay.objects.filter(day__gte=from_micros(selection.start).date()).order_by("day", "provider")
    if selection.end < END_OF_TIME:
        days = days.filter(day__lte=from_micros(selection.end - 1).date())
    if provider := selection.labels.get("provider"):
        days = days.filter(provider=provider)
    return days


class _Comparer:
    def __init__(self, days: list[ProviderDay]) -> None:
        self._catalog = tenant_catalog()
        self._book = PriceBook(days[0].tenant_id, self._catalog)
        self._consents = list(Consent.objects.select_related("workspace"))
        # By day and provider, and then by the model's identity, since the two sides may spell it differently.
        self._reported: dict[tuple[date, str], dict[str | None, list[Figures]]] = defaultdict(lambda: defaultdict(list))
        calls = Selection.of({"from": utc_midnight(days[0].day), "to": utc_midnight(days[-1].day + _ONE_DAY)})
        labels = ("provider", "model")
        breakdown = Breakdown(calls, labels, DAY)
        for period in breakdown.periods(from_micros, labels):
            for group in period.groups or ():
                identity = self._catalog.identity(group.provider, group.model)
                self._reported[period.start.date(), group.provider][identity].append(group)
        # A provider bills keep-alives like any call, and the figures' own tokens leave them out.
        self._tokens: dict[tuple[date, str, str | None], list[Tokens]] = defaultdict(list)
        for start, (provider, model), tokens in breakdown.all_tokens(*labels):
            self._tokens[start.date(), provider, self._catalog.identity(provider, model)].append(tokens)

    def compare(self, day: ProviderDay) -> Iterator[Comparison]:
        billed: dict[str | None, list[ModelUsage]] = defaultdict(list)
        for usage in msgspec.convert(day.usage, list[ModelUsage], str_keys=True):
            billed[usage.model and self._catalog.identity(day.provider, usage.model)].append(usage)
        reported = self._reported[day.day, day.provider]
        for identity in sorted(billed.keys() | reported.keys(), key=lambda name: name or ""):
            yield self._comparison(day, identity, billed[identity], reported[identity])

    def _comparison(
        self, day: ProviderDay, identity: str | None, billed: list[ModelUsage], reported: list[Figures]
    ) -> Comparison:
        theirs = _sum(
            [Tokens(each.uncached, each.cache_read, sum(each.cache_write.values()), each.output) for each in billed]
        )
        ours = _sum(self._tokens[day.day, day.provider, identity])
        unreported_share = None
        if token_count(theirs):
            unreported_share = max(token_count(theirs) - token_count(ours), 0) / token_count(theirs)
        return Comparison(
            day=day.day,
            provider=day.provider,
            model=billed[0].model if billed else identity,
            is_closed=day.is_closed,
            provider_tokens=theirs,
            reported_tokens=ours,
            billed_usd=total_of([usage.billed_usd for usage in billed]),
            cost_usd=total_of([figures.cost_usd for figures in reported]),
            input_cost_usd=total_of([figures.input_cost_usd for figures in reported]),
            output_cost_usd=total_of([figures.output_cost_usd for figures in reported]),
            estimated_cost_usd=total_of([figures.estimated_cost_usd for figures in reported]),
            unreported_share=unreported_share,
            provider_savings_usd=total_of([self._savings(day, usage) for usage in billed]),
            uncovered_writes=self._uncovered_writes(day, billed),
        )

    def _savings(self, day: ProviderDay, usage: ModelUsage) -> Decimal | None:
        time = _last_instant(day.day)
        price = self._book.in_force(day.provider, usage.model or "", time, None, None)
        if price is None or not price.price.per_million.has_write_rates(usage.cache_write):
            return None
        rates = self._book.adjusted(price, None, time).price.per_million
        _, savings = cost_and_savings(rates, usage.uncached, usage.cache_read, usage.cache_write)
        return savings

    def _uncovered_writes(self, day: ProviderDay, billed: list[ModelUsage]) -> dict[str, int]:
        uncovered: dict[str, int] = defaultdict(int)
        for usage in billed:
            for ttl, tokens in usage.cache_write.items():
                if tokens and ttl >= _LONG_TTL_SECONDS and not self._is_covered(day, usage.model or "", ttl):
                    uncovered[str(ttl)] += tokens
        return dict(uncovered)

    def _is_covered(self, day: ProviderDay, model: str, ttl: int) -> bool:
        """Whether a consent covered such a write in any workspace, at any time of the day."""
        capability = self._catalog.find(day.provider, model)
        retention = retention_of_marker(capability, ttl) if capability else ttl
        in_force = [
            each for each in self._consents if was_in_force(each, utc_midnight(day.day), _last_instant(day.day))
        ]
        return any(
            applies_to(terms, self._catalog, CacheUse(terms.workspace, day.provider, model))
            and accepts_retention(terms.max_retention_seconds, retention)
            for terms in map(terms_of, in_force)
        )


def _last_instant(day: date) -> datetime:
    return utc_midnight(day + _ONE_DAY) - timedelta.resolution


def _sum(tokens: list[Tokens]) -> Tokens:
    rows = [astuple(each) for each in (_NO_TOKENS, *tokens)]
    return Tokens(*summed(rows))


def total_of(amounts: list[str | None] | list[Decimal | None]) -> str | None:
    """The sum of those that are known, or None if none is."""
    known = [Decimal(amount) for amount in amounts if amount is not None]
    return plain_decimal(sum(known, Decimal(0))) if known else None


def unreported_share_of(comparisons: list[Comparison]) -> float | None:
    """Over the days that the providers have closed."""
    closed = [each for each in comparisons if each.is_closed]
    tokens = sum(token_count(each.provider_tokens) for each in closed)
    unreported = sum(token_count(each.provider_tokens) * (each.unreported_share or 0) for each in closed)
    return unreported / tokens if tokens else None
