"""The shape of a policy document, and what is wrong with one that lacks it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from holacache_client.rules.errors import FieldError, join_path, unknown_field
from holacache_client.rules.labels import check_label, check_model
from holacache_client.rules.settings import AMBIENT, SETTINGS, UNLISTED_SEATS, ValueType

Document = dict[str, Any]

# Takes a path and the value there, and returns the value without its nulls.
_Check = Callable[[str, Any], Any]
# Takes a path and a name, and raises a `FieldError` if the name is bad.
_NameCheck = Callable[[str, str], None]


class Block(NamedTuple):
    """One group of settings in a document, and whom it is for."""

    keys: tuple[str, ...]
    settings: dict[str, Any]
    agent: str | None = None
    seat: str | None = None
    # `provider/*` or `provider/model`.
    target: str | None = None

    @property
    def path(self) -> str:
        return ".".join(self.keys)


def blocks(document: Document) -> Iterator[Block]:
    """Every group of settings in a valid document."""
    yield from _blocks_of_level((), document)
    for agent, agent_node in document.get("agents", {}).items():
        yield from _blocks_of_level(("agents", agent), agent_node, agent)
        for seat, seat_node in agent_node.get("seats", {}).items():
            yield from _blocks_of_level(("agents", agent, "seats", seat), seat_node, agent, seat)


def _blocks_of_level(
    keys: tuple[str, ...], node: Document, agent: str | None = None, seat: str | None = None
) -> Iterator[Block]:
    if seat is not None:
        yield Block(keys, seat_settings(node), agent, seat)
    elif "defaults" in node:
        yield Block((*keys, "defaults"), node["defaults"], agent)
    for target, settings in node.get("models", {}).items():
        yield Block((*keys, "models", target), settings, agent, seat, "/".join(split_target(target)))


def split_target(target: str) -> tuple[str, str]:
    """The provider, which is the same in any letter case, and the model or `*`."""
    provider, _, model = target.partition("/")
    return provider.lower(), model


def seat_settings(seat_node: Document) -> dict[str, Any]:
    """A seat has no `defaults`: its own settings stand beside its `models`."""
    return {name: value for name, value in seat_node.items() if name != "models"}


def check_document(document: object, *, may_lock: bool) -> tuple[Document, list[FieldError]]:
    """The document without its nulls, and an error for every bad path in it."""
    checker = _Checker(may_lock)
    return checker.document(document), checker.errors


class _Checker:
    """Each method returns the cleaned value and notes what is wrong with it."""

    def __init__(self, may_lock: bool) -> None:
        self.errors: list[FieldError] = []
        self._may_lock = may_lock
        self._setting_checks = {name: partial(self._value, setting.type) for name, setting in SETTINGS.items()}

    def document(self, node: Any) -> Document:
        checks: dict[str, _Check] = {
            "defaults": self._settings,
            "models": self._models,
            "agents": partial(self._by_name, check_label, self._agent),
            "paid_write_providers": self._providers,
            "locked": self._locked,
        }
        return self._fields("", node, checks)

    def _agent(self, path: str, node: Any) -> Document:
        checks: dict[str, _Check] = {
            "defaults": self._settings,
            "models": self._models,
            "seats": partial(self._by_name, check_label, self._seat),
            "ambient": partial(self._value, AMBIENT),
            "unlisted_seats": partial(self._value, UNLISTED_SEATS),
        }
        return self._fields(path, node, checks)

    def _seat(self, path: str, node: Any) -> Document:
        return self._fields(path, node, {**self._setting_checks, "models": self._models})

    def _models(self, path: str, node: Any) -> Document:
        """Providers are stored in lower case, which is the only one that older clients match."""
        cleaned = {}
        for target, settings in self._by_name(_check_target, self._settings, path, node).items():
            key = "/".join(split_target(target))
            if key in cleaned:
                self.errors.append(FieldError(join_path(path, key), "is given twice, in different letter case"))
            cleaned[key] = settings
        return cleaned

    def _settings(self, path: str, node: Any) -> Document:
        return self._fields(path, node, self._setting_checks)

    def _providers(self, path: str, value: Any) -> Any:
        providers = self._list(path, value)
        for index, provider in enumerate(providers):
            self._name_is_good(f"{path}[{index}]", provider, check_label)
        return [str(provider).lower() for provider in providers]

    def _locked(self, path: str, value: Any) -> Any:
        if not self._may_lock:
            self.errors.append(FieldError(path, "belongs in the tenant's document"))
            return None
        for index, name in enumerate(self._list(path, value)):
            if not isinstance(name, str) or name not in SETTINGS:
                self.errors.append(FieldError(f"{path}[{index}]", f"must be one of {', '.join(SETTINGS)}"))
        return value

    def _value(self, value_type: ValueType, path: str, value: Any) -> Any:
        if not value_type.accepts(value):
            self.errors.append(FieldError(path, f"must be {value_type.expected}"))
        return value

    def _fields(self, path: str, node: Any, checks: Mapping[str, _Check]) -> Document:
        """An object whose field names are ours."""
        cleaned = {}
        for name, value in self._object(path, node).items():
            if name not in checks:
                unknown = unknown_field(path, name)
                detail = f"{unknown.detail}; the fields here are {', '.join(checks)}"
                self.errors.append(FieldError(unknown.field, detail))
            elif value is not None:
                cleaned[name] = checks[name](join_path(path, name), value)
        return cleaned

    def _by_name(self, check_name: _NameCheck, check_entry: _Check, path: str, node: Any) -> Document:
        """An object whose field names are the user's, such as agents. A bad name is given by number, not quoted."""
        cleaned = {}
        for number, (name, entry) in enumerate(self._object(path, node).items(), 1):
            if not self._name_is_good(f"{path}.(name {number})", name, check_name):
                continue
            if entry is None:
                entry = {}
            cleaned[name] = check_entry(join_path(path, name), entry)
        return cleaned

    def _object(self, path: str, node: Any) -> dict[Any, Any]:
        if isinstance(node, dict):
            return node
        self.errors.append(FieldError(path, "must be an object"))
        return {}

    def _list(self, path: str, node: Any) -> list[Any]:
        if isinstance(node, list):
            return node
        self.errors.append(FieldError(path, "must be a list"))
        return []

    def _name_is_good(self, path: str, name: Any, check_name: _NameCheck) -> bool:
        if not isinstance(name, str):
            self.errors.append(FieldError(path, "must be text"))
            return False
        try:
            check_name(path, name)
        except FieldError as error:
            self.errors.append(error)
            return False
        return True


def _check_target(path: str, target: str) -> None:
    provider, slash, model = target.partition("/")
    if not slash:
        raise FieldError(path, "must be provider/model or provider/*")
    check_label(path, provider)
    if model != "*":
        check_model(path, model)
