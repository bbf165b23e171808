"""`holacache policy`: keep policy in files, and check, compare and apply them."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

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
# The exit status of `diff` on an error. As in diff(1), 1 says that the two differ.
_DIFF_ERROR_STATUS = 2


class _ServedPolicy(NamedTuple):
    revision: int
    document: Document


class _ParsedFile(NamedTuple):
    document: Document
    errors: list[LineError]


@app.command()
def get(tenant: TenantSlug = None, workspace: WorkspaceSlug = None, as_json: AsJson = False) -> None:
    """Print the server's document."""
    server = TenantServer(tenant)
    document = _fetch_policy(server, workspace).document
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
    errors_by_file = {file: _parse_file(file, workspace).errors for file in files}
    _stop_on_errors(errors_by_file, as_json)
    if as_json:
        print_json({"valid": True, "errors": []})
    else:
        typer.echo("\n".join(f"{file}: valid" for file in files))


@app.command()
def diff(file: File, tenant: TenantSlug = None, workspace: WorkspaceSlug = None, as_json: AsJson = False) -> None:
    """Show what `apply` would change. The exit status is 0 for nothing, 1 for something, and 2 for an error."""
    try:
        wanted = _read_valid_file(file, workspace, as_json, _DIFF_ERROR_STATUS)
        revision, served = _fetch_policy(TenantServer(tenant), workspace)
    except SetupError as error:
        typer.echo(f"holacache: {error}", err=True)
        raise typer.Exit(_DIFF_ERROR_STATUS) from None
    lines = _diff_lines(served, wanted)
    if as_json:
        print_json({"changed": bool(lines), "revision": revision, "diff": lines})
    elif lines:
        typer.echo("\n".join(lines))
    else:
        typer.echo(f"The server has the same, at revision {revision}.")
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
    wanted = _read_valid_file(file, workspace, as_json)
    server = TenantServer(tenant)
    revision, served = _fetch_policy(server, workspace)
    if if_revision is not None and if_revision != revision:
        raise SetupError(f"The server's document is at revision {revision}. Look at `holacache policy diff` again.")
    saved: dict[str, Any] = {"revision": revision, "warnings": []}
    lines = _diff_lines(served, wanted)
    if lines:
        saved = server.ask("PUT", _route(workspace), json=wanted, headers={"If-Match": f'"{revision}"'})
    if as_json:
        print_json({"changed": bool(lines), **saved, "diff": lines})
        return
    if lines:
        typer.echo("\n".join(lines))
        typer.echo(f"Saved as revision {saved['revision']}.")
    else:
        typer.echo(f"No change from revision {saved['revision']}.")
    for warning in saved["warnings"]:
        typer.echo(f"{file}: warning: {warning['field']} {warning['detail']}.", err=True)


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
    base_document: Document = {}
    if base:
        base_document = _read_valid_file(base, workspace=None, as_json=as_json)
    document, field_errors = check_document(with_agent(base_document, config), may_lock=True)
    if field_errors:
        first = field_errors[0]
        raise SetupError(f"{file} has a name that a policy cannot hold: {first.field} {first.detail}.")
    _print_document(document, as_json)


@app.command()
def schema(as_json: AsJson = True) -> None:
    """Print the JSON Schema of a policy file, for editors."""
    print_json(POLICY_FILE)


def _route(workspace: str | None) -> str:
    """The API's path for a workspace's document, or for the tenant's."""
    if workspace is None:
        return "policy"
    # An empty name, as an unset variable gives, must not fall back to the tenant's document.
    if workspace == "":
        raise SetupError("--workspace is empty. Leave it out to mean the tenant's document.")
    return f"workspaces/{path_part(workspace)}/policy"


def _fetch_policy(server: TenantServer, workspace: str | None) -> _ServedPolicy:
    response = server.exchange("GET", _route(workspace))
    # The ETag is the revision in quotes, after W/ if it is a weak one.
    revision = int(response.headers["ETag"].strip('W/"'))
    return _ServedPolicy(revision, response.json())


def _diff_lines(served: Document, wanted: Document) -> list[str]:
    if served == wanted:
        return []
    return difference(served, wanted)


def _print_document(document: Document, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        typer.echo(to_yaml(document) or "{}\n", nl=False)


def _parse_file(file: Path, workspace: str | None) -> _ParsedFile:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            # One more than the limit, so that the parser can tell that the file is too long.
            text = stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        return _ParsedFile({}, [LineError(1, f"The file cannot be read ({error.strerror}).")])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        return _ParsedFile({}, [LineError(line, "This is not UTF-8. Save the file so.")])
    if text.lstrip().startswith("{"):
        # JSON may be indented with tabs, and YAML may not.
        text = text.expandtabs()
    document, errors = from_yaml(text, may_lock=workspace is None)
    # A failed redirect leaves an empty file, and applying that would wipe the policy.
    if not errors and not isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode):
        errors = [LineError(1, "The file holds no policy. For an empty one, write {}.")]
    return _ParsedFile(document, errors)


def _read_valid_file(file: Path, workspace: str | None, as_json: bool, error_status: int = 1) -> Document:
    """A file's document. If it has errors, print them and exit."""
    parsed = _parse_file(file, workspace)
    _stop_on_errors({file: parsed.errors}, as_json, error_status)
    return parsed.document


def _stop_on_errors(errors_by_file: dict[Path, list[LineError]], as_json: bool, error_status: int = 1) -> None:
    """If there are errors, print them and exit."""
    errors = []
    for file, line_errors in errors_by_file.items():
        for line_error in line_errors:
            errors.append({"file": str(file), **line_error._asdict()})
    if not errors:
        return
    if as_json:
        print_json({"valid": False, "errors": errors})
    else:
        for error in errors:
            typer.echo(f"{error['file']}:{error['line']}: {error['message']}", err=True)
    raise typer.Exit(error_status)
