"""`holacache-agent settings`."""

from argparse import ArgumentParser, _SubParsersAction


def add_command(commands: "_SubParsersAction[ArgumentParser]") -> None:
    parser = commands.add_parser("settings", help="Make a coding agent's managed settings from the policy.")
    parser.add_subparsers(title="tools", metavar="TOOL", required=True)
