"""What Codex's session logs and its telemetry must agree on, so that a call which is in both counts once."""

from typing import Protocol

from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.labels import as_label, made_up_id, name_as_label
from holacache_client.rules.providers import provider_id, provider_of_model

AGENT = "codex"


class _Counts(Protocol):
    """A count for each key, which starts at 0."""

    def __getitem__(self, key: str, /) -> int: ...

    def __setitem__(self, key: str, count: int, /) -> None: ...


class SharedIds:
    """Codex's telemetry has no id for a call. So a call is also known by its conversation and its token counts."""

    def __init__(self, occurrences: _Counts) -> None:
        self._occurrences = occurrences

    def next_for(self, conversation: object, input_tokens: object, cached: object, output: object) -> str | None:
        """Calls that have all four in common are told apart by their order."""
        if not conversation:
            return None
        facts = f"{conversation} {input_tokens} {cached} {output}"
        self._occurrences[facts] += 1
        return made_up_id("codex", [facts, self._occurrences[facts]])


def provider(name: str, model: str, catalog: Capabilities) -> str:
    """The user chooses the name, perhaps for a proxy. It gives way to the vendor of a model that the catalog knows."""
    named = provider_id(name)
    vendor = provider_of_model(model)
    if vendor and catalog.find(named, model) is None and catalog.find(vendor, model):
        return vendor
    return name_as_label(named) or "unknown"


def service_tier(setting: object) -> str | None:
    """The tier that Codex asks OpenAI for, under one of its own settings."""
    if not setting or setting == "default":
        return None
    if setting == "fast":
        return "priority"
    return as_label(str(setting))
