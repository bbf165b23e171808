"""Removes every marker from a request. It knows no dialect, so it works on a request that cannot be read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from holacache_client.planning.prompt import USER_DATA_FIELDS, Json
from holacache_client.sensitive.marks import dump_model

_MARKER_FIELDS = frozenset({"cache_control", "prompt_cache_breakpoint", "cachePoint"})
# Stands for a block that was only a marker, as at Bedrock, and for whatever held nothing but such blocks.
_GONE = object()
# Bedrock refuses a message or a `toolConfig` in which these are empty.
_REQUIRED_LISTS = ("content", "tools")


class Stripped(NamedTuple):
    request: Json
    # Those that were removed.
    markers: list[Any]


def strip_markers(request: Json) -> Stripped:
    """A copy of the request without markers. The parts that had none are shared with the original."""
    markers: list[Any] = []
    stripped = {}
    for name, value in request.items():
        if name == "input":
            # At the top this is the conversation. Anywhere else it is a tool's arguments.
            value = _stripped(value, markers)
        else:
            value = _stripped_field(name, value, markers)
        if value is not _GONE:
            stripped[name] = value
    return Stripped(stripped, [marker for marker in markers if marker is not None])


def _stripped_field(name: str, value: Any, markers: list[Any]) -> Any:
    if name in _MARKER_FIELDS:
        markers.append(value)
        return _GONE
    if name in USER_DATA_FIELDS:
        return value
    if name == "variables" and isinstance(value, Mapping):
        # The user names a template's variables, but each is a block that may have a marker.
        return {variable: _stripped(block, markers) for variable, block in value.items()}
    return _stripped(value, markers)


def _stripped(node: Any, markers: list[Any]) -> Any:
    """`node` itself if it has no marker, and otherwise a copy. Its markers are appended to `markers`."""
    count = len(markers)
    if isinstance(node, dict | Mapping):
        copy = _stripped_object(node, markers)
    elif isinstance(node, list | tuple):
        copy = _stripped_list(node, markers)
    elif hasattr(node, "model_dump"):
        copy = _stripped(dump_model(node), markers)
    else:
        return node
    if len(markers) == count:
        return node
    return copy


def _stripped_object(node: Mapping[str, Any], markers: list[Any]) -> Any:
    copy = {}
    for name, value in node.items():
        # A string is never a marker, even under a marker's name, as in a map of HTTP headers.
        if not isinstance(value, str):
            value = _stripped_field(name, value, markers)
        if value is not _GONE:
            copy[name] = value
        elif name in _REQUIRED_LISTS:
            return _GONE
    if "cachePoint" in node and not copy:
        return _GONE
    return copy


def _stripped_list(items: list[Any] | tuple[Any, ...], markers: list[Any]) -> Any:
    stripped = [_stripped(item, markers) for item in items]
    return [item for item in stripped if item is not _GONE] or _GONE
