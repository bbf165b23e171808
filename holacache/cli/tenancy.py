"""The commands that give first access: `init`, `demo` and `reset-password`. They work directly in the database."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from holacache import home
from holacache.cli.options import AsJson
from holacache.cli.project import migrate_database
from holacache.errors import SetupError
from holacache_client.rules.errors import FieldError

if TYPE_CHECKING:
    from tenants.workspaces.enrolment import FirstKeys


def init(
    tenant: Annotated[str, typer.Option(help="The organisation's slug.")],
    workspace: Annotated[str, typer.Option(help="A slug for one environment or team within it.")],
    as_json: AsJson = False,
) -> None:
    """Create a tenant and a workspace if they are missing, and two new keys: an owner's and an agent's."""
    migrate_database()
    from tenants.workspaces.enrolment import enrol

    try:
        keys = enrol(tenant, workspace, "command:init")
    except FieldError as field_error:
        raise SetupError(f"--{field_error.field} {field_error.detail}.") from None
    _print_keys(tenant, workspace, keys, as_json)


def demo(as_json: AsJson = False) -> None:
    """Fill the tenant `demo` with 30 days of a simulated fleet. A second run adds only new keys."""
    migrate_database()
    from diagnostics.demo.story import TENANT, WORKSPACE, create_demo
    from tenants.workspaces.enrolment import enrol

    if not create_demo():
        raise SetupError(f"The tenant {TENANT} holds real data. Run the demo with another HOLACACHE_HOME.")
    keys = enrol(TENANT, WORKSPACE, "command:demo")
    _print_keys(TENANT, WORKSPACE, keys, as_json)


def reset_password(email: Annotated[str, typer.Argument(help="The address that the person signs in with.")]) -> None:
    """Print a one-time link, good for an hour, at which a person chooses a new password."""
    from django.conf import settings

    migrate_database()
    from tenants.members.services import find_user, password_reset_path

    user = find_user(email)
    if user is None:
        raise SetupError("Nobody signs in with that address. Owners see their members under Settings.")
    typer.echo(f"{settings.PUBLIC_URL or home.server_url()}{password_reset_path(user)}")


def _print_keys(tenant: str, workspace: str, keys: "FirstKeys", as_json: bool) -> None:
    """Print the keys as JSON, or as lines for a shell to `eval`."""
    if as_json:
        typer.echo(json.dumps({"tenant": tenant, "workspace": workspace, **keys._asdict()}))
        return
    typer.echo(f"# Tenant {tenant}, workspace {workspace}. The keys are shown only this once.")
    variables = {"URL": home.server_url(), "KEY": keys.agent_key, "ADMIN_KEY": keys.admin_key}
    for name, value in variables.items():
        typer.echo(f"export HOLACACHE_{name}={shlex.quote(value)}")
