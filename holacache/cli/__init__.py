"""The `holacache` command."""

import sys

import typer

from holacache.cli import serving
from holacache.errors import SetupError

# These run for months. Loading the other commands would cost each of their processes over 10 MB.
_SERVERS = (serving.serve, serving.web, serving.worker, serving.beat)


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else None
    if command in [server.__name__ for server in _SERVERS]:
        app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        for server in _SERVERS:
            app.command()(server)
    else:
        from holacache.cli.commands import app
    try:
        app(prog_name="holacache")
    except SetupError as error:
        sys.exit(f"holacache: {error}")
