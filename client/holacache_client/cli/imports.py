"""`holacache-agent import`: send the calls in a coding agent's logs to the server."""

from argparse import ArgumentParser, Namespace, _SubParsersAction
from functools import partial
from pathlib import Path

from holacache_client.cli.importing import CLAUDE_CODE, CODEX, Importer, Kind
from holacache_client.cli.labels import add_label_options, labels_from
from holacache_client.cli.server import Server


def add_command(commands: "_SubParsersAction[ArgumentParser]") -> None:
    parser = commands.add_parser(
        "import",
        help="Send the calls in a coding agent's logs to the server.",
        description="It uses HOLACACHE_URL and HOLACACHE_KEY. Only metadata is sent, and a call counts once.",
    )
    tools = parser.add_subparsers(title="tools", metavar="TOOL", required=True)
    for kind, title in ((CLAUDE_CODE, "Claude Code"), (CODEX, "Codex")):
        tool = tools.add_parser(kind.name, help=f"Import {title}'s logs.")
        tool.add_argument("path", nargs="?", type=Path, help="A folder or file of logs. Default: the tool's own.")
        tool.add_argument("--watch", action="store_true", help="Go on sending new calls, from where it last stopped.")
        tool.add_argument("--dry-run", action="store_true", help="Print the events, one a line, and send nothing.")
        tool.add_argument("--json", action="store_true", help="Print the counts as JSON.")
        tool.add_argument("--agent", help="The agent's name. Default: the tool's.")
        add_label_options(tool)
        tool.add_argument("--release", help="Default: HOLACACHE_RELEASE, or the tool's version in its log.")
        tool.set_defaults(run=partial(_import, kind))


def _import(kind: Kind, options: Namespace) -> int:
    labels = labels_from(options.agent, team=options.team, user=options.user, release=options.release)
    server = None if options.dry_run else Server("HOLACACHE_KEY")
    return Importer(kind, options.path, labels, server, options.json).run(options.watch)
