"""Bad input, described without repeating it: a value may be a prompt or a credential."""

import re

import msgspec

_FIELD_NAME = re.compile(r"[a-z][a-zA-Z_]{0,31}")
_MESSAGE = re.compile(r"(?P<cause>.*?)(?: - at (?:`key` in )?`\$\.?(?P<path>[\w.\[\]]*)`)?", re.DOTALL)
_NESTED_OBJECT = re.compile(r"segments\[\d{1,2}\]")
_UNKNOWN, _MISSING = "Object contains unknown field `", "Object missing required field `"


class FieldError(ValueError):
    """One bad field and the cause."""

    def __init__(self, field: str, detail: str) -> None:
        super().__init__(f"{field}: {detail}" if field else detail)
        self.field = field
        self.detail = detail


def join_path(*parts: str) -> str:
    return ".".join(part for part in parts if part)


def unknown_field(parent: str, name: object) -> FieldError:
    """Name the field only if it reads like one, because a key can carry text as well as a value can."""
    shown = name if isinstance(name, str) and _FIELD_NAME.fullmatch(name) else "(unknown)"
    return FieldError(join_path(parent, shown), "is not a known field")


def field_error_from(error: msgspec.ValidationError, expectations: dict[str, str], parent: str = "") -> FieldError:
    """Reword msgspec's error, which may quote the value. `expectations` says what a field must be, by its name."""
    parts = _MESSAGE.fullmatch(str(error))
    assert parts is not None  # The pattern matches any text.
    cause, path = parts["cause"], join_path(parent, parts["path"] or "")
    if cause.startswith(_UNKNOWN):
        # At the top level msgspec adds no path, so what looks like one may be the end of the name.
        nested = path if _NESTED_OBJECT.fullmatch(path) else parent
        return unknown_field(nested, cause[len(_UNKNOWN) : -1])
    if cause.startswith(_MISSING):
        return FieldError(join_path(path, cause[len(_MISSING) : -1]), "is required")
    path = path.removesuffix("[...]")
    if expected := expectations.get(path.rpartition(".")[2]):
        return FieldError(path, f"must be {expected}")
    if cause.startswith("Expected `"):
        return FieldError(path, cause[0].lower() + cause[1:].replace("`", ""))
    return FieldError(path, "is not valid")
