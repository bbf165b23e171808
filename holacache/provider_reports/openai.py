"""OpenAI's reports of completions and of costs."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from msgspec import Struct

from holacache.months import utc_midnight
from holacache.provider_reports.reading import Days, Reports
from holacache.provider_reports.totals import MOST_DAYS, DayUsage, ModelUsage
from holacache_client.rules.writes import UNSTATED_TTL

KEY_VARIABLE = "OPENAI_ADMIN_KEY"
URL_VARIABLE = "OPENAI_BASE_URL"
DEFAULT_URL = "https://api.openai.com/v1"

# A choice, since OpenAI states no delay.
_DELAY = timedelta(days=1)


class _Tokens(Struct):
    # It includes the reads and the writes.
    input_tokens: int
    output_tokens: int
    input_cached_tokens: int | None = None
    input_cache_write_tokens: int | None = None
    input_cache_write_30m_tokens: int | None = None
    input_cache_write_12h_tokens: int | None = None
    model: str | None = None

    def as_usage(self) -> ModelUsage:
        read = self.input_cached_tokens or 0
        writes = {1800: self.input_cache_write_30m_tokens or 0, 43200: self.input_cache_write_12h_tokens or 0}
        writes[UNSTATED_TTL] = max((self.input_cache_write_tokens or 0) - sum(writes.values()), 0)
        uncached = max(self.input_tokens - read - sum(writes.values()), 0)
        return ModelUsage(self.model, uncached, read, writes, self.output_tokens)


class _Amount(Struct):
    # In dollars.
    value: Decimal | None = None
    currency: str | None = None


class _Cost(Struct):
    amount: _Amount | None = None
    model: str | None = None


class _UsageBucket(Struct):
    start_time: int
    results: list[_Tokens]


class _CostBucket(Struct):
    start_time: int
    results: list[_Cost]


def headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def read_days(reports: Reports, first: date, end: date) -> list[DayUsage]:
    days = Days(first, end)
    period = {"start_time": int(utc_midnight(first).timestamp()), "end_time": int(utc_midnight(end).timestamp())}
    query = {**period, "bucket_width": "1d", "limit": MOST_DAYS}
    usage = reports.read("/organization/usage/completions", {**query, "group_by[]": "model"}, _UsageBucket)
    costs = reports.read("/organization/costs", {**query, "group_by[]": "line_item"}, _CostBucket)
    for usage_bucket in usage.data:
        for tokens in usage_bucket.results:
            days.add_tokens(datetime.fromtimestamp(usage_bucket.start_time, UTC), tokens.as_usage())
    for bucket in costs.data:
        start = datetime.fromtimestamp(bucket.start_time, UTC)
        for cost in bucket.results:
            if cost.amount and cost.amount.value is not None:
                days.add_cost(start, cost.model, cost.amount.value, cost.amount.currency)
    return days.as_sent(datetime.now(UTC) - _DELAY)
