"""`holacache report`: the server's summary, as tables."""

import time
from datetime import MAXYEAR, datetime
from typing import Annotated, Any

import typer

from holacache.cli.options import AsJson, End, Filter, Start, TenantSlug
from holacache.cli.server import TenantServer, given, time_range
from holacache.cli.tables import dollars, percent, print_json, print_table
from holacache.errors import SetupError
from holacache.months import first_of_next_month
from holacache_client.cli.wording import counted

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
    team: Filter = None,
    user: Filter = None,
    release: Filter = None,
    month: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m"], help="A UTC month.", rich_help_panel="Filters")
    ] = None,
    start: Start = None,
    end: End = None,
    group_by: Annotated[str, typer.Option(help="workspace or any label above. Or two, as in team,model.")] = "model",
    as_json: AsJson = False,
) -> None:
    """Print the server's figures. Reads HOLACACHE_URL, and a tenant key from HOLACACHE_ADMIN_KEY or HOLACACHE_KEY."""
    server = TenantServer(tenant)
    query = given(workspace=workspace, agent=agent, seat=seat, provider=provider, model=model, group_by=group_by)
    query |= given(team=team, user=user, release=release)
    if month:
        if start or end:
            raise SetupError("Give either --month, or --from and --to.")
        if month.year == MAXYEAR:
            raise SetupError(f"--month must be before the year {MAXYEAR}.")
        start = month.date().isoformat()
        end = first_of_next_month(month.date()).isoformat()
    summary = _fetch_summary(server, query | time_range(start, end))
    if as_json:
        print_json(summary)
        return
    # An older server knows no keep-alives.
    renewals = summary.get("keep_alive", {"calls": 0})
    if summary["calls"] or renewals["calls"]:
        _print_figures(summary, group_by, renewals)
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


def _print_figures(summary: dict[str, Any], group_by: str, renewals: dict[str, Any]) -> None:
    labels = [label.strip() for label in group_by.split(",")]
    headings = [" · ".join(labels).capitalize(), "Calls", "Cached", "Cost", "Input cost", "Saved", "Hit rate"]
    rows = [_row(" · ".join(group[label] or "(none)" for label in labels), group) for group in summary["groups"]]
    print_table(headings, rows, total=_row("All", summary))
    parts = [f"{dollars(summary.get(f'{part}_cost_usd'))} {part}" for part in ("input", "output", "estimated")]
    typer.echo(f"Cost:     {', '.join(parts)}")
    typer.echo(f"Outcomes: {_list_counts(summary['outcomes'])}")
    typer.echo(f"Tokens:   {_list_counts(summary['tokens'])}")
    if summary["bypass_reasons"]:
        typer.echo(f"Bypassed: {_list_counts(summary['bypass_reasons'])}")
    if renewals["calls"]:
        cost = dollars(renewals["cost_usd"])
        typer.echo(f"Renewals: {counted(renewals['calls'], 'keep-alive')} for {cost}, which is in the input cost")
    if unpriced := renewals.get("unpriced_calls"):
        typer.echo(f"Left out of cost and savings, for want of a price: {counted(unpriced, 'keep-alive')}.")
    if summary["unpriced_calls"]:
        typer.echo(f"Left out of cost and savings, for want of a price: {counted(summary['unpriced_calls'], 'call')}.")
    if summary["invalidation_reasons"]:
        _print_cache_losses(summary["invalidation_reasons"], summary["invalidation_cost_usd"])


def _row(name: str, figures: dict[str, Any]) -> list[str]:
    return [
        name,
        f"{figures['calls']:,}",
        percent(figures["cached_token_share"]),
        dollars(figures.get("cost_usd")),
        dollars(figures["input_cost_usd"]),
        dollars(figures["savings_usd"]),
        percent(figures["rates"]["hit"]),
    ]


def _list_counts(counts: dict[str, int]) -> str:
    """Such as "1,200 cache read, 30 output". Zeros are left out."""
    phrases = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(phrases) or "none"


def _print_cache_losses(calls: dict[str, int], costs: dict[str, str | None]) -> None:
    costliest_first = sorted(calls, key=lambda reason: float(costs[reason] or 0), reverse=True)
    rows = [[reason, f"{calls[reason]:,}", dollars(costs[reason])] for reason in costliest_first]
    print_table(["Cache lost", "Calls", "Cost"], rows)
