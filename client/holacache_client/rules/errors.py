"""Bad input, described without repeating it: a value may be a prompt or a credential."""

import re

import msgspec

_FIELD_NAME = re.compile(r"[a-z][a-zA-Z_]{0,31}")
# msgspec's messages read like "Expected `int`, got `str` - at `$.usage.output`".
_MESSAGE = re.compile(r"(?P<cause>.*?)(?: - at (?:`key` in )?`\$\.?(?P<path>[\w.\[\]]*)`)?", re.DOTALL)
_NESTED_OBJECT = re.compile(r"segments\[\d{1,2}\]")
_UNKNOWN = "Object contains unknown field `"
_MISSING = "Object missing required field `"


class FieldError(ValueError):
    """One bad field and the cause."""

    def __init__(self, field: str, detail: str) -> None:
        message = detail
        if field:
            message = f"{field}: {detail}"
        super().__init__(message)
        self.field = field
        self.detail = detail


def join_path(*parts: str) -> str:
    return ".".join(part for part in parts if part)


def unknown_field(parent: str, name: object) -> FieldError:
    """The error for an unknown field. It shows the name only if it reads like one, since a key can carry text too."""
    shown = "(unknown)"
    if isinstance(name, str) and _FIELD_NAME.fullmatch(name):
        shown = name
    return FieldError(join_path(parent, shown), "is not a known field")


def field_error_from(error: msgspec.ValidationError, expectations: dict[str, str], parent: str = "") -> FieldError:
    """Reword msgspec's error, which may quote the value. `expectations` says what a field must be, by its name."""
    parts = _MESSAGE.fullmatch(str(error))
    assert parts is not None  # The pattern matches any text.
    cause = parts["cause"]
    path = join_path(parent, parts["path"] or "")
    if cause.startswith(_UNKNOWN):
        name = _quoted_name(cause, _UNKNOWN)
        # At the top level msgspec adds no path, so what looks like one may be the end of the name.
        if _NESTED_OBJECT.fullmatch(path):
            return unknown_field(path, name)
        return unknown_field(parent, name)
    if cause.startswith(_MISSING):
        return FieldError(join_path(path, _quoted_name(cause, _MISSING)), "is required")
    # msgspec ends the path of a dict's value so.
    path = path.removesuffix("[...]")
    _, _, field_name = path.rpartition(".")
    if expected := expectations.get(field_name):
        return FieldError(path, f"must be {expected}")
    if cause.startswith("Expected `"):
        return FieldError(path, "expected" + cause.removeprefix("Expected").replace("`", ""))
    return FieldError(path, "is not valid")


def _quoted_name(cause: str, opening: str) -> str:
    """What stands between `opening` and the closing backtick."""
    return cause[len(opening) : -1]
