"""Policy as files in git."""

from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from holacache.cli.options import AsJson, TenantSlug
from holacache.cli.server import TenantServer, path_part
from holacache.cli.tables import print_json
from holacache.errors import SetupError
from holacache_client.config import read_cache_config
from holacache_client.rules.documents import Document, check_document
from tenants.policy.from_config import with_agent
from tenants.policy.schema import POLICY_FILE
from tenants.policy.yaml_text import MAX_CHARACTERS, LineError, difference, from_yaml, to_yaml

app = typer.Typer(help="Keep policy in YAML files. Reads HOLACACHE_URL and HOLACACHE_ADMIN_KEY.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="A policy document, in YAML or JSON.")]
WorkspaceSlug = Annotated[str | None, typer.Option(help="This workspace's document, and not the tenant's.")]
# As diff(1) has it: 1 says that the two differ.
_DIFF_TROUBLE = 2


@app.command()
def get(tenant: TenantSlug = None, workspace: WorkspaceSlug = None, as_json: AsJson = False) -> None:
    """Print the server's document."""
    server = TenantServer(tenant)
    _, document = _served(server, workspace)
    if not as_json:
        typer.echo(f"# yaml-language-server: $schema={server.url}/api/v1/policy.schema.json")
    _print_document(document, as_json)


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(help="Policy documents, in YAML or JSON.")],
    workspace: WorkspaceSlug = None,
    as_json: AsJson = False,
) -> None:
    """Check files, with no server. The exit status is 0 if all are valid, and otherwise 1."""
    _stop_on_errors({file: _parse(file, workspace)[1] for file in files}, as_json)
    print_json({"valid": True, "errors": []}) if as_json else typer.echo("\n".join(f"{each}: valid" for each in files))


@app.command()
def diff(file: File, tenant: TenantSlug = None, workspace: WorkspaceSlug = None, as_json: AsJson = False) -> None:
    """Show what `apply` would change. The exit status is 0 for nothing, 1 for something, and 2 for an error."""
    try:
        wanted = _valid(file, workspace, as_json, _DIFF_TROUBLE)
        revision, served = _served(TenantServer(tenant), workspace)
    except SetupError as error:
        typer.echo(f"holacache: {error}", err=True)
        raise typer.Exit(_DIFF_TROUBLE) from None
    lines = _changes(served, wanted)
    if as_json:
        print_json({"changed": bool(lines), "revision": revision, "diff": lines})
    else:
        typer.echo("\n".join(lines) or f"The server has the same, at revision {revision}.")
    raise typer.Exit(bool(lines))


@app.command()
def apply(
    file: File,
    tenant: TenantSlug = None,
    workspace: WorkspaceSlug = None,
    if_revision: Annotated[int | None, typer.Option(help="Refuse unless the server is at this revision.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a file the server's document. One that changes nothing makes no revision."""
    wanted, server = _valid(file, workspace, as_json), TenantServer(tenant)
    revision, served = _served(server, workspace)
    if if_revision not in (None, revision):
        raise SetupError(f"The server's document is at revision {revision}. Look at `holacache policy diff` again.")
    saved: dict[str, Any] = {"revision": revision, "warnings": []}
    if lines := _changes(served, wanted):
        saved = server.ask("PUT", _route(workspace), json=wanted, headers={"If-Match": f'"{revision}"'})
    if as_json:
        return print_json({"changed": bool(lines), **saved, "diff": lines})
    typer.echo("\n".join([*lines, f"{'Saved as' if lines else 'No change from'} revision {saved['revision']}."]))
    for warning in saved["warnings"]:
        typer.echo(f"{file}: warning: {warning['field']} {warning['detail']}.", err=True)
    return None


@app.command("import")
def import_config(
    file: Annotated[Path, typer.Argument(help="An agent's llm.yaml.")],
    agent: Annotated[str, typer.Option(help="The agent's name.")],
    base: Annotated[Path | None, typer.Option(help="A policy file to add the entry to. It is only read.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a policy document with the agent's entry, made from its `cache:` block."""
    try:
        config = read_cache_config(file, agent)
    except ValueError as error:
        raise SetupError(f"{file} cannot be used: {error}.") from None
    if not config.governs:
        raise SetupError(f"{file} has no cache: block.")
    document, field_errors = check_document(
        with_agent(_valid(base, None, as_json) if base else {}, config), may_lock=True
    )
    if field_errors:
        raise SetupError(
            f"{file} has a name that a policy cannot hold: {field_errors[0].field} {field_errors[0].detail}."
        )
    _print_document(document, as_json)


@app.command()
def schema(as_json: AsJson = True) -> None:
    """Print the JSON Schema of a policy file, for editors."""
    print_json(POLICY_FILE)


def _route(workspace: str | None) -> str:
    # An empty name, as an unset variable gives, must not fall back to the tenant's document.
    if workspace == "":
        raise SetupError("--workspace is empty. Leave it out to mean the tenant's document.")
    return f"workspaces/{path_part(workspace)}/policy" if workspace else "policy"


def _served(server: TenantServer, workspace: str | None) -> tuple[int, Document]:
    response = server.exchange("GET", _route(workspace))
    return int(response.headers["ETag"].strip('W/"')), response.json()


def _changes(served: Document, wanted: Document) -> list[str]:
    return [] if served == wanted else difference(served, wanted)


def _print_document(document: Document, as_json: bool) -> None:
    print_json(document) if as_json else typer.echo(to_yaml(document) or "{}\n", nl=False)


def _parse(file: Path, workspace: str | None) -> tuple[Document, list[LineError]]:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        return {}, [LineError(1, f"The file cannot be read ({error.strerror}).")]
    except UnicodeDecodeError as error:
        return {}, [LineError(error.object.count(b"\n", 0, error.start) + 1, "This is not UTF-8. Save the file so.")]
    # JSON may be indented with tabs, and YAML may not.
    text = text.expandtabs() if text.lstrip().startswith("{") else text
    document, field_errors = from_yaml(text, may_lock=workspace is None)
    # A failed redirect leaves an empty file, and applying that would wipe the policy.
    if not field_errors and not isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode):
        field_errors = [LineError(1, "The file holds no policy. For an empty one, write {}.")]
    return document, field_errors


def _valid(file: Path, workspace: str | None, as_json: bool, status: int = 1) -> Document:
    document, field_errors = _parse(file, workspace)
    _stop_on_errors({file: field_errors}, as_json, status)
    return document


def _stop_on_errors(by_file: dict[Path, list[LineError]], as_json: bool, status: int = 1) -> None:
    errors = [
        {"file": str(file), **field_error._asdict()}
        for file, field_errors in by_file.items()
        for field_error in field_errors
    ]
    if not errors:
        return
    if as_json:
        print_json({"valid": False, "errors": errors})
    else:
        typer.echo("\n".join("{file}:{line}: {message}".format_map(error) for error in errors), err=True)
    raise typer.Exit(status)
