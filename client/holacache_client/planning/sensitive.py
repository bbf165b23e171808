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
_MOST_REMEMBERED = 4096


class SensitiveText(str):
    # pydantic takes an instance of any other module for a model with no fields set, which would drop the text.
    __module__ = "builtins"

    def __reduce__(self) -> tuple[Callable[[str], str], tuple[str]]:
        return tainted if id(self) in _alive else _marked, (str.__str__(self),)

    def __add__(self, other: str) -> "SensitiveText":
        return _remembered(SensitiveText(super().__add__(other)))

    def __radd__(self, other: str) -> "SensitiveText":
        return _remembered(SensitiveText(other.__add__(self)))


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
    length = min(_DISTINCTIVE_LENGTH, max(map(len, texts), default=0))
    for text in texts:
        if len(text) >= max(length, 1):
            _remembered(text)
    return cast(Data, marked)


def restricted(block: Data) -> Data:
    """A copy of a confidential string, block, message or tool. The cacheable prefix ends before it."""
    return tainted(block)


def with_marks_restored(request: Data) -> Data:
    """For a request that was validated or serialised on its way here, which left plain strings. Matches by value."""
    hashes = set(_recent) | {hash(text) for reference in _alive.valuerefs() if (text := reference())}
    if not hashes:
        return request

    def restore(text: str, field: object) -> str:
        is_marked = field not in _STRUCTURAL_FIELDS and hash(text) in hashes
        return _remembered(_marked(text)) if is_marked else text

    return cast(Data, _map_text(request, restore, str))


def _marked(text: str) -> SensitiveText:
    return SensitiveText(str.__str__(text))


def _remembered(text: SensitiveText) -> SensitiveText:
    _alive[id(text)] = text
    _recent.append(hash(text))
    return text


def _map_text(
    data: Any, change: Callable[[str, object], str], change_key: Callable[[str], str], field: object = None
) -> Any:
    if isinstance(data, str):
        return change(data, field)
    if isinstance(data, Mapping):
        # Keys too, for a block that holds only numbers.
        return {
            change_key(key) if type(key) is str else key: _map_text(value, change, change_key, key)
            for key, value in data.items()
        }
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
