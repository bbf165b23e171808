"""The dimensions: the labels of a call that reports filter and group by.

Event checks, the client's labels, OTLP, filters, `group_by` and the overview's lists all read `DIMENSIONS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from holacache_client.rules.errors import FieldError
from holacache_client.rules.labels import (
    ID_LENGTH,
    MODEL_LENGTH,
    NAME_LENGTH,
    PUNCTUATION,
    as_label,
    check_label,
    check_model,
    name_as_label,
)


@dataclass(frozen=True)
class Dimension:
    # Also its field on `Event`, and its query parameter.
    name: str
    title: str
    # The attributes that it is read from, the preferred one first.
    otlp_attributes: tuple[str, ...]
    length: int = NAME_LENGTH
    # For a value that may hold more than a plain label does.
    own_check: Callable[[str, str], None] | None = None
    is_required: bool = False
    is_on_overview: bool = True
    filter_help: str | None = None

    def check(self, field: str, text: str) -> None:
        """Raise a `FieldError` unless `text` is a value of this dimension."""
        if self.own_check:
            self.own_check(field, text)
        else:
            check_label(field, text, self.length)

    def as_value(self, name: object) -> str | None:
        """The name if it is a value of this dimension, and otherwise a value that is made from it."""
        text = str(name or "").strip()
        if not text:
            return None
        try:
            self.check("", text)
        except FieldError:
            return name_as_label(text)
        return text


DIMENSIONS = (
    Dimension("agent", "Agent", ("holacache.agent",)),
    Dimension("seat", "Seat", ("holacache.seat",)),
    Dimension(
        "provider",
        "Provider",
        ("gen_ai.provider.name", "gen_ai.system", "llm.provider"),
        is_required=True,
        is_on_overview=False,
    ),
    Dimension(
        "model",
        "Model",
        (
            "gen_ai.response.model",
            "llm.response.model_name",
            "llm.model_name",
            "gen_ai.request.model",
            "llm.request.model_name",
        ),
        length=MODEL_LENGTH,
        own_check=check_model,
        is_required=True,
        filter_help="The id as events give it.",
    ),
    Dimension("team", "Team", ("holacache.team", "team.id"), is_on_overview=False),
    Dimension(
        "user",
        "User",
        ("holacache.user",),
        length=ID_LENGTH,
        own_check=partial(check_label, limit=ID_LENGTH, punctuation=f"{PUNCTUATION}@+"),
        is_on_overview=False,
    ),
    Dimension(
        "release",
        "Release",
        ("holacache.release", "service.version"),
        own_check=partial(check_label, punctuation=f"{PUNCTUATION}+"),
        is_on_overview=False,
    ),
)
DIMENSIONS_BY_NAME = {dimension.name: dimension for dimension in DIMENSIONS}
DIMENSION_NAMES = tuple(dimension.name for dimension in DIMENSIONS)


class PolicyTarget(NamedTuple):
    """Whom a policy decides for. Advice and compliance findings are kept by it too."""

    agent: str | None
    seat: str | None
    provider: str
    model: str


TARGET_DIMENSIONS = tuple(dimension for dimension in DIMENSIONS if dimension.name in PolicyTarget._fields)
REPORT_ONLY_DIMENSIONS = tuple(dimension for dimension in DIMENSIONS if dimension not in TARGET_DIMENSIONS)
REPORT_ONLY_NAMES = tuple(dimension.name for dimension in REPORT_ONLY_DIMENSIONS)


def report_only_labels(names: Mapping[str, object]) -> dict[str, str]:
    """The team, user and release among `names`, as fields of an event."""
    labels = {dimension.name: dimension.as_value(names.get(dimension.name)) for dimension in REPORT_ONLY_DIMENSIONS}
    return {name: value for name, value in labels.items() if value}


def labels_to_send(names: Mapping[str, object]) -> dict[str, str]:
    """The dimensions among `names`, as fields of an event."""
    labels = report_only_labels(names)
    for dimension in TARGET_DIMENSIONS:
        value = names.get(dimension.name)
        if dimension.is_required or value:
            labels[dimension.name] = as_label(str(value), dimension.length) or ""
    return labels
