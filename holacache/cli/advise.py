"""`holacache advise`: the changes of policy that would have saved money."""

import time
from typing import Annotated, Any
from uuid import UUID

import typer

from holacache.cli.options import AsJson, End, Filter, Start, TenantSlug
from holacache.cli.server import TenantServer, given, time_range
from holacache.cli.tables import dollars, print_json, print_table
from holacache_client.cli.wording import counted
from holacache_client.rules.durations import spell_duration

# A choice: how often to ask whether a refresh has finished.
_POLL_SECONDS = 1
# An item starts with its saving, in a column this wide. Its other lines are indented past that.
_SAVING_WIDTH = 10
_INDENT = " " * (_SAVING_WIDTH + 2)


AdviceId = Annotated[UUID, typer.Argument(metavar="ID", help="As `holacache advise` prints it.")]

app = typer.Typer()


@app.callback(invoke_without_command=True)
def advise(
    context: typer.Context,
    tenant: TenantSlug = None,
    workspace: Filter = None,
    start: Start = None,
    end: End = None,
    refresh: Annotated[bool, typer.Option(help="Work it out first, which takes an admin's key.")] = True,
    as_json: AsJson = False,
) -> None:
    """Print the changes that would have saved most in the last 30 days, or in a range."""
    if context.invoked_subcommand:
        context.obj = tenant
        return
    server = TenantServer(tenant)
    selection = given(workspace=workspace) | time_range(start, end)
    if refresh:
        server.ask("POST", "advice/refresh", json=selection)
    advice = _fetch_advice(server, workspace, wait=refresh)
    if as_json:
        print_json(advice)
        return
    for item in advice["results"]:
        if item["state"] != "undone":
            typer.echo(_described(item))
    if any(item["state"] == "open" for item in advice["results"]):
        typer.echo(f"In all, {dollars(advice['saving_usd'])}. Only the best item for each seat counts.")
        return
    if start:
        typer.echo("Nothing to change.")
    else:
        typer.echo("Nothing to change. For history from before the last 30 days, give --from.")
    _print_ttl_costs(server.ask("GET", "advice/ttl-costs", params=selection)["results"])


@app.command()
def apply(
    context: typer.Context,
    advice_id: AdviceId,
    widen_sharing: Annotated[bool, typer.Option("--widen-sharing", help="Confirm shared instructions.")] = False,
    tenant: TenantSlug = None,
    as_json: AsJson = False,
) -> None:
    """Apply one item, as a revision of the workspace's policy."""
    server = TenantServer(tenant or context.obj)
    item = server.ask("POST", f"advice/{advice_id}/apply", json={"widen_sharing": widen_sharing}, is_repeatable=False)
    if as_json:
        print_json(item)
    else:
        typer.echo(f"Applied as revision {item['revision']}. To take it back: holacache advise undo {advice_id}")


@app.command()
def undo(context: typer.Context, advice_id: AdviceId, tenant: TenantSlug = None, as_json: AsJson = False) -> None:
    """Take an applied item back, as a new revision."""
    item = TenantServer(tenant or context.obj).ask("POST", f"advice/{advice_id}/undo", is_repeatable=False)
    if as_json:
        print_json(item)
    else:
        typer.echo("The change is undone, as a new revision.")


def _print_ttl_costs(models: list[dict[str, Any]]) -> None:
    if not models:
        return
    ttls = sorted({int(ttl) for model in models for ttl in model["by_ttl"]})
    rows = []
    for model in models:
        replayed = [dollars(model["by_ttl"].get(str(ttl))) for ttl in ttls]
        rows.append([model["model"], f"{model['calls']:,}", dollars(model["input_cost_usd"]), *replayed])
    typer.echo("What the input of the latest calls would have cost at each TTL:")
    print_table(["Model", "Calls", "Really", *(f"At {spell_duration(ttl)}" for ttl in ttls)], rows)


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
        details.append(f"To apply it: holacache advise apply {item['id']}")
    elif item["state"] == "open" and item["change"].get("path"):
        details.append(f"To apply it: holacache advise apply --widen-sharing {item['id']}")
    elif item["state"] == "applied":
        details.append(f"To take it back: holacache advise undo {item['id']}")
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
