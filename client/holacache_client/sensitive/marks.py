"""Marks data that must not be cached.

A mark has two parts. The data's strings get a type of their own, which survives the copies that SDKs make and cannot
reach the wire. Their text is remembered too, for the frameworks that turn them back into plain strings.
"""

import copy
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from dataclasses import fields as dataclass_fields
from typing import Any, TypeVar, cast

from holacache_client.sensitive.fingerprints import STRUCTURAL_FIELDS, is_distinctive
from holacache_client.sensitive.memory import MARKED_TEXTS

Data = TypeVar("Data")

# These name a tool or a call, which other blocks name too. In a user's own record they may hold anything, though.
_REFERENCE_FIELDS = frozenset({"name", "id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"})
_is_identifier = re.compile(r"[A-Za-z][A-Za-z0-9_-]*").fullmatch
# The fields that hold what is said. None stands for a string by itself, or in a list.
_SPEECH_FIELDS = frozenset({None, "text", "content", "output"})


class SensitiveText(str):
    """A marked string. Copying, pickling and concatenation keep the mark."""

    # pydantic takes an instance of any other module for a model with no fields set, which would drop the text.
    __module__ = "builtins"
    # Whether the process also knows it by its text.
    is_remembered = False
    is_restricted = False

    def __reduce__(self) -> tuple[Callable[[str], str], tuple[str]]:
        plain = str.__str__(self)
        if not self.is_remembered:
            return _marked, (plain,)
        if self.is_restricted:
            return restricted, (plain,)
        return tainted, (plain,)

    def __add__(self, other: str) -> "SensitiveText":
        return self._joined(str.__add__(self, other), other)

    def __radd__(self, other: str) -> "SensitiveText":
        return self._joined(str.__add__(other, self), other)

    def _joined(self, text: str, other: str) -> "SensitiveText":
        is_restricted = self.is_restricted or getattr(other, "is_restricted", False)
        return _remembered(SensitiveText(text), is_restricted)


def tainted(block: Data) -> Data:
    """A copy of an untrusted string, block, message or tool. The cacheable prefix ends before it."""
    return _mark(block, is_restricted=False)


def restricted(block: Data) -> Data:
    """A copy of a confidential string, block, message or tool. The cacheable prefix ends before it."""
    return _mark(block, is_restricted=True)


def _mark(block: Data, is_restricted: bool) -> Data:
    content: list[tuple[SensitiveText, object]] = []
    references: list[tuple[SensitiveText, object]] = []

    def mark(text: str, field: object) -> str:
        marked = _marked(text)
        marked.is_restricted = is_restricted
        if field in _REFERENCE_FIELDS and _is_identifier(text):
            references.append((marked, field))
        elif text and field not in STRUCTURAL_FIELDS:
            content.append((marked, field))
        return marked

    marked_block = _map_text(block, mark, SensitiveText)
    texts = content or references
    # The longest stand for a block that has no distinctive string.
    longest = max((len(text) for text, _ in texts), default=0)
    for text, field in texts:
        if len(text) == longest or is_distinctive(text.encode(errors="replace")):
            _remembered(text, is_restricted, field)
    if not content and isinstance(block, dict | list):
        _remember_as_printed(block, is_restricted)
    elif not content and is_dataclass(block) and not isinstance(block, type):
        _remember_as_printed(asdict(block), is_restricted)
    elif isinstance(block, str) and block.lstrip().startswith(("{", "[")):
        # A framework may parse it, and send its parts.
        with suppress(ValueError, RecursionError):
            _mark(json.loads(block), is_restricted)
    return cast(Data, marked_block)


def _remember_as_printed(data: object, is_restricted: bool) -> None:
    """Data with no text, such as a record of numbers, is known by the ways in which it is usually written out."""
    spaced = json.dumps(data, default=str, skipkeys=True)
    compact = json.dumps(data, default=str, skipkeys=True, separators=(",", ":"))
    for printed in (spaced, compact, str(data)):
        _remembered(_marked(printed), is_restricted)


def _marked(text: str) -> SensitiveText:
    return SensitiveText(str.__str__(text))


def _remembered(text: SensitiveText, is_restricted: bool, field: object = None) -> SensitiveText:
    text.is_remembered = True
    text.is_restricted = is_restricted
    MARKED_TEXTS.remember(text, is_speech=field in _SPEECH_FIELDS, is_restricted=is_restricted)
    return text


def _map_text(
    data: Any, change: Callable[[str, object], str], change_key: Callable[[str], str], field: object = None
) -> Any:
    """A copy of `data` with each string changed. `change` also gets the name of the field that holds the string."""
    if isinstance(data, str):
        return change(data, field)
    if isinstance(data, Mapping):
        changed = {}
        for key, value in data.items():
            # Keys are changed too, for a block that holds only numbers.
            new_key = change_key(key) if type(key) is str else key
            changed[new_key] = _map_text(value, change, change_key, key)
        return changed
    if isinstance(data, list | tuple):
        return [_map_text(item, change, change_key) for item in data]
    if is_dataclass(data) and not isinstance(data, type):
        copied = copy.copy(data)
        for name in (each.name for each in dataclass_fields(data)):
            # This gets past `frozen=True`.
            object.__setattr__(copied, name, _map_text(getattr(data, name), change, change_key, name))
        return copied
    if hasattr(data, "model_dump"):
        if type(data).__module__.startswith("google."):
            # Only an instance passes this SDK's validation unchanged.
            fields = {name: _map_text(getattr(data, name), change, str, name) for name in data.model_fields_set}
            return data.model_copy(update=fields)
        return _map_text(dump_model(data), change, change_key)
    return data


def dump_model(model: Any) -> Any:
    """An SDK's pydantic object, as the SDK would send it."""
    return model.model_dump(
        mode="json", by_alias=True, exclude_unset=True, exclude=getattr(model, "__api_exclude__", None)
    )
