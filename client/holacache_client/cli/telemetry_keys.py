"""Which key may go into a tool's settings, where every user of the machine can read it."""

from holacache_client.cli.errors import CommandError
from holacache_client.cli.server import Server
from holacache_client.rules.claude_code import DEFAULT_MODEL

_WORKSPACE_ROLES = ("reporter", "agent")


def telemetry_sender(agent: str, tenant: str | None = None) -> Server:
    """The server, with the key that the tool is to report with. `tenant` is whose policy the settings follow."""
    sender = Server("HOLACACHE_REPORTER_KEY", "HOLACACHE_KEY")
    own_tenant = check_key(sender, agent, _WORKSPACE_ROLES)
    if tenant not in (None, own_tenant):
        raise CommandError(f"{sender.key_variable} belongs to the tenant {own_tenant}, and HOLACACHE_KEY to {tenant}.")
    return sender


def check_key(server: Server, agent: str, roles: tuple[str, ...]) -> str:
    """Returns the key's tenant. Only the server knows a key's role: a variable's name proves nothing."""
    bearer = server.ask("GET", "key")
    role = bearer.get("role")
    if role not in roles:
        needed = " or ".join(roles)
        raise CommandError(f"{server.key_variable} holds a key of the role {role}. Use one of the role {needed}.")
    if role == "agent":
        # The server refuses this to a key that is bound to another agent.
        server.ask("GET", "decision", params={"agent": agent, "provider": "anthropic", "model": DEFAULT_MODEL})
    return str(bearer["tenant"])
