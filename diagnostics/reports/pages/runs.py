"""The list of runs, and the page of one run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import msgspec
from django.db.models import QuerySet

from diagnostics.pipeline.lines import lines_of
from diagnostics.pricing.book import stored_prices
from diagnostics.reports.api import RunPath, RunQuery
from diagnostics.reports.figures import Tally
from diagnostics.reports.lists import Cursor
from diagnostics.reports.pages.cells import CostParts, cost, keep_alive_words
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.pages.timeline import Step, steps_of
from diagnostics.reports.run_agents import agents_of
from diagnostics.reports.run_figures import RunSummary, summarise_run
from diagnostics.reports.run_list import list_runs
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.selection import Selection, first_calls
from diagnostics.storage.store import EventStore
from tenants.api.fields import Flag, Input, WholeNumber, validated
from tenants.errors import Missing
from tenants.web import formats
from tenants.web.base import Page
from tenants.web.tables import Cell, Table, check_csv_size, count, money, share, span, when

# Choices: how much one page shows.
_RUNS_ON_A_PAGE = 50
_CALLS_ON_A_PAGE = 200
_MOST_JUMPS = 12
# A choice: how many runs the CSV reads at a time.
_RUNS_IN_A_QUERY = 400
# A choice that bounds a request's memory, since a run may never end. The page says when it leaves calls out.
_MOST_CALLS = 10_000


class _PagingQuery(Input):
    cursor = RunQuery._declared_fields["cursor"]
    skip = WholeNumber(default=0)
    breaks = Flag(default=False)


class Runs(FilteredPage):
    section = "runs"
    title = "Runs"
    template = "diagnostics/reports/runs.html"

    def context(self) -> dict[str, Any]:
        before = Cursor.parse(self.query(_PagingQuery).get("cursor"))
        runs, next_cursor = list_runs(self.selection, run=None, before=before, limit=_RUNS_ON_A_PAGE)
        older_url = None
        if next_cursor:
            older_url = self.here(cursor=next_cursor.as_text())
        table = Table(
            "Most recent first",
            ["Run", "Agent", "Workspace", "Last call", "Length", "Calls", "Hit rate", "Losses", "Cost", "Saved"],
            "No runs match. A run is the calls that share a run label.",
            hidden_on_phone=(2, 3, 4, 6, 7, 8),
            every_row=self._every_row,
        )
        for cells in self._rows(runs):
            table.add(*cells)
        return {"runs": table, "older_url": older_url}

    def _every_row(self) -> Iterator[list[Cell]]:
        cursor = None
        while True:
            runs, cursor = list_runs(self.selection, run=None, before=cursor, limit=_RUNS_IN_A_QUERY)
            yield from self._rows(runs)
            if cursor is None:
                return

    def _rows(self, runs: list[RunSummary]) -> Iterator[list[Cell]]:
        agents = agents_of(self.selection, runs)
        for run in runs:
            length = run.last_time - run.first_time
            yield [
                Cell(run.run, url=self.url("run", workspace=run.workspace, run=run.run)),
                Cell(", ".join(agents[run.workspace, run.run]) or None),
                Cell(run.workspace),
                when(run.last_time),
                span(round(length.total_seconds())),
                count(run.calls),
                share(run.rates.hit),
                count(sum(run.invalidation_reasons.values())),
                cost(run),
                money(run.savings_usd),
            ]


class Run(Page):
    section = "runs"
    template = "diagnostics/reports/run.html"
    needed_query = ("run", "workspace")

    def context(self) -> dict[str, Any]:
        run = validated(RunPath, {"run": self.request.GET.get("run", "")})["run"]
        self.title = run
        selection = Selection([self.workspace])
        summary = summarise_run(self.workspace, run, labels={})
        if summary is None:
            raise Missing("run")

        query = self.query(_PagingQuery)
        events = selection.events_of_runs(run).order_by("time", "call_id")
        if "csv" in self.request.GET:
            check_csv_size(_event_count(summary))
            return {"calls": _calls_table(self._steps(events, _event_count(summary)))}
        return {
            "summary": summary,
            "intro": _intro(summary, agents_of(selection, [summary])[summary.workspace, run]),
            "keep_alive_words": keep_alive_words(summary.keep_alive),
            "figures": _headline_figures(summary),
            **self._timeline(events, summary, query["skip"], query["breaks"]),
        }

    def _steps(self, events: QuerySet[EventRow], limit: int) -> list[Step]:
        calls = first_calls(events, limit)
        return steps_of(calls, EventStore(self.workspace).targets(calls))

    def _timeline(
        self, events: QuerySet[EventRow], summary: RunSummary, start: int, only_breaks: bool
    ) -> dict[str, Any]:
        breaks = sum(summary.invalidation_reasons.values())
        if only_breaks:
            steps = self._steps(events.filter(reason__isnull=False), _MOST_CALLS)
            # The call before each is not among them.
            steps = [replace(step, pause=None) for step in steps]
            heading = _heading("Breaks", "breaks", shown=len(steps), total=breaks)
        else:
            steps = self._steps(events, _MOST_CALLS)
            heading = _heading("Timeline", "calls", shown=len(steps), total=_event_count(summary))

        end = start + _CALLS_ON_A_PAGE
        return {
            "timeline_heading": heading,
            "steps": list(enumerate(steps, 1))[start:end],
            "later_url": self.here(skip=end) if len(steps) > end else None,
            "breaks": breaks,
            "only_breaks": only_breaks,
            "jumps": {} if only_breaks else self._jumps(steps),
        }

    def _jumps(self, steps: list[Step]) -> dict[int, str]:
        """A link to each of the first breaks, by the number of its call."""
        indexes = [index for index, step in enumerate(steps) if step.call.reason]
        numbers = list(accumulate(int(not step.call.is_renewal) for step in steps))
        return {
            numbers[index]: f"{self.here(skip=index - index % _CALLS_ON_A_PAGE)}#call-{index + 1}"
            for index in indexes[:_MOST_JUMPS]
        }


def _heading(usual: str, noun: str, shown: int, total: int) -> str:
    is_cut_short = shown == _MOST_CALLS and total > shown
    if is_cut_short:
        return f"Timeline of the first {shown:,} {noun}"
    return usual


def _event_count(summary: RunSummary) -> int:
    return summary.calls + summary.keep_alive.calls


def _intro(summary: RunSummary, agents: list[str]) -> str:
    calls = formats.counted(summary.calls, "call")
    if agents:
        calls += f" of {', '.join(agents)}"
    first = formats.moment(summary.first_time)
    last = formats.moment(summary.last_time)
    intro = f"{calls} in {summary.workspace}, from {first} to {last}"
    if summary.unpriced_calls:
        intro += f". {summary.unpriced_calls:,} without a price"
    return intro


def _headline_figures(summary: RunSummary) -> dict[str, str]:
    return {
        "Net savings (est.)": formats.dollars(summary.savings_usd),
        "Total cost": formats.dollars(summary.cost_usd),
        "Input cost": formats.dollars(summary.input_cost_usd),
        "Cached share": formats.percent(summary.cached_token_share),
        "Hits": formats.number(summary.outcomes["hit"]),
        "Misses": formats.number(summary.outcomes["miss"]),
        "Bypassed": formats.number(summary.outcomes["bypassed"]),
    }


def _calls_table(steps: list[Step]) -> Table:
    headings = ["Time", "Agent", "Seat", "Model", "Outcome", "Pause", "Read", "Written", "Uncached", "Reason", "Lost"]
    table = Table("Calls", [*headings, "Output", "Cost", "Saved"])
    prices = stored_prices()
    for step in steps:
        call = step.call
        figures = Tally(lines_of(call)).figures(prices)
        table.add(
            when(step.time),
            step.target.agent,
            step.target.seat,
            step.target.model,
            call.purpose or call.outcome,
            span(step.pause),
            count(call.cache_read),
            count(call.cache_write),
            count(call.uncached),
            call.reason or call.bypass_reason,
            count(call.lost),
            count(call.output),
            cost(msgspec.convert(figures, CostParts)),
            money(figures["savings_usd"]),
        )
    return table
