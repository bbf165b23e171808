"""From the `cache:` block of an agent's llm.yaml to that agent's entry in a document."""

from typing import Any

from holacache_client.config import CacheConfig, CachePolicy, listed_seats
from holacache_client.rules.documents import Document
from holacache_client.rules.settings import SWITCHED_OFF


def with_agent(base: Document, config: CacheConfig) -> Document:
    """The document that decides alone as `base` does with the file as its local layer."""
    before = base.get("agents", {}).get(config.agent, {})
    seats = {name: _seat(base, before, name, policy) for name, policy in listed_seats(config).items()}
    entry = before | {"unlisted_seats": "off", "seats": seats} | ({"ambient": True} if config.agent_is_ambient else {})
    unlisted = _seat(base, before, None, CachePolicy())
    if "disabled" in (unlisted["mode"], *(each["mode"] for each in unlisted.get("models", {}).values())):
        # `unlisted_seats` would weaken that to off.
        models = before.get("models", {})
        models = models | {target: models.get(target, {}) | each for target, each in unlisted.get("models", {}).items()}
        defaults = before.get("defaults", {}) | {"mode": unlisted["mode"]}
        entry |= {"unlisted_seats": "inherit", "defaults": defaults, "models": models}
    providers = sorted({*base.get("paid_write_providers", []), *config.paid_write_providers()})
    agents = base.get("agents", {}) | {config.agent: entry}
    return base | ({"paid_write_providers": providers} if providers else {}) | {"agents": agents}


def _seat(base: Document, agent: Document, name: str | None, policy: CachePolicy) -> Document:
    is_listed = name in agent.get("seats", {})
    seat: Document = agent["seats"][name] if is_listed else {}
    if not is_listed and agent.get("unlisted_seats") == "off":
        seat = {"mode": "off"}
    # The mode that the base gives every model, and those that it gives some.
    mode, by_model = None, dict[str, Any]()
    for node, defaults in ((base, base.get("defaults", {})), (agent, agent.get("defaults", {})), (seat, seat)):
        if "mode" in defaults:
            mode, by_model = defaults["mode"], {}
        by_model |= {target: each["mode"] for target, each in node.get("models", {}).items() if "mode" in each}

    def lowered(served: str | None) -> str:
        """A local layer turns an unset mode on, and cannot undo an explicit off or disabled."""
        return served or "automatic" if policy.enabled or served in SWITCHED_OFF else "off"

    settings = {"strategy": policy.policy} if policy.enabled else {}
    own = settings | ({"ttl_seconds": policy.ttl_seconds} if policy.enabled and policy.ttl_seconds else {})
    models = {
        target: {field: value for field, value in each.items() if field not in own}
        for target, each in seat.get("models", {}).items()
    }
    for target, served in by_model.items():
        models[target] = models.get(target, {}) | {"mode": lowered(served)}
    return seat | {"mode": lowered(mode)} | own | ({"models": models} if models else {})
