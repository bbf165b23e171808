"""How a command gives up."""


class CommandError(Exception):
    """Something that the user can mend. The command prints the message, with no traceback, and exits 1."""
