"""`holacache import anthropic-usage` and `openai-usage`. The provider's key never goes to the server."""

import os
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any

import msgspec
import typer

from holacache.cli.options import AsJson, TenantSlug
from holacache.cli.server import TenantServer
from holacache.cli.tables import print_json
from holacache.errors import SetupError
from holacache.provider_reports.totals import MOST_DAYS, ProviderUsage
from holacache_client.cli.wording import counted

_DAY = ["%Y-%m-%d", "%Y-%m-%dT00:00:00Z"]
First = Annotated[datetime | None, typer.Option("--from", formats=_DAY, help="A UTC day. Default: 30 days ago.")]
End = Annotated[datetime | None, typer.Option("--to", formats=_DAY, help="Exclusive. Default: today is included.")]


def anthropic_usage(first: First = None, end: End = None, tenant: TenantSlug = None, as_json: AsJson = False) -> None:
    """Import Anthropic's own daily usage and cost. Reads ANTHROPIC_ADMIN_KEY and HOLACACHE_ADMIN_KEY."""
    from holacache.provider_reports import anthropic

    _import("anthropic", anthropic, *_period(first, end), tenant, as_json)


def openai_usage(first: First = None, end: End = None, tenant: TenantSlug = None, as_json: AsJson = False) -> None:
    """Import OpenAI's own daily usage and cost. Reads OPENAI_ADMIN_KEY and HOLACACHE_ADMIN_KEY."""
    from holacache.provider_reports import openai

    _import("openai", openai, *_period(first, end), tenant, as_json)


def _period(first: datetime | None, end: datetime | None) -> tuple[date, date]:
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    end_day = min(end.date(), tomorrow) if end else tomorrow
    usual_length = timedelta(days=MOST_DAYS)
    if first:
        first_day = first.date()
    elif end_day - date.min >= usual_length:
        first_day = end_day - usual_length
    else:
        raise SetupError("--to is too far in the past.")
    if first_day >= end_day:
        raise SetupError("--from must be before --to, which is exclusive, and no later than today.")
    return first_day, end_day


def _import(provider: str, reader: Any, first: date, end: date, tenant: str | None, as_json: bool) -> None:
    """`reader` is the provider's module in `holacache.provider_reports`."""
    from holacache.provider_reports.reading import Reports

    key = os.environ.get(reader.KEY_VARIABLE, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise SetupError(f"Set {reader.KEY_VARIABLE} to an admin key of your organisation at the provider.")
    url = os.environ.get(reader.URL_VARIABLE) or reader.DEFAULT_URL
    reports = Reports(url, reader.headers(key), reader.KEY_VARIABLE)
    server = TenantServer(tenant)
    open_days = []
    for offset in range(0, (end - first).days, MOST_DAYS):
        start = first + timedelta(days=offset)
        days = reader.read_days(reports, start, min(start + timedelta(days=MOST_DAYS), end))
        server.ask("PUT", "provider-usage", json=msgspec.to_builtins(ProviderUsage(provider, days), str_keys=True))
        open_days += [str(day.day) for day in days if not day.is_closed]
    if as_json:
        print_json({"provider": provider, "from": str(first), "to": str(end), "open_days": open_days})
        return
    typer.echo(f"Imported {counted((end - first).days, 'day')} from {first}. The dashboard has them under Spend.")
    if open_days:
        typer.echo(f"The provider has not closed the days from {open_days[0]} on. Import them again later.")
