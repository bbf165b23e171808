"""`holacache-agent import`."""

from argparse import ArgumentParser, _SubParsersAction


def add_command(commands: "_SubParsersAction[ArgumentParser]") -> None:
    parser = commands.add_parser("import", help="Send the calls in a coding agent's logs to the server.")
    parser.add_subparsers(title="tools", metavar="TOOL", required=True)
