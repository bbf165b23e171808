"""A table that a page shows and that downloads as CSV, from one definition."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.http import HttpResponse

from holacache_client.rules.errors import FieldError
from tenants.errors import TooLarge
from tenants.web import formats

# The tone of a cell that shows a call's outcome.
OUTCOME_TONES = {"hit": "good", "miss": "warn", "failed": "bad"}
# Choices: the most rows on a page, and in a CSV.
_ROWS_ON_A_PAGE = 200
MOST_CSV_ROWS = 200_000
# A choice: text of up to this many characters is never broken to make a column narrower.
_SHORT_TEXT = 12
# A spreadsheet may run text that starts with one of these as a formula. The last four are full-width =, +, - and @.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


@dataclass
class Cell:
    """`value` is exact, and goes into the CSV. `text` is for the page."""

    value: Any
    text: str = ""
    url: str = ""
    note: str = ""
    # One of good, warn, bad and plain. Each is shown by a shape as well as a colour.
    tone: str = ""
    # The length of the bar under it, as a percentage.
    bar: float | None = None
    # Whether the bar is drawn as a loss.
    is_loss: bool = False
    is_number: bool = False
    # The amounts that it is the sum of, by their headings in the CSV.
    parts: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.text:
            return
        if self.value is None:
            self.text = formats.UNKNOWN
        else:
            self.text = str(self.value)

    @property
    def is_short(self) -> bool:
        return len(self.text) <= _SHORT_TEXT and not self.note


def money(amount: Decimal | str | None) -> Cell:
    return Cell(amount, formats.dollars(amount), is_number=True)


def rate(price: Decimal | str | None) -> Cell:
    return Cell(price, formats.rate(price), is_number=True)


def share(fraction: float | None) -> Cell:
    return Cell(fraction, formats.percent(fraction), is_number=True)


def count(number: int | None) -> Cell:
    return Cell(number, formats.number(number), is_number=True)


def span(seconds: float | None) -> Cell:
    return Cell(seconds, formats.duration(seconds), is_number=True)


def when(time: datetime | None, format_time: Callable[[datetime | None], str] = formats.moment) -> Cell:
    if time is None:
        return Cell(None, format_time(None))
    return Cell(time.isoformat(), format_time(time))


class Row(NamedTuple):
    cells: list[Cell]
    # The links at the end of the row: label to URL.
    actions: dict[str, str]

    @property
    def url(self) -> str:
        """Where a click anywhere in the row leads: to its first link within the site."""
        return next((cell.url for cell in self.cells if cell.url.startswith("/")), "")


class Column(NamedTuple):
    heading: str
    is_number: bool


@dataclass
class Table:
    title: str
    headings: list[str]
    # What the page says if there are no rows.
    empty: str = "Nothing in this period."
    rows: list[Row] = field(default_factory=list)
    # The indexes of the columns that are hidden on a phone.
    hidden_on_phone: tuple[int, ...] = ()
    # How many rows the page shows at a time, from the row `skipped` on. The CSV has them all.
    shown: int = _ROWS_ON_A_PAGE
    skipped: int = 0
    # For a table that holds one page of a long list: gives the cells of every row, for the CSV. They have no notes.
    every_row: Callable[[], Iterable[list[Cell]]] | None = None
    # Its key in the page's context. `Page` sets it.
    name: str = ""

    def add(self, *cells: Any, actions: dict[str, str] | None = None) -> None:
        """Add a row of cells or plain values."""
        self.rows.append(Row([_as_cell(cell) for cell in cells], actions or {}))

    @property
    def columns(self) -> list[Column]:
        """The first row decides which columns hold numbers, so there must be one."""
        first_cells = self.rows[0].cells
        return [Column(heading, cell.is_number) for heading, cell in zip(self.headings, first_cells, strict=True)]

    @property
    def has_actions(self) -> bool:
        return any(row.actions for row in self.rows)

    @property
    def visible_rows(self) -> list[Row]:
        return self.rows[self.skipped : self.skipped + self.shown]

    def open_at(self, row: int) -> None:
        """Show a whole page of rows, from this one on."""
        self.shown = _ROWS_ON_A_PAGE
        self.skipped = min(row, max(len(self.rows) - 1, 0))

    @property
    def pages(self) -> dict[str, int]:
        """The links to other rows: each one's label, and the row that it starts with."""
        if self.shown < min(len(self.rows), _ROWS_ON_A_PAGE):
            label = "Show more" if len(self.rows) > _ROWS_ON_A_PAGE else f"Show all {len(self.rows):,}"
            return {label: 0}
        links = {}
        if self.skipped:
            links["Previous rows"] = max(self.skipped - self.shown, 0)
        end = self.skipped + self.shown
        if end < len(self.rows):
            links[f"Next rows ({len(self.rows) - end:,} more)"] = end
        return links

    def as_csv(self) -> HttpResponse:
        disposition = f'attachment; filename="holacache-{self.name}.csv"'
        response = HttpResponse(content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition})
        # Excel takes a file with no byte order mark for a local code page.
        response.write("\ufeff")
        writer = csv.writer(response, quoting=csv.QUOTE_ALL)
        # A column's notes go into a column of their own, after all the others.
        noted = sorted({index for row in self.rows for index, cell in enumerate(row.cells) if cell.note})
        part_headings = [name for row in self.rows[:1] for cell in row.cells for name in cell.parts]
        writer.writerow([*self.headings, *part_headings, *(f"{self.headings[index]}: note" for index in noted)])
        rows = self.every_row() if self.every_row else (row.cells for row in self.rows)
        for number, cells in enumerate(rows, 1):
            check_csv_size(number)
            parts = [money(amount) for cell in cells for amount in cell.parts.values()]
            notes = [Cell(cells[index].note) for index in noted]
            writer.writerow([_csv_value(cell) for cell in (*cells, *parts, *notes)])
        return response


def check_csv_size(rows: int) -> None:
    if rows > MOST_CSV_ROWS:
        cause = f"A CSV holds at most {MOST_CSV_ROWS:,} rows. Choose a shorter period, or use the API"
        raise TooLarge(FieldError("", cause))


def _as_cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value
    return Cell(value)


def _csv_value(cell: Cell) -> Any:
    """The cell's value. Text that a spreadsheet would run as a formula gets a leading quote, which keeps it text."""
    is_text = isinstance(cell.value, str) and not cell.is_number
    if is_text and cell.value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{cell.value}"
    return cell.value
