"""The usual edits to a document: the settings of one agent, seat or model."""

from copy import deepcopy
from typing import Any, NamedTuple

from holacache_client.rules.documents import Document
from holacache_client.rules.settings import SETTINGS


class Place(NamedTuple):
    agent: str | None = None
    seat: str | None = None
    # `provider/*` or `provider/model`.
    target: str | None = None

    @property
    def keys(self) -> list[str]:
        keys = ["agents", self.agent] if self.agent else []
        keys += ["seats", self.seat] if self.seat else []
        return keys + (["models", self.target] if self.target else [] if self.seat else ["defaults"])


def settings_at(document: Document, place: Place) -> dict[str, Any]:
    node = document
    for key in place.keys:
        node = node.get(key, {})
    return {name: value for name, value in node.items() if name in SETTINGS}


def with_settings(document: Document, place: Place, settings: dict[str, Any]) -> Document:
    """A setting of None is taken out, so that it is inherited."""
    nodes = [deepcopy(document)]
    for key in place.keys:
        nodes.append(nodes[-1].setdefault(key, {}))
    nodes[-1].update(settings)
    for name in [name for name, value in settings.items() if value is None]:
        del nodes[-1][name]
    # An empty seat stays, because being listed matters under unlisted_seats.
    for depth, key in reversed(list(enumerate(place.keys))):
        if not nodes[depth + 1] and not (place.seat and depth == 3):
            del nodes[depth][key]
    return nodes[0]
