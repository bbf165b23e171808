"""Every command of `holacache-agent`.

Each module's `add_command` adds a parser whose `run` default takes the parsed options and returns the exit status.
"""

from argparse import ArgumentParser

from holacache_client.cli import diff, imports, settings


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="holacache-agent", description="holacache on the machines that agents run on.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    imports.add_command(commands)
    settings.add_command(commands)
    diff.add_command(commands)
    return parser
