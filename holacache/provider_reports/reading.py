"""What reading either provider's reports takes: paging, retries, and summing rows by day and model."""

import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import httpx2
import msgspec
from msgspec import Struct

from holacache.errors import SetupError
from holacache.months import utc_midnight
from holacache.provider_reports.totals import DayUsage, ModelUsage

Row = TypeVar("Row")
# Choices: the pause before each retry if the provider names none, the longest that it may name, and the timeout.
_PAUSES_SECONDS = (1, 2, 5, 15, 60)
_LONGEST_PAUSE_SECONDS = 120
_TIMEOUT_SECONDS = 60
# A choice: how often to start again after a cursor has expired.
_MOST_STARTS = 3


class Page(Struct, Generic[Row]):
    data: list[Row]
    has_more: bool = False
    next_page: str | None = None
    # Anthropic's analytics are complete up to this time.
    data_refreshed_at: datetime | None = None


class ReportRefused(SetupError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Reports:
    """A provider's admin API. It follows no redirect, so the key goes nowhere else."""

    def __init__(self, base_url: str, headers: dict[str, str], key_variable: str) -> None:
        self._base_url = base_url.rstrip("/")
        self._key_variable = key_variable
        self._client = httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS)

    def read(self, path: str, query: Mapping[str, Any], row_type: type[Row], **headers: str) -> Page[Row]:
        """All of a report's pages, as one."""
        for _ in range(_MOST_STARTS - 1):
            try:
                return self._read_pages(path, query, row_type, headers)
            except ReportRefused as refusal:
                if refusal.status != HTTPStatus.GONE:
                    raise
        return self._read_pages(path, query, row_type, headers)

    def _read_pages(self, path: str, query: Mapping[str, Any], row_type: Any, headers: dict[str, str]) -> Page[Any]:
        whole = page = self._page(path, query, row_type, headers)
        cursors = set()
        while page.has_more:
            if page.next_page is None or page.next_page in cursors:
                raise SetupError(f"{path} has more pages, but gives no way to the next.")
            cursors.add(page.next_page)
            page = self._page(path, {**query, "page": page.next_page}, row_type, headers)
            whole.data += page.data
        return whole

    def _page(self, path: str, query: Mapping[str, Any], row_type: Any, headers: dict[str, str]) -> Page[Any]:
        response = self._get(path, query, headers)
        for pause in _PAUSES_SECONDS:
            if response.status_code != HTTPStatus.TOO_MANY_REQUESTS and not response.is_server_error:
                break
            time.sleep(_pause_after(response, pause))
            response = self._get(path, query, headers)
        if not response.is_success:
            # The body is left out, since it may quote the key.
            message = f"The provider answered {response.status_code} to {path}."
            if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                message += f" Check that {self._key_variable} is an admin key."
            raise ReportRefused(message, response.status_code)
        try:
            page: Page[Any] = msgspec.json.decode(response.content, type=Page[row_type])
        except msgspec.DecodeError as error:
            raise SetupError(f"{path} is not in a form that this version knows: {error}.") from None
        return page

    def _get(self, path: str, query: Mapping[str, Any], headers: dict[str, str]) -> httpx2.Response:
        try:
            return self._client.get(self._base_url + path, params=query, headers=headers)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise SetupError(f"Cannot reach the provider at {self._base_url} ({type(error).__name__}).") from None


def _pause_after(response: httpx2.Response, usual_seconds: int) -> int:
    asked = response.headers.get("Retry-After", "")
    if not asked.isdecimal():
        return usual_seconds
    return min(int(asked), _LONGEST_PAUSE_SECONDS)


class Days:
    """Sums the rows of the days from `first` until before `end`."""

    def __init__(self, first: date, end: date) -> None:
        self._days = [first + timedelta(days=number) for number in range((end - first).days)]
        self._usage: dict[date, dict[str | None, ModelUsage]] = defaultdict(dict)

    def _of(self, time: datetime, model: str | None) -> ModelUsage:
        return self._usage[time.astimezone(UTC).date()].setdefault(model, ModelUsage(model))

    def add_tokens(self, time: datetime, tokens: ModelUsage) -> None:
        usage = self._of(time, tokens.model)
        usage.uncached += tokens.uncached
        usage.cache_read += tokens.cache_read
        usage.output += tokens.output
        for ttl, written in tokens.cache_write.items():
            if written:
                usage.cache_write[ttl] = usage.cache_write.get(ttl, 0) + written

    def add_cost(self, time: datetime, model: str | None, dollars: Decimal, currency: str | None) -> None:
        if currency and currency.lower() != "usd":
            raise SetupError(f"The provider bills in {currency!r}, and holacache knows only US dollars.")
        usage = self._of(time, model)
        usage.billed_usd = (usage.billed_usd or 0) + dollars

    def as_sent(self, complete_until: datetime | None) -> list[DayUsage]:
        """Every day, so that one which the provider has revised to nothing is replaced too."""
        days = []
        for day in self._days:
            is_closed = complete_until is not None and utc_midnight(day + timedelta(days=1)) <= complete_until
            days.append(DayUsage(day, is_closed, list(self._usage[day].values())))
        return days
