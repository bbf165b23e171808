"""The dimensions: the labels of a call that reports filter and group by.

Event checks, the client's labels, OTLP, series, filters, `group_by` and the overview's lists all read `DIMENSIONS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from holacache_client.rules.labels import MODEL_LENGTH, NAME_LENGTH, as_label, check_label, check_model


@dataclass(frozen=True)
class Dimension:
    # Also its field on `Event`, its column on `Series` and its query parameter.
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
)
DIMENSION_NAMES = tuple(dimension.name for dimension in DIMENSIONS)


class PolicyTarget(NamedTuple):
    """Whom a policy decides for. Advice and compliance findings are kept by it too."""

    agent: str | None
    seat: str | None
    provider: str
    model: str


TARGET_DIMENSIONS = tuple(dimension for dimension in DIMENSIONS if dimension.name in PolicyTarget._fields)
REPORT_ONLY_DIMENSIONS = tuple(dimension for dimension in DIMENSIONS if dimension not in TARGET_DIMENSIONS)


@dataclass(frozen=True)
class Dimensions:
    """A call's value of every dimension, as reports see it. None is one that the call did not give."""

    # In the order of `DIMENSIONS`.
    values: tuple[str | None, ...]

    @classmethod
    def of(cls, **by_name: str | None) -> "Dimensions":
        return cls(tuple(by_name.get(name) for name in DIMENSION_NAMES))

    @cached_property
    def by_name(self) -> dict[str, str | None]:
        return dict(zip(DIMENSION_NAMES, self.values, strict=True))

    @cached_property
    def target(self) -> PolicyTarget:
        return PolicyTarget._make(self.by_name[name] for name in PolicyTarget._fields)


def labels_to_send(names: Mapping[str, object]) -> dict[str, str]:
    """The dimensions among `names`, as fields of an event."""
    labels = {}
    for dimension in DIMENSIONS:
        value = names.get(dimension.name)
        if dimension.is_required or value:
            labels[dimension.name] = as_label(str(value), dimension.length) or ""
    return labels
