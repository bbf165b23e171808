"""A table that a page shows and that downloads as CSV, from one definition."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.http import HttpResponse

from tenants.web import formats

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


@dataclass
class Cell:
    """`value` is exact, and goes into the CSV. `text` is for the page."""

    value: Any
    text: str = ""
    url: str = ""
    note: str = ""
    # good, warn, bad or plain: a shape as well as a colour.
    tone: str = ""
    # The length of the bar behind it, as a percentage.
    bar: float | None = None
    is_loss: bool = False
    is_number: bool = False

    def __post_init__(self) -> None:
        self.text = self.text or (formats.UNKNOWN if self.value is None else str(self.value))


def _numeric(spell: Callable[[Any], str]) -> Callable[[Any], Cell]:
    return lambda value: Cell(value, spell(value), is_number=True)


money, rate, share = _numeric(formats.dollars), _numeric(formats.rate), _numeric(formats.percent)
count, span = _numeric(formats.number), _numeric(formats.duration)


def when(time: datetime | None, spell: Callable[[datetime | None], str] = formats.moment) -> Cell:
    return Cell(time and time.isoformat(), spell(time))


@dataclass
class Table:
    title: str
    headings: list[str]
    empty: str = "Nothing in this period."
    rows: list[tuple[list[Cell], dict[str, str]]] = field(default_factory=list)
    # The columns that a phone does without.
    minor: tuple[int, ...] = ()
    shown: int | None = None
    name: str = ""

    def add(self, *cells: Any, actions: dict[str, str] | None = None) -> None:
        self.rows.append(([cell if isinstance(cell, Cell) else Cell(cell) for cell in cells], actions or {}))

    @property
    def columns(self) -> list[tuple[str, bool]]:
        return [(heading, cell.is_number) for heading, cell in zip(self.headings, self.rows[0][0], strict=True)]

    @property
    def has_actions(self) -> bool:
        return any(actions for _, actions in self.rows)

    @property
    def visible_rows(self) -> list[tuple[list[Cell], dict[str, str]]]:
        return self.rows[: self.shown]

    def as_csv(self) -> HttpResponse:
        disposition = f'attachment; filename="holacache-{self.name}.csv"'
        response = HttpResponse(content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition})
        # Excel takes a file with no byte order mark for a local code page.
        response.write("\ufeff")
        writer = csv.writer(response, quoting=csv.QUOTE_ALL)
        writer.writerow(self.headings)
        writer.writerows([_inert(cell) for cell in cells] for cells, _ in self.rows)
        return response


def _inert(cell: Cell) -> Any:
    is_formula = (
        isinstance(cell.value, str) and not cell.is_number and cell.value.lstrip(" ").startswith(_FORMULA_STARTS)
    )
    return f"'{cell.value}" if is_formula else cell.value


OUTCOME_TONES = {"hit": "good", "miss": "warn", "failed": "bad"}
