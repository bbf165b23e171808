"""Merges policy documents, field by field, into the settings for one agent, seat and model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document, seat_settings, split_target
from holacache_client.rules.errors import join_path
from holacache_client.rules.settings import AMBIENT, SETTINGS, SWITCHED_OFF, UNLISTED_SEATS

# The sources of a setting that no document set.
DEFAULT_SOURCE = "default"
CAPABILITY_SOURCE = "capability"


@dataclass
class MergedPolicy:
    settings: dict[str, Any]
    # For each setting, the layer and the path that set it, as in `workspace:agents.planner.defaults`.
    sources: dict[str, str]
    ambient_source: str | None = None
    paid_write: bool = False
    # Where the first value that this version does not know was met.
    unreadable_at: str | None = None


class _Unreadable(Exception):
    """A document holds something that this version does not know. The argument is its path."""


def merge_layers(
    target: PolicyTarget, catalog: Capabilities, tenant: Document, workspace: Document, local: Sequence[Document] = ()
) -> MergedPolicy:
    """The tenant's document, then the workspace's, then the agent's own. A later one overrides an earlier one."""
    merger = _Merger(target, catalog)
    merger.add("tenant", tenant)
    merger.add("workspace", workspace)
    for document in local:
        merger.add("local", document)
    merged = merger.merged
    # `disabled` asks for no more caching than `off` does, so it may stand.
    if merged.unreadable_at and merged.settings["mode"] != "disabled":
        merged.settings["mode"] = "off"
        merged.sources["mode"] = merged.unreadable_at
    return merged


class _Merger:
    def __init__(self, target: PolicyTarget, catalog: Capabilities) -> None:
        self._target = target
        self._catalog = catalog
        self._agent_path = f"agents.{target.agent}"
        defaults = {name: setting.default for name, setting in SETTINGS.items()}
        self.merged = MergedPolicy(defaults, dict.fromkeys(SETTINGS, DEFAULT_SOURCE))
        self._locked: list[Any] = []
        # What the server's two layers came to. It is set once a local layer is reached.
        self._served: MergedPolicy | None = None

    def add(self, layer: str, document: Document) -> None:
        if layer == "local" and self._served is None:
            self._served = MergedPolicy(dict(self.merged.settings), dict(self.merged.sources))
        try:
            self._apply(layer, _object(document, ""))
            if layer == "tenant":
                self._locked = _list(document.get("locked", []), "locked")
        except _Unreadable as path:
            self.merged.unreadable_at = self.merged.unreadable_at or f"{layer}:{path}"

    def _apply(self, layer: str, document: Document) -> None:
        paid_write_providers = _list(document.get("paid_write_providers", []), "paid_write_providers")
        if self._target.provider in [str(provider).lower() for provider in paid_write_providers]:
            self.merged.paid_write = True
        agents = _object(document.get("agents", {}), "agents")
        agent = _object(agents.get(self._target.agent or "", {}), self._agent_path)
        is_ambient = agent.get("ambient", False)
        if not AMBIENT.accepts(is_ambient):
            raise _Unreadable(f"{self._agent_path}.ambient")
        if is_ambient and self.merged.ambient_source is None:
            self.merged.ambient_source = f"{layer}:{self._agent_path}"
        for path, settings in self._blocks(document, agent):
            for name, value in _object(settings, path).items():
                if name not in SETTINGS or not SETTINGS[name].type.accepts(value):
                    raise _Unreadable(path)
                if self._may_set(name, value):
                    self.merged.settings[name] = value
                    self.merged.sources[name] = f"{layer}:{path}"

    def _may_set(self, name: str, value: Any) -> bool:
        if name in self._locked:
            return False
        if self._served is None:
            return True
        served_value = self._served.settings[name]
        if name == "mode":
            # A local layer cannot undo an `off` or a `disabled` that an admin chose.
            was_switched_off = served_value in SWITCHED_OFF and self._served.sources[name] != DEFAULT_SOURCE
            return not was_switched_off or value == "disabled"
        setting = SETTINGS[name]
        return not (setting.binds_local_layers and setting.is_wider(value, served_value))

    def _blocks(self, document: Document, agent: Document) -> Iterator[tuple[str, Any]]:
        """The path and the settings of each block that reaches the target, from the most general to the most exact."""
        for path, node in (("", document), (self._agent_path, agent)):
            yield join_path(path, "defaults"), node.get("defaults", {})
            yield from self._model_blocks(path, node)
        yield from self._seat_blocks(agent)

    def _seat_blocks(self, agent: Document) -> Iterator[tuple[str, Any]]:
        seat = self._target.seat
        seats = _object(agent.get("seats", {}), f"{self._agent_path}.seats")
        if seat is not None and seat in seats:
            path = f"{self._agent_path}.seats.{seat}"
            node = _object(seats[seat], path)
            yield path, seat_settings(node)
            yield from self._model_blocks(path, node)
            return
        path = f"{self._agent_path}.unlisted_seats"
        unlisted_seats = agent.get("unlisted_seats", "inherit")
        if not UNLISTED_SEATS.accepts(unlisted_seats):
            raise _Unreadable(path)
        if unlisted_seats == "off":
            yield path, {"mode": "off"}

    def _model_blocks(self, parent: str, node: Document) -> Iterator[tuple[str, Any]]:
        """`provider/*`, then the model by its row's id, by its other names in sorted order, and by the id as sent."""
        provider = self._target.provider
        path = join_path(parent, "models")
        entries = _object(node.get("models", {}), path)
        keys = [key for key in entries if split_target(str(key))[0] == provider]
        if not keys:
            return
        identity = self._catalog.identity(provider, self._target.model)

        def matches(key: str) -> bool:
            _, name = split_target(key)
            return name == "*" or self._catalog.identity(provider, name) == identity

        def exactness(key: str) -> tuple[bool, bool, bool, str, str]:
            _, name = split_target(key)
            return (name != "*", name == self._target.model, name != identity, name, key)

        for key in sorted(filter(matches, keys), key=exactness):
            yield f"{path}.{key}", entries[key]


def _object(value: Any, path: str) -> Document:
    if not isinstance(value, dict):
        raise _Unreadable(path)
    return value


def _list(value: Any, path: str) -> list[Any]:
    if not isinstance(value, list):
        raise _Unreadable(path)
    return value
