"""Anthropic's reports: the analytics where the organisation has them, and otherwise the older ones."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus

from msgspec import Struct, field

from holacache.provider_reports.reading import Days, ReportRefused, Reports
from holacache.provider_reports.totals import MOST_DAYS, DayUsage, ModelUsage

KEY_VARIABLE = "ANTHROPIC_ADMIN_KEY"
URL_VARIABLE = "ANTHROPIC_BASE_URL"
DEFAULT_URL = "https://api.anthropic.com"

_ANALYTICS_HEADERS = {"anthropic-beta": "analytics-usage-cost-2026-08-24"}
_MOST_ROWS = 1000
# The analytics are a beta, and refuse the days before 2026.
_WITHOUT_ANALYTICS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
# The older usage report is about 30 minutes behind.
_OLDER_REPORTS_DELAY = timedelta(hours=1)
_CENTS_EXPONENT = -2


class _Writes(Struct):
    ephemeral_5m_input_tokens: int = 0
    ephemeral_1h_input_tokens: int = 0


class _Tokens(Struct):
    uncached_input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int = 0
    cache_creation: _Writes = field(default_factory=_Writes)
    # Only the older report has it here.
    model: str | None = None

    def as_usage(self, model: str | None) -> ModelUsage:
        writes = {
            300: self.cache_creation.ephemeral_5m_input_tokens,
            3600: self.cache_creation.ephemeral_1h_input_tokens,
        }
        return ModelUsage(model, self.uncached_input_tokens, self.cache_read_input_tokens, writes, self.output_tokens)


class _Cost(Struct):
    # In cents, after discounts.
    amount: Decimal
    currency: str | None = None
    model: str | None = None

    @property
    def dollars(self) -> Decimal:
        return self.amount.scaleb(_CENTS_EXPONENT)


class _Group(Struct):
    model: str | None = None


class _UsageRow(Struct):
    starting_at: datetime
    group: _Group
    usage: _Tokens


class _CostRow(Struct):
    starting_at: datetime
    group: _Group
    cost: _Cost


class _UsageBucket(Struct):
    starting_at: datetime
    results: list[_Tokens]


class _CostBucket(Struct):
    starting_at: datetime
    results: list[_Cost]


def headers(key: str) -> dict[str, str]:
    return {"x-api-key": key, "anthropic-version": "2023-06-01"}


def read_days(reports: Reports, first: date, end: date) -> list[DayUsage]:
    period = {"starting_at": f"{first}T00:00:00Z", "ending_at": f"{end}T00:00:00Z"}
    try:
        return _read_analytics(reports, period, Days(first, end))
    except ReportRefused as refusal:
        if refusal.status not in _WITHOUT_ANALYTICS:
            raise
    return _read_older_reports(reports, period, Days(first, end))


def _read_analytics(reports: Reports, period: dict[str, str], days: Days) -> list[DayUsage]:
    query = {**period, "time_bucket_width": "1d", "group_by[]": "model", "limit": _MOST_ROWS}
    usage = reports.read("/v1/organizations/analytics/usage", query, _UsageRow, **_ANALYTICS_HEADERS)
    costs = reports.read("/v1/organizations/analytics/cost", query, _CostRow, **_ANALYTICS_HEADERS)
    for usage_row in usage.data:
        days.add_tokens(usage_row.starting_at, usage_row.usage.as_usage(usage_row.group.model))
    for row in costs.data:
        days.add_cost(row.starting_at, row.group.model, row.cost.dollars, row.cost.currency)
    if usage.data_refreshed_at is None or costs.data_refreshed_at is None:
        return days.as_sent(complete_until=None)
    return days.as_sent(min(usage.data_refreshed_at, costs.data_refreshed_at))


def _read_older_reports(reports: Reports, period: dict[str, str], days: Days) -> list[DayUsage]:
    query = {**period, "bucket_width": "1d", "limit": MOST_DAYS}
    usage = reports.read("/v1/organizations/usage_report/messages", {**query, "group_by[]": "model"}, _UsageBucket)
    costs = reports.read("/v1/organizations/cost_report", {**query, "group_by[]": "description"}, _CostBucket)
    for usage_bucket in usage.data:
        for tokens in usage_bucket.results:
            days.add_tokens(usage_bucket.starting_at, tokens.as_usage(tokens.model))
    for bucket in costs.data:
        for cost in bucket.results:
            days.add_cost(bucket.starting_at, cost.model, cost.dollars, cost.currency)
    return days.as_sent(datetime.now(UTC) - _OLDER_REPORTS_DELAY)
