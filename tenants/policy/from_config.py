"""Turns the `cache:` block of an agent's llm.yaml into that agent's entry in a policy document."""

from typing import Any, NamedTuple

from holacache_client.config import CacheConfig, CachePolicy, listed_seats
from holacache_client.rules.documents import Document
from holacache_client.rules.settings import SWITCHED_OFF


class _Modes(NamedTuple):
    """The modes that a document gives one seat."""

    # For any model. None if no block sets it.
    default: str | None
    # The exceptions, by `provider/*` or `provider/model`.
    by_target: dict[str, str]


def with_agent(base: Document, config: CacheConfig) -> Document:
    """`base` with the file's settings written into it. By itself, it decides as `base` and the file do together."""
    entry = _agent_entry(base, config)
    document = dict(base)
    if providers := {*base.get("paid_write_providers", []), *config.paid_write_providers()}:
        document["paid_write_providers"] = sorted(providers)
    document["agents"] = base.get("agents", {}) | {config.agent: entry}
    return document


def _agent_entry(base: Document, config: CacheConfig) -> Document:
    old_entry = base.get("agents", {}).get(config.agent, {})
    seats = {name: _seat_entry(base, old_entry, name, policy) for name, policy in listed_seats(config).items()}
    entry: Document = old_entry | {"unlisted_seats": "off", "seats": seats}
    if config.agent_is_ambient:
        entry["ambient"] = True

    unlisted_seat = _seat_entry(base, old_entry, None, CachePolicy())
    unlisted_models = unlisted_seat.get("models", {})
    unlisted_blocks = [unlisted_seat, *unlisted_models.values()]
    if any(block["mode"] == "disabled" for block in unlisted_blocks):
        # `unlisted_seats: off` would weaken that to off. So unlisted seats inherit their modes from the agent.
        models = dict(old_entry.get("models", {}))
        for target, settings in unlisted_models.items():
            models[target] = models.get(target, {}) | settings
        entry["unlisted_seats"] = "inherit"
        entry["defaults"] = old_entry.get("defaults", {}) | {"mode": unlisted_seat["mode"]}
        entry["models"] = models
    return entry


def _seat_entry(base: Document, agent: Document, name: str | None, policy: CachePolicy) -> Document:
    """The seat's entry in `base`, with the file's `policy` for that seat applied to it."""
    old_entry: Document = {}
    if name in agent.get("seats", {}):
        old_entry = agent["seats"][name]
    elif agent.get("unlisted_seats") == "off":
        old_entry = {"mode": "off"}
    base_modes = _modes_of(base, agent, old_entry)
    file_settings = _settings_of(policy)

    # The file's settings hold for every model, so no model keeps a value of its own for them.
    models = {}
    for target, settings in old_entry.get("models", {}).items():
        models[target] = {setting: value for setting, value in settings.items() if setting not in file_settings}
    for target, base_mode in base_modes.by_target.items():
        models[target] = models.get(target, {}) | {"mode": _combined_mode(base_mode, policy)}

    entry = old_entry | {"mode": _combined_mode(base_modes.default, policy)} | file_settings
    if models:
        entry["models"] = models
    return entry


def _modes_of(base: Document, agent: Document, seat: Document) -> _Modes:
    # Each level with the block of its defaults, from the widest to the narrowest.
    levels = [(base, base.get("defaults", {})), (agent, agent.get("defaults", {})), (seat, seat)]
    default = None
    by_target: dict[str, str] = {}
    for level, defaults in levels:
        if "mode" in defaults:
            # It overrides the wider levels, even where they name a model.
            default = defaults["mode"]
            by_target = {}
        for target, settings in level.get("models", {}).items():
            if "mode" in settings:
                by_target[target] = settings["mode"]
    return _Modes(default, by_target)


def _settings_of(policy: CachePolicy) -> dict[str, Any]:
    """The settings, other than the mode, that the file gives a seat."""
    if not policy.enabled:
        return {}
    settings: dict[str, Any] = {"strategy": policy.policy}
    if policy.ttl_seconds:
        settings["ttl_seconds"] = policy.ttl_seconds
    return settings


def _combined_mode(base_mode: str | None, policy: CachePolicy) -> str:
    """The file can turn caching off, and can turn an unset mode on. It cannot undo an explicit off or disabled."""
    if not policy.enabled and base_mode not in SWITCHED_OFF:
        return "off"
    return base_mode or "automatic"
