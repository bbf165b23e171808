"""The `holacache-agent` command, for the machines that agents run on.

It is built on argparse, since Typer's dependencies would double the size of the light distribution.
"""

import os
import sys
from collections.abc import Sequence

from holacache_client.cli.errors import CommandError

# As a shell reports a command that Ctrl-C has ended.
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    # Imported here, since the server's commands use this package too, and need none of these.
    from holacache_client.cli.commands import build_parser

    options = build_parser().parse_args(arguments)
    try:
        status: int = options.run(options)
    except CommandError as error:
        print(f"holacache-agent: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python's last flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
