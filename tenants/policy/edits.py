"""The usual edits to a document: the settings of one agent, seat or model."""

from copy import deepcopy
from typing import Any, NamedTuple

from holacache_client.rules.documents import Document
from holacache_client.rules.settings import SETTINGS

# What a policy says of an agent as a whole, outside its blocks of settings.
AGENT_FLAGS = ("ambient", "unlisted_seats")
# The index of the seat's name in the keys `agents`, AGENT, `seats`, SEAT.
_DEPTH_OF_A_SEAT = 3


class Place(NamedTuple):
    """Where a document holds a block of settings. With nothing given, it is the document's own defaults."""

    agent: str | None = None
    seat: str | None = None
    # `provider/*` or `provider/model`.
    target: str | None = None

    @property
    def keys(self) -> list[str]:
        """The keys that lead from the top of a document to the block."""
        keys = []
        if self.agent:
            keys += ["agents", self.agent]
        if self.seat:
            keys += ["seats", self.seat]
        if self.target:
            keys += ["models", self.target]
        elif not self.seat:
            # A seat holds its settings directly, while a document and an agent hold them under `defaults`.
            keys.append("defaults")
        return keys

    @property
    def words(self) -> str:
        return " · ".join(name for name in self if name) or "all agents"


def settings_at(document: Document, place: Place) -> dict[str, Any]:
    """The settings that are written at this very place, without those that it inherits."""
    node = document
    for key in place.keys:
        node = node.get(key, {})
    return {name: value for name, value in node.items() if name in SETTINGS}


def with_settings(document: Document, place: Place, settings: dict[str, Any]) -> Document:
    """A copy of the document with these settings at the place. One that is None is removed, so that it is inherited."""
    edited = deepcopy(document)
    parents = []
    block = edited
    for key in place.keys:
        parents.append(block)
        block = block.setdefault(key, {})

    for name, value in settings.items():
        if value is None:
            block.pop(name, None)
        else:
            block[name] = value

    # Remove what is now empty, from the inside out. An empty seat stays, since `unlisted_seats` goes by what is listed.
    for depth in reversed(range(len(parents))):
        parent = parents[depth]
        key = place.keys[depth]
        is_seat = place.seat and depth == _DEPTH_OF_A_SEAT
        if not parent[key] and not is_seat:
            del parent[key]
    return edited


def with_settings_alone(document: Document, place: Place, settings: dict[str, Any]) -> Document:
    """As `with_settings`, but a seat that is off for being unlisted stays off, except where a mode is given."""
    agent_node = document.get("agents", {}).get(place.agent, {})
    is_off = agent_node.get("unlisted_seats") == "off" and place.seat not in agent_node.get("seats", {})
    edited = with_settings(document, place, settings)
    whole_seat = place._replace(target=None)
    if place.seat and is_off and "mode" not in settings_at(edited, whole_seat):
        return with_settings(edited, whole_seat, {"mode": "off"})
    return edited


def without_entry(document: Document, place: Place) -> Document:
    """A copy of the document with no settings at the place. A seat goes whole, with its models."""
    if place.target or not place.seat:
        return with_settings(document, place, dict.fromkeys(SETTINGS))
    edited = deepcopy(document)
    agent_node = edited.get("agents", {}).get(place.agent, {})
    agent_node.get("seats", {}).pop(place.seat, None)
    if not agent_node.get("seats"):
        agent_node.pop("seats", None)
    return _without_empty_agent(edited, place.agent)


def without_flags(document: Document, agent: str | None) -> Document:
    """A copy of the document without the agent's `AGENT_FLAGS`."""
    edited = deepcopy(document)
    for flag in AGENT_FLAGS:
        edited.get("agents", {}).get(agent, {}).pop(flag, None)
    return _without_empty_agent(edited, agent)


def _without_empty_agent(document: Document, agent: str | None) -> Document:
    agents = document.get("agents", {})
    if not agents.get(agent):
        agents.pop(agent, None)
    if not agents:
        document.pop("agents", None)
    return document
