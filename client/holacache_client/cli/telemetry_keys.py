"""Which key may go into a tool's settings, where every user of the machine can read it."""

from typing import NamedTuple

from holacache_client.cli.errors import CommandError
from holacache_client.cli.server import Server
from holacache_client.rules.claude_code import DEFAULT_MODEL

_WORKSPACE_ROLES = ("reporter", "agent")


class Home(NamedTuple):
    """Where a key's calls go. A server of 0.1.0 does not say which workspace that is."""

    tenant: str
    workspace: str | None


def telemetry_sender(agent: str, governed: Home | None = None) -> Server:
    """The server, with the key that the tool is to report with. `governed` is whose policy the settings follow."""
    sender = Server("HOLACACHE_REPORTER_KEY", "HOLACACHE_KEY")
    home = check_key(sender, agent, _WORKSPACE_ROLES)
    for kind, own, other in zip(Home._fields, home, governed or home, strict=True):
        if own != other:
            raise CommandError(f"{sender.key_variable} belongs to the {kind} {own}, and HOLACACHE_KEY to {other}.")
    return sender


def check_key(server: Server, agent: str, roles: tuple[str, ...]) -> Home:
    """Only the server knows a key's role: a variable's name proves nothing."""
    bearer = server.ask("GET", "key")
    role = bearer.get("role")
    if role not in roles:
        needed = " or ".join(roles)
        raise CommandError(f"{server.key_variable} holds a key of the role {role}. Use one of the role {needed}.")
    if bearer.get("agent") not in (None, agent):
        raise CommandError(f"{server.key_variable} holds a key that is bound to the agent {bearer['agent']}.")
    if role == "agent" and "agent" not in bearer:
        # A server of 0.1.0 does not say, but refuses this to a key that is bound to another agent.
        server.ask("GET", "decision", params={"agent": agent, "provider": "anthropic", "model": DEFAULT_MODEL})
    return Home(str(bearer["tenant"]), bearer.get("workspace"))
