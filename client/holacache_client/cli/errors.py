"""How a command gives up."""


class CommandError(Exception):
    """Something that the user can mend. The command prints the message, with no traceback, and exits 1."""


class ServerAway(CommandError):
    """The server cannot be reached, or is overloaded. A later try may succeed."""
