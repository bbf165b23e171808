"""`holacache report`: the server's summary, as tables."""

import time
from typing import Annotated, Any

import typer

from holacache.cli.options import AsJson, End, Filter, Start, TenantSlug
from holacache.cli.server import TenantServer, given, time_range
from holacache.cli.tables import counted, dollars, percent, print_json, print_table

# Choices: how long to wait for events that the job has not summed yet, and how often to ask meanwhile.
_WAIT_SECONDS = 5
_POLL_SECONDS = 0.25


def report(
    tenant: TenantSlug = None,
    workspace: Filter = None,
    agent: Filter = None,
    seat: Filter = None,
    provider: Filter = None,
    model: Filter = None,
    start: Start = None,
    end: End = None,
    group_by: Annotated[str, typer.Option(help="workspace, agent, seat, provider or model.")] = "model",
    as_json: AsJson = False,
) -> None:
    """Print the server's figures. Reads HOLACACHE_URL, and a tenant key from HOLACACHE_ADMIN_KEY or HOLACACHE_KEY."""
    server = TenantServer(tenant)
    query = given(workspace=workspace, agent=agent, seat=seat, provider=provider, model=model, group_by=group_by)
    summary = _fetch_summary(server, query | time_range(start, end))
    if as_json:
        print_json(summary)
        return
    if summary["calls"]:
        _print_figures(summary, group_by)
    elif not summary["pending"]:
        typer.echo("No calls match.")
    if summary["pending"]:
        pending = counted(summary["pending"], "event")
        typer.echo(f"Not in these figures yet: {pending}. If that lasts, check the worker.")


def _fetch_summary(server: TenantServer, query: dict[str, Any]) -> Any:
    """The summary, after a short wait for pending events: straight after an import, the job needs a moment."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        summary = server.ask("GET", "summary", params=query)
        if not summary["pending"] or time.monotonic() > deadline:
            return summary
        time.sleep(_POLL_SECONDS)


def _print_figures(summary: dict[str, Any], group_by: str) -> None:
    headings = [group_by.capitalize(), "Calls", "Hit rate", "Cached", "Input cost", "Saved"]
    rows = [_row(group[group_by], group) for group in summary.get("groups", [])]
    print_table(headings, rows, total=_row("All", summary))
    typer.echo(f"Outcomes: {_list_counts(summary['outcomes'])}")
    typer.echo(f"Tokens:   {_list_counts(summary['tokens'])}")
    if summary["bypass_reasons"]:
        typer.echo(f"Bypassed: {_list_counts(summary['bypass_reasons'])}")
    if summary["unpriced_calls"]:
        typer.echo(f"Left out of cost and savings, for want of a price: {counted(summary['unpriced_calls'], 'call')}.")
    if summary["invalidation_reasons"]:
        _print_cache_losses(summary["invalidation_reasons"], summary["invalidation_cost_usd"])


def _row(name: str | None, figures: dict[str, Any]) -> list[str]:
    return [
        name or "(none)",
        f"{figures['calls']:,}",
        percent(figures["rates"]["hit"]),
        percent(figures["cached_token_share"]),
        dollars(figures["input_cost_usd"]),
        dollars(figures["savings_usd"]),
    ]


def _list_counts(counts: dict[str, int]) -> str:
    """Such as "1,200 cache read, 30 output". Zeros are left out."""
    phrases = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(phrases) or "none"


def _print_cache_losses(calls: dict[str, int], costs: dict[str, str | None]) -> None:
    costliest_first = sorted(calls, key=lambda reason: float(costs[reason] or 0), reverse=True)
    rows = [[reason, f"{calls[reason]:,}", dollars(costs[reason])] for reason in costliest_first]
    print_table(["Cache lost", "Calls", "Cost"], rows)
