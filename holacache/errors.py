"""The errors that a command prints as one line, with no traceback."""


class SetupError(Exception):
    """Something that the person running a command must put right. The message is one line, and ends with the fix."""


class ServerAway(SetupError):
    """The server cannot be reached, or is overloaded. A later try may succeed."""
