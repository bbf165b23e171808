"""Figures as people read them."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from holacache.money import in_dollars

UNKNOWN = "n/a"


def console(stderr: bool = False) -> Console:
    # Labels and file names may hold brackets and colons, which Rich would take for markup and emoji.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def dollars(amount: Decimal | str | None) -> str:
    if amount is None:
        return UNKNOWN
    return in_dollars(amount)


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return f"{share:.1%}"


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], total: Sequence[str] = (), text_columns: int = 1
) -> None:
    """Print a table whose first `text_columns` hold text, and whose other columns hold numbers."""
    columns = [Column(name, overflow="fold") for name in headings[:text_columns]]
    columns += [Column(name, justify="right", no_wrap=True) for name in headings[text_columns:]]
    table = Table(*columns, box=box.HORIZONTALS, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    if total:
        table.add_section()
        table.add_row(*total, style="bold")
    console().print(table)


def print_json(data: object) -> None:
    typer.echo(json.dumps(data, indent=2))
