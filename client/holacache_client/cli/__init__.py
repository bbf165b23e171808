"""The `holacache-agent` command, for the machines that agents run on.

It is built on argparse, since Typer's dependencies would double the size of the light distribution.
"""

import sys
from collections.abc import Sequence

from holacache_client.cli.commands import build_parser
from holacache_client.cli.errors import CommandError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = build_parser().parse_args(arguments)
    try:
        status: int = options.run(options)
    except CommandError as error:
        print(f"holacache-agent: {error}", file=sys.stderr)
        return 1
    return status
