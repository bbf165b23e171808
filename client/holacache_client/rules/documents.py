"""The shape of a policy document, and what is wrong with one that lacks it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from holacache_client.rules.errors import FieldError, join_path, unknown_field
from holacache_client.rules.events import MAX_SEGMENTS, SEGMENT_ID
from holacache_client.rules.labels import check_label, check_model
from holacache_client.rules.usage import COUNT_LIMIT

Document = dict[str, Any]

# From the narrowest to the widest.
SHARING = ("session", "principal", "workspace")
SWITCHED_OFF = ("off", "disabled")


class Setting(NamedTuple):
    default: Any
    accepts: Callable[[Any], bool]
    expected: str
    schema: dict[str, Any]


def _choice(default: str, *choices: str) -> Setting:
    return Setting(default, lambda value: value in choices, f"one of {', '.join(choices)}", {"enum": list(choices)})


def _number(lowest: int) -> Setting:
    return Setting(
        None,
        lambda value: type(value) is int and lowest <= value < COUNT_LIMIT,
        f"a whole number from {lowest} to {COUNT_LIMIT - 1}",
        {"type": "integer", "minimum": lowest, "maximum": COUNT_LIMIT - 1},
    )


def _are_segment_ids(value: Any) -> bool:
    if not isinstance(value, list) or len(value) > MAX_SEGMENTS:
        return False
    return all(isinstance(item, str) and SEGMENT_ID.fullmatch(item) for item in value)


FLAG = Setting(False, lambda value: isinstance(value, bool), "true or false", {"type": "boolean"})
UNLISTED_SEATS = _choice("inherit", "inherit", "off")
SETTINGS = {
    "mode": _choice("off", "off", "automatic", "expert", "disabled"),
    "breakpoints": Setting(
        (),
        _are_segment_ids,
        f"a list of at most {MAX_SEGMENTS} segment ids: tools, system, system.N or turn.N",
        {
            "type": "array",
            "maxItems": MAX_SEGMENTS,
            "items": {"type": "string", "pattern": f"^({SEGMENT_ID.pattern})$"},
        },
    ),
    "ttl_seconds": _number(1),
    "min_prefix_tokens": _number(0),
    "expected_reuses": _number(0),
    "strategy": _choice("designed", "designed", "within_run"),
    "sharing": _choice("session", *SHARING),
    "share_instructions": FLAG,
    "caller_markers": _choice("keep", "keep", "replace"),
}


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

    def level(keys: tuple[str, ...], node: Document, agent: str | None, seat: str | None) -> Iterator[Block]:
        if seat is not None:
            yield Block(keys, {name: value for name, value in node.items() if name != "models"}, agent, seat)
        elif "defaults" in node:
            yield Block((*keys, "defaults"), node["defaults"], agent)
        for target, settings in node.get("models", {}).items():
            yield Block((*keys, "models", target), settings, agent, seat, target)

    yield from level((), document, None, None)
    for agent, entry in document.get("agents", {}).items():
        yield from level(("agents", agent), entry, agent, None)
        for seat, node in entry.get("seats", {}).items():
            yield from level(("agents", agent, "seats", seat), node, agent, seat)


def check_document(document: object, *, may_lock: bool) -> tuple[Document, list[FieldError]]:
    """The document without its nulls, and a fault for every bad path in it."""
    checker = _Checker()
    fields: dict[str, _Check] = {
        "defaults": checker.settings,
        "models": checker.models,
        "agents": lambda path, value: checker.named(path, value, check_label, checker.agent),
        "paid_write_providers": checker.providers,
        "locked": checker.locked if may_lock else checker.misplaced_lock,
    }
    return checker.fields("", document, fields), checker.field_errors


_Check = Callable[[str, Any], Any]


class _Checker:
    """Each method returns the cleaned value and notes what is wrong with it."""

    def __init__(self) -> None:
        self.field_errors: list[FieldError] = []
        self._settings = {name: self._value(setting) for name, setting in SETTINGS.items()}

    def fields(self, path: str, node: Any, checks: Mapping[str, _Check]) -> Document:
        cleaned = {}
        for name, value in self._object(path, node).items():
            if name not in checks:
                field_error = unknown_field(path, name)
                self.field_errors.append(
                    FieldError(field_error.field, f"{field_error.detail}; the fields here are {', '.join(checks)}")
                )
            elif value is not None:
                cleaned[name] = checks[name](join_path(path, name), value)
        return cleaned

    def named(self, path: str, node: Any, check_name: Callable[[str, str], None], check: _Check) -> Document:
        cleaned = {}
        for number, (name, value) in enumerate(self._object(path, node).items(), 1):
            if self._name_is_good(f"{path}.(name {number})", name, check_name):
                cleaned[name] = check(join_path(path, name), {} if value is None else value)
        return cleaned

    def settings(self, path: str, node: Any) -> Document:
        return self.fields(path, node, self._settings)

    def models(self, path: str, node: Any) -> Document:
        return self.named(path, node, _check_target, self.settings)

    def agent(self, path: str, node: Any) -> Document:
        checks: dict[str, _Check] = {
            "defaults": self.settings,
            "models": self.models,
            "seats": lambda path, value: self.named(path, value, check_label, self.seat),
            "ambient": self._value(FLAG),
            "unlisted_seats": self._value(UNLISTED_SEATS),
        }
        return self.fields(path, node, checks)

    def seat(self, path: str, node: Any) -> Document:
        return self.fields(path, node, {**self._settings, "models": self.models})

    def providers(self, path: str, value: Any) -> Any:
        for index, provider in enumerate(self._list(path, value)):
            self._name_is_good(f"{path}[{index}]", provider, check_label)
        return value

    def locked(self, path: str, value: Any) -> Any:
        for index, name in enumerate(self._list(path, value)):
            if not isinstance(name, str) or name not in SETTINGS:
                self.field_errors.append(FieldError(f"{path}[{index}]", f"must be one of {', '.join(SETTINGS)}"))
        return value

    def misplaced_lock(self, path: str, value: Any) -> None:
        self.field_errors.append(FieldError(path, "belongs in the tenant's document"))

    def _value(self, setting: Setting) -> _Check:
        def check(path: str, value: Any) -> Any:
            if not setting.accepts(value):
                self.field_errors.append(FieldError(path, f"must be {setting.expected}"))
            return value

        return check

    def _object(self, path: str, node: Any) -> dict[Any, Any]:
        if isinstance(node, dict):
            return node
        self.field_errors.append(FieldError(path, "must be an object"))
        return {}

    def _list(self, path: str, node: Any) -> list[Any]:
        if isinstance(node, list):
            return node
        self.field_errors.append(FieldError(path, "must be a list"))
        return []

    def _name_is_good(self, path: str, name: Any, check_name: Callable[[str, str], None]) -> bool:
        try:
            if not isinstance(name, str):
                raise FieldError(path, "must be text")
            check_name(path, name)
        except FieldError as field_error:
            self.field_errors.append(field_error)
            return False
        return True


def _check_target(path: str, target: str) -> None:
    provider, slash, model = target.partition("/")
    if not slash:
        raise FieldError(path, "must be provider/model or provider/*")
    check_label(path, provider)
    if model != "*":
        check_model(path, model)
