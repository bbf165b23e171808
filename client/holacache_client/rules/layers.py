"""Merges policy documents, field by field, into the settings for one agent, seat and model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.documents import FLAG, SETTINGS, SHARING, SWITCHED_OFF, UNLISTED_SEATS, Document
from holacache_client.rules.errors import join_path

DEFAULT_SOURCE = "default"


class Subject(NamedTuple):
    """Whom and what a decision is for."""

    provider: str
    model: str
    agent: str | None = None
    seat: str | None = None


@dataclass
class MergedPolicy:
    settings: dict[str, Any] = field(default_factory=lambda: {name: s.default for name, s in SETTINGS.items()})
    sources: dict[str, str] = field(default_factory=lambda: dict.fromkeys(SETTINGS, DEFAULT_SOURCE))
    ambient_source: str | None = None
    paid_write: bool = False
    # Where the first value that this version does not know was met.
    unreadable_at: str | None = None


class _Unreadable(Exception):
    pass


def merge_layers(
    subject: Subject, catalog: Capabilities, tenant: Document, workspace: Document, local: Sequence[Document] = ()
) -> MergedPolicy:
    result = MergedPolicy()
    locked: list[Any] = []
    served = None
    for layer, document in (("tenant", tenant), ("workspace", workspace), *(("local", item) for item in local)):
        if layer == "local" and served is None:
            served = MergedPolicy(dict(result.settings), dict(result.sources))
        try:
            _apply(result, layer, _node(document, ""), subject, catalog, locked, served)
            if layer == "tenant":
                locked = _node(tenant.get("locked", []), "locked", list)
        except _Unreadable as error:
            result.unreadable_at = result.unreadable_at or f"{layer}:{error}"
    # `disabled` asks for no more caching than `off` does, so it may stand.
    if result.unreadable_at and result.settings["mode"] != "disabled":
        result.settings["mode"], result.sources["mode"] = "off", result.unreadable_at
    return result


def _apply(
    result: MergedPolicy,
    layer: str,
    document: Document,
    subject: Subject,
    catalog: Capabilities,
    locked: list[Any],
    served: MergedPolicy | None,
) -> None:
    providers = _node(document.get("paid_write_providers", []), "paid_write_providers", list)
    result.paid_write = result.paid_write or subject.provider in providers
    agent_path = f"agents.{subject.agent}"
    agent = _node(_node(document.get("agents", {}), "agents").get(subject.agent, {}), agent_path)
    if not FLAG.accepts(agent.get("ambient", False)):
        raise _Unreadable(f"{agent_path}.ambient")
    if agent.get("ambient"):
        result.ambient_source = result.ambient_source or f"{layer}:{agent_path}"
    for path, settings in _blocks_for(document, agent, agent_path, subject, catalog):
        for name, value in _node(settings, path).items():
            if name not in SETTINGS or not SETTINGS[name].accepts(value):
                raise _Unreadable(path)
            if name not in locked and (served is None or _local_may_set(name, value, served)):
                result.settings[name], result.sources[name] = value, f"{layer}:{path}"


def _local_may_set(name: str, value: Any, served: MergedPolicy) -> bool:
    """Local layers cannot undo an explicit `off` or `disabled`, nor widen sharing."""
    current = served.settings[name]
    if name == "mode":
        return current not in SWITCHED_OFF or served.sources[name] == DEFAULT_SOURCE or value == "disabled"
    if name == "sharing":
        return SHARING.index(value) <= SHARING.index(current)
    if name == "share_instructions":
        return bool(current or not value)
    return True


def _blocks_for(
    document: Document, agent: Document, agent_path: str, subject: Subject, catalog: Capabilities
) -> Iterator[tuple[str, Any]]:
    for path, node in (("", document), (agent_path, agent)):
        yield join_path(path, "defaults"), node.get("defaults", {})
        yield from _model_blocks(path, node, subject, catalog)
    seats = _node(agent.get("seats", {}), f"{agent_path}.seats")
    if subject.seat is not None and subject.seat in seats:
        path = f"{agent_path}.seats.{subject.seat}"
        seat = _node(seats[subject.seat], path)
        yield path, {name: value for name, value in seat.items() if name != "models"}
        yield from _model_blocks(path, seat, subject, catalog)
    elif (unlisted := agent.get("unlisted_seats", "inherit")) != "inherit":
        if not UNLISTED_SEATS.accepts(unlisted):
            raise _Unreadable(f"{agent_path}.unlisted_seats")
        yield f"{agent_path}.unlisted_seats", {"mode": "off"}


def _model_blocks(parent: str, node: Document, subject: Subject, catalog: Capabilities) -> Iterator[tuple[str, Any]]:
    """`provider/*`, then the model by its row's id, by its other names in sorted order, and last by the id as sent."""
    path = join_path(parent, "models")
    entries = _node(node.get("models", {}), path)
    prefix = f"{subject.provider}/"
    names = [target.removeprefix(prefix) for target in entries if str(target).startswith(prefix)]
    if not names:
        return
    canonical = catalog.identity(subject.provider, subject.model)
    matching = [name for name in names if name == "*" or catalog.identity(subject.provider, name) == canonical]
    for name in sorted(matching, key=lambda name: (name != "*", name == subject.model, name != canonical, name)):
        yield f"{path}.{prefix}{name}", entries[prefix + name]


def _node(value: Any, path: str, kind: type = dict) -> Any:
    if not isinstance(value, kind):
        raise _Unreadable(path)
    return value
