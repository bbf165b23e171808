"""Marks data that must not be cached.

The mark is the type of the data's strings. It survives the copies that SDKs make, and it cannot reach the wire, even
through a client that is not wrapped.
"""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

Data = TypeVar("Data")

# Shorter strings, and the values of these fields, recur in blocks that were never marked.
_DISTINCTIVE_LENGTH = 16
_STRUCTURAL_FIELDS = frozenset({"type", "role", "format", "status", "media_type", "mime_type", "mimeType"})
# A choice: it bounds the memory that hashes of marked text take.
_MOST_REMEMBERED = 4096


class SensitiveText(str):
    """A marked string. Copying, pickling and concatenation keep the mark."""

    # pydantic takes an instance of any other module for a model with no fields set, which would drop the text.
    __module__ = "builtins"

    def __reduce__(self) -> tuple[Callable[[str], str], tuple[str]]:
        plain = str.__str__(self)
        # A copy is remembered only if the original is.
        if id(self) in _alive:
            return tainted, (plain,)
        return _marked, (plain,)

    def __add__(self, other: str) -> "SensitiveText":
        return _remembered(SensitiveText(super().__add__(other)))

    def __radd__(self, other: str) -> "SensitiveText":
        return _remembered(SensitiveText(other.__add__(self)))


# The remembered strings that the program still holds, by their id.
_alive: WeakValueDictionary[int, SensitiveText] = WeakValueDictionary()
# Hashes of the latest marks, since pydantic or json.dumps may have let go of the text itself.
_recent: deque[int] = deque(maxlen=_MOST_REMEMBERED)


def tainted(block: Data) -> Data:
    """A copy of an untrusted string, block, message or tool. The cacheable prefix ends before it."""
    texts: list[SensitiveText] = []

    def mark(text: str, field: object) -> str:
        marked = _marked(text)
        if field not in _STRUCTURAL_FIELDS:
            texts.append(marked)
        return marked

    marked = _map_text(block, mark, SensitiveText)
    # A block with no distinctive string is remembered by its longest ones.
    longest = max((len(text) for text in texts), default=0)
    shortest_remembered = min(_DISTINCTIVE_LENGTH, longest)
    for text in texts:
        if text and len(text) >= shortest_remembered:
            _remembered(text)
    return cast(Data, marked)


def restricted(block: Data) -> Data:
    """A copy of a confidential string, block, message or tool. The cacheable prefix ends before it."""
    return tainted(block)


def with_marks_restored(request: Data) -> Data:
    """Mark again each string that equals a remembered one.

    This is for a request that was validated or serialised on its way here, which left plain strings.
    """
    hashes = _remembered_hashes()
    if not hashes:
        return request

    def restore(text: str, field: object) -> str:
        if field not in _STRUCTURAL_FIELDS and hash(text) in hashes:
            return _remembered(_marked(text))
        return text

    return cast(Data, _map_text(request, restore, str))


def _remembered_hashes() -> set[int]:
    hashes = set(_recent)
    for reference in _alive.valuerefs():
        if text := reference():
            hashes.add(hash(text))
    return hashes


def _marked(text: str) -> SensitiveText:
    return SensitiveText(str.__str__(text))


def _remembered(text: SensitiveText) -> SensitiveText:
    """Note the text, so that `with_marks_restored` can find it by value, and return it."""
    _alive[id(text)] = text
    _recent.append(hash(text))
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
