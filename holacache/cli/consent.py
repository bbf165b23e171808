"""`holacache consent`: list, grant and revoke consents through the API."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

import typer

from holacache.cli.options import AsJson, TenantSlug
from holacache.cli.server import TenantServer, given
from holacache.cli.tables import print_json
from holacache.errors import SetupError
from holacache_client.rules.durations import parse_duration, spell_duration

app = typer.Typer(help="Manage consents. Reads HOLACACHE_URL and HOLACACHE_ADMIN_KEY.", no_args_is_help=True)


@app.command("list")
def list_consents(tenant: TenantSlug = None, as_json: AsJson = False) -> None:
    """Print every consent, lapsed and revoked ones included."""
    consents = TenantServer(tenant).all_of("consents")
    if as_json:
        print_json(consents)
    elif consents:
        typer.echo("\n".join(consent_line(consent) for consent in consents))
    else:
        typer.echo("There are no consents.")


@app.command()
def grant(
    provider: Annotated[str, typer.Option(help="Such as anthropic.")],
    max_retention: Annotated[str, typer.Option(help="After a prefix's last use: 300, 5m, 24h, or any.")],
    tenant: TenantSlug = None,
    workspace: Annotated[str | None, typer.Option(help="Default: the whole tenant.")] = None,
    model: Annotated[str | None, typer.Option(help="Default: all of the provider's.")] = None,
    notice_url: str | None = None,
    notice_version: str | None = None,
    notice_sha256: str | None = None,
    approved_by: str | None = None,
    expires_at: Annotated[str | None, typer.Option(help="A date, or a time with its offset.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let a provider keep prompts."""
    terms = given(
        workspace=workspace,
        model=model,
        approved_by=approved_by,
        expires_at=expires_at,
        notice_url=notice_url,
        notice_version=notice_version,
        notice_sha256=notice_sha256,
        provider=provider,
    )
    # Sent even if it is None, which means any retention.
    terms["max_retention_seconds"] = _retention_seconds(max_retention)
    consent = TenantServer(tenant).ask("POST", "consents", json=terms, is_repeatable=False)
    _print_consent(consent, as_json)


@app.command()
def revoke(
    consent_id: Annotated[UUID, typer.Argument(metavar="ID", help="As `list` prints it.")],
    tenant: TenantSlug = None,
    as_json: AsJson = False,
) -> None:
    """End a consent. Agents stop caching under it with their next poll."""
    consent = TenantServer(tenant).ask("POST", f"consents/{consent_id}/revoke")
    _print_consent(consent, as_json)


def _retention_seconds(text: str) -> int | None:
    """Parse --max-retention. None means any."""
    if text.isdecimal():
        return int(text)
    seconds = parse_duration(text)
    if seconds is None and text.strip().lower() != "any":
        raise SetupError("--max-retention must be seconds, a duration such as 5m or 24h, or any.")
    return seconds


def _print_consent(consent: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(consent)
    else:
        typer.echo(consent_line(consent))
    if warning := consent.get("warning"):
        typer.echo(f"Warning: {warning}", err=True)


def consent_line(consent: dict[str, Any]) -> str:
    """A consent as one line. It is not a table's row, so that its id can always be copied whole."""
    model = consent["model"] or "*"
    workspace = consent["workspace"] or "every workspace"
    terms = [f"{consent['provider']}/{model} in {workspace}"]
    seconds = consent["max_retention_seconds"]
    if seconds is None:
        terms.append("any retention")
    else:
        terms.append(f"at most {spell_duration(seconds)}")
    ends = [datetime.fromisoformat(time) for time in (consent["revoked_at"], consent["expires_at"]) if time]
    if ends:
        terms.append(f"until {min(ends):%Y-%m-%dT%H:%M:%SZ}")
    return f"{consent['id']}  {consent['state']:7}  {', '.join(terms)}"
