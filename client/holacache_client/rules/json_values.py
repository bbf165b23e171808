"""Reads JSON that came from a provider or a log, and so may have any shape."""

from collections.abc import Mapping


def value_at(node: object, *path: str) -> object:
    """The value under these nested fields. None if one is missing, or if what should hold it is no object."""
    for name in path:
        if not isinstance(node, Mapping):
            return None
        node = node.get(name)
    return node
