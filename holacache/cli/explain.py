"""`holacache explain`: the decision that the server's policy gives for one call."""

import os
from typing import Annotated, Any

import msgspec
import typer

from holacache.cli.options import AsJson, TenantSlug
from holacache.cli.server import Server, TenantServer, given, path_part
from holacache.cli.tables import print_json, print_table
from holacache.errors import SetupError
from holacache_client.rules.decision import Decision


def explain(
    provider: Annotated[str, typer.Option(help="Such as anthropic.")],
    model: Annotated[str, typer.Option(help="Any of the model's names.")],
    agent: str | None = None,
    seat: str | None = None,
    prefix_tokens: Annotated[int | None, typer.Option(help="The stable prefix's size.")] = None,
    tenant: TenantSlug = None,
    workspace: Annotated[str | None, typer.Option(help="Default: HOLACACHE_KEY's, or the only one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print whether a call may cache, and which layer set each setting."""
    question = given(provider=provider, model=model, agent=agent, seat=seat, prefix_tokens=prefix_tokens)
    uses_agent_key = os.environ.get("HOLACACHE_KEY") and not (workspace or tenant)
    if uses_agent_key:
        decision = Server("HOLACACHE_KEY").ask("GET", "decision", params=question)
    else:
        server = TenantServer(tenant)
        slug = workspace or _only_workspace(server)
        decision = server.ask("GET", f"workspaces/{path_part(slug)}/decision", params=question)
    if as_json:
        print_json(decision)
    else:
        _print_decision(decision)


def _only_workspace(server: TenantServer) -> str:
    slugs: list[str] = [workspace["slug"] for workspace in server.all_of("workspaces")]
    if len(slugs) != 1:
        choices = ", ".join(slugs) or "there is none yet"
        raise SetupError(f"Name one with --workspace: {choices}.")
    return slugs[0]


def _print_decision(decision: dict[str, Any]) -> None:
    if msgspec.convert(decision, Decision).will_cache:
        typer.echo(f"Caches: {decision['explanation']}")
    elif decision["emit_markers"]:
        typer.echo(f"Bypassed: {decision['explanation']}")
    else:
        typer.echo(f"Bypassed ({decision['bypass_reason']}): {decision['explanation']}")
    rows = [[name, _format_setting(decision[name]), source] for name, source in decision["sources"].items()]
    print_table(["Setting", "Value", "Set by"], rows, text_columns=3)


def _format_setting(value: object) -> str:
    if value is None:
        return "unset"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return str(value).lower()
