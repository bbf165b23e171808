"""Serializer fields that are strict about types, and whose messages never repeat the value."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from django.core.validators import URLValidator
from rest_framework import serializers
from rest_framework.exceptions import ErrorDetail, ValidationError
from rest_framework.settings import api_settings

from holacache_client.rules.dimensions import DIMENSIONS_BY_NAME
from holacache_client.rules.errors import FieldError, join_path, unknown_field
from holacache_client.rules.labels import MODEL_LENGTH, NAME_LENGTH, check_label, check_model
from holacache_client.rules.usage import COUNT_LIMIT
from tenants.errors import Refused
from tenants.workspaces.services import find_workspace

OPTIONAL: dict[str, Any] = {"required": False, "allow_null": True}
_PLAIN_WORDING = {"This field is required.": "is required", "This field may not be null.": "cannot be null"}


class Input(serializers.Serializer[Any]):
    """Refuses unknown fields, because a misspelt filter or limit would otherwise widen the request in silence."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise ValidationError({api_settings.NON_FIELD_ERRORS_KEY: ["must be an object"]})
        unknown = [unknown_field("", name) for name in data if name not in self.fields]
        if unknown:
            hint = self._known_fields_hint()
            raise ValidationError({field_error.field: [f"{field_error.detail}; {hint}"] for field_error in unknown})
        return super().to_internal_value(data)

    def _known_fields_hint(self) -> str:
        if not self.fields:
            return "this route takes none"
        return f"the fields are {', '.join(self.fields)}"


def validated(input_class: type[Input], data: Any) -> dict[str, Any]:
    """The checked and converted fields of `data`. A refusal names every field that is wrong."""
    if data is None:
        # DRF takes None for no data at all. A list is refused for not being an object, as null should be.
        data = []
    serializer = input_class(data=data)
    if not serializer.is_valid():
        raise Refused(*_field_errors("", serializer.errors))
    return dict(serializer.validated_data)


def _field_errors(path: str, errors: Any) -> Iterator[FieldError]:
    """Flatten DRF's nested errors, each with the path of its field."""
    if isinstance(errors, str | ErrorDetail):
        yield FieldError(path or "body", _PLAIN_WORDING.get(errors, str(errors)))
    elif isinstance(errors, Mapping):
        for key, inner in errors.items():
            yield from _field_errors(_child_path(path, key), inner)
    else:
        # A list holds either this field's own messages, or the errors of its items.
        for index, inner in enumerate(errors):
            if isinstance(inner, str):
                yield from _field_errors(path, inner)
            else:
                yield from _field_errors(_child_path(path, index), inner)


