"""`holacache advise`: the changes of policy that would have saved money."""

import time
from typing import Annotated, Any

import typer

from holacache.cli.options import AsJson, End, Filter, Start, TenantSlug
from holacache.cli.server import TenantServer, given, time_range
from holacache.cli.tables import counted, dollars, print_json

# A choice: how often to ask whether a refresh has finished.
_POLL_SECONDS = 1
# An item starts with its saving, in a column this wide. Its other lines are indented past that.
_SAVING_WIDTH = 10
_INDENT = " " * (_SAVING_WIDTH + 2)


def advise(
    tenant: TenantSlug = None,
    workspace: Filter = None,
    start: Start = None,
    end: End = None,
    refresh: Annotated[bool, typer.Option(help="Work it out first, which takes an admin's key.")] = True,
    as_json: AsJson = False,
) -> None:
    """Print the changes that would have saved most in the last 30 days, or in a range."""
    server = TenantServer(tenant)
    if refresh:
        server.ask("POST", "advice/refresh", json=given(workspace=workspace) | time_range(start, end))
    advice = _fetch_advice(server, workspace, wait=refresh)
    if as_json:
        print_json(advice)
        return
    for item in advice["results"]:
        if item["state"] != "undone":
            typer.echo(_described(item))
    if any(item["state"] == "open" for item in advice["results"]):
        typer.echo(f"In all, {dollars(advice['saving_usd'])}. Only the best item for each seat counts.")
    elif start:
        typer.echo("Nothing to change.")
    else:
        typer.echo("Nothing to change. For history from before the last 30 days, give --from.")


def _fetch_advice(server: TenantServer, workspace: str | None, wait: bool) -> Any:
    """The server's advice. With `wait`, only once no refresh is running."""
    while True:
        advice = server.ask("GET", "advice", params=given(workspace=workspace))
        if not (wait and advice["is_refreshing"]):
            return advice
        time.sleep(_POLL_SECONDS)


def _described(item: dict[str, Any]) -> str:
    """One item of advice, as a paragraph."""
    details = [item["evidence"]["summary"], item["change"]["summary"]]
    if realised := item["realised"]:
        amounts = f"{dollars(realised['saving_usd'])}, against {dollars(realised['predicted_usd'])} predicted"
        details.append(f"In {counted(realised['calls'], 'call')} since, it saved {amounts}.")
    if item["actionable"]:
        details.append(f"It can be applied on the dashboard, or by its id: {item['id']}")
    lines = [_heading(item)] + [f"{_INDENT}{detail}" for detail in details]
    return "\n".join(lines) + "\n"


def _heading(item: dict[str, Any]) -> str:
    saving = dollars(item["saving_usd"]).rjust(_SAVING_WIDTH)
    labels = [item[name] for name in ("workspace", "agent", "seat", "model") if item[name]]
    heading = f"{saving}  {item['kind']}: {' '.join(labels)}"
    if item["is_alternative"]:
        return f"{heading} (an alternative)"
    if item["state"] == "applied":
        return f"{heading} (applied)"
    return heading