def _child_path(path: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"{path}[{key}]"
    if key == api_settings.NON_FIELD_ERRORS_KEY:
        return join_path(path, "")
    return join_path(path, key)


class Text(serializers.CharField):
    """A string. DRF's own field would also take a number."""

    default_error_messages = {
        "invalid": "must be text",
        "blank": "cannot be empty",
        "max_length": "must be at most {max_length} characters long",
    }

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


class Checked(Text):
    """Text that one of the pure rules' checks accepts."""

    def __init__(self, check: Callable[[str, str], None], max_length: int, **kwargs: Any) -> None:
        super().__init__(max_length=max_length, **kwargs)
        self._check = check

    def to_internal_value(self, data: Any) -> str:
        text: str = super().to_internal_value(data)
        try:
            self._check("", text)
        except FieldError as field_error:
            raise ValidationError(field_error.detail) from None
        return text


class Label(Checked):
    """The name of an agent, a seat or the like."""

    def __init__(self, max_length: int = NAME_LENGTH, **kwargs: Any) -> None:
        super().__init__(lambda field, text: check_label(field, text, max_length), max_length, **kwargs)


class DimensionValue(Checked):
    def __init__(self, dimension_name: str, **kwargs: Any) -> None:
        dimension = DIMENSIONS_BY_NAME[dimension_name]
        super().__init__(dimension.check, dimension.length, **kwargs)


class Provider(Label):
    """A provider is the same in any letter case."""

    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(data).lower()


class ModelId(Checked):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(check_model, MODEL_LENGTH, **kwargs)


class WebAddress(Text):
    def __init__(self, **kwargs: Any) -> None:
        # Pages link to it, so no other scheme may get in.
        super().__init__(validators=[URLValidator(["http", "https"], message="must be an http or https URL")], **kwargs)


class WorkspaceSlug(Text):
    """Takes the slug of one of the tenant's workspaces, and gives the workspace."""

    def run_validation(self, data: Any = serializers.empty) -> Any:
        slug = super().run_validation(data)
        if not slug:
            return slug
        return find_workspace(slug)


class Choice(serializers.ChoiceField):
    def __init__(self, choices: tuple[str, ...], expected: str = "", **kwargs: Any) -> None:
        expected = expected or f"one of {', '.join(choices)}"
        super().__init__(choices, error_messages={"invalid_choice": f"must be {expected}"}, **kwargs)


class Flag(serializers.BooleanField):
    default_error_messages = {"invalid": "must be true or false"}


class WholeNumber(serializers.IntegerField):
    default_error_messages = {
        "invalid": "must be a whole number",
        "min_value": "must be at least {min_value}",
        "max_value": "must be at most {max_value}",
    }

    def __init__(self, min_value: int = 0, max_value: int = COUNT_LIMIT - 1, **kwargs: Any) -> None:
        super().__init__(min_value=min_value, max_value=max_value, **kwargs)


class Time(serializers.DateTimeField):
    """An RFC 3339 time, or a date, which stands for its start in UTC. A time with no offset is ambiguous."""

    default_error_messages = {"invalid": "must be a date, or a time with its offset, such as 2026-12-25T10:00:00Z"}
    # In a query, a + that was not escaped arrives as a space.
    _LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:\d\d$)")

    def to_internal_value(self, value: Any) -> datetime:
        if not isinstance(value, str):
            self.fail("invalid")
        text = self._LOST_PLUS.sub(r"\1+", value.strip().upper())
        is_date = len(text) == len("2026-12-25")
        if is_date:
            text += "T00:00Z"
        try:
            time = datetime.fromisoformat(text)
            if time.tzinfo is None:
                self.fail("invalid")
            return time.astimezone(UTC)
        except (ValueError, OverflowError):
            self.fail("invalid")


class Items(serializers.ListField):
    default_error_messages = {"not_a_list": "must be a list", "max_length": "may hold at most {max_length} items"}

    def __init__(self, item: Any, max_length: int, **kwargs: Any) -> None:
        super().__init__(child=item, max_length=max_length, **kwargs)


class ByName(serializers.DictField):
    """An object whose keys match the pattern `keys`, which `expected` describes.

    The keys are checked first, since the error for a value repeats its key.
    """

    default_error_messages = {"not_a_dict": "must be an object"}

    def __init__(self, keys: str, expected: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._key_pattern = re.compile(keys)
        self._expected = expected

    def run_child_validation(self, data: Any) -> Any:
        if not all(self._key_pattern.fullmatch(key) for key in data):
            raise ValidationError(f"must have {self._expected} as keys")
        return super().run_child_validation(data)


class Amount(serializers.DecimalField):
    """A decimal string, or a number."""

    default_error_messages = {
        "invalid": 'must be a decimal number, such as "12.5"',
        "min_value": "must be at least {min_value}",
        "max_value": "must be at most {max_value}",
        "max_decimal_places": "may have at most {max_decimal_places} decimal places",
    }

    def __init__(self, lowest: str, highest: str, places: int = 6, **kwargs: Any) -> None:
        super().__init__(None, places, min_value=Decimal(lowest), max_value=Decimal(highest), **kwargs)

    def quantize(self, value: Decimal) -> Decimal:
        return value
