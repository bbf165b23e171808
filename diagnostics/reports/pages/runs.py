"""The list of runs, and the page of one run."""

from typing import Any

from django.template.defaultfilters import pluralize

from diagnostics.reports.api import RunPath, RunQuery
from diagnostics.reports.lists import Cursor
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.pages.timeline import Step, steps_of
from diagnostics.reports.run_figures import RunSummary, summarise_run
from diagnostics.reports.run_list import list_runs
from diagnostics.storage.selection import Selection, first_calls
from diagnostics.storage.store import EventStore
from tenants.api.fields import Input, WholeNumber, validated
from tenants.errors import Missing
from tenants.web import formats
from tenants.web.base import Page
from tenants.web.tables import Cell, Table, count, money, share, span, when

# Choices: how much one page shows.
_RUNS_ON_A_PAGE = 50
_CALLS_ON_A_PAGE = 200
# A choice that bounds a request's memory, since a run may never end. The page says when it leaves calls out.
_MOST_CALLS = 10_000


class _PagingQuery(Input):
    cursor = RunQuery._declared_fields["cursor"]
    skip = WholeNumber(default=0)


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
        return {"runs": self._runs_table(runs), "older_url": older_url}

    def _runs_table(self, runs: list[RunSummary]) -> Table:
        table = Table(
            "Most recent first",
            ["Run", "Workspace", "Last call", "Length", "Calls", "Hit rate", "Losses", "Input cost", "Saved"],
            "No runs match. A run is the calls that share a run label.",
            hidden_on_phone=(1, 2, 3, 6, 7),
        )
        for run in runs:
            length = run.last_time - run.first_time
            table.add(
                Cell(run.run, url=self.url("run", workspace=run.workspace, run=run.run)),
                run.workspace,
                when(run.last_time),
                span(round(length.total_seconds())),
                count(run.calls),
                share(run.rates.hit),
                count(sum(run.invalidation_reasons.values())),
                money(run.input_cost_usd),
                money(run.savings_usd),
            )
        return table


class Run(Page):
    section = "runs"
    template = "diagnostics/reports/run.html"

    def context(self) -> dict[str, Any]:
        run = validated(RunPath, {"run": self.request.GET.get("run", "")})["run"]
        self.title = run
        summary = summarise_run(self.workspace, run, agent=None)
        if summary is None:
            raise Missing("run")

        events = Selection([self.workspace]).events_of_runs(run).order_by("time", "call_id")
        calls = first_calls(events, _MOST_CALLS)
        steps = steps_of(calls, EventStore(self.workspace).targets(calls))
        heading = "Timeline"
        if len(calls) < summary.calls:
            heading = f"Timeline of the first {len(calls):,} calls"

        page_start = self.query(_PagingQuery)["skip"]
        page_end = page_start + _CALLS_ON_A_PAGE
        later_url = None
        if len(steps) > page_end:
            later_url = self.here(skip=page_end)
        return {
            "summary": summary,
            "intro": _intro(summary),
            "figures": _headline_figures(summary),
            "timeline_heading": heading,
            "steps": steps[page_start:page_end],
            "later_url": later_url,
            # Only for the CSV link.
            "calls": _calls_table(steps),
        }


def _intro(summary: RunSummary) -> str:
    calls = f"{summary.calls:,} call{pluralize(summary.calls)}"
    first = formats.moment(summary.first_time)
    last = formats.moment(summary.last_time)
    intro = f"{calls} in {summary.workspace}, from {first} to {last}"
    if summary.unpriced_calls:
        intro += f". {summary.unpriced_calls:,} without a price"
    return intro


def _headline_figures(summary: RunSummary) -> dict[str, str]:
    return {
        "Net savings (est.)": formats.dollars(summary.savings_usd),
        "Input cost": formats.dollars(summary.input_cost_usd),
        "Cached share": formats.percent(summary.cached_token_share),
        "Hits": formats.number(summary.outcomes["hit"]),
        "Misses": formats.number(summary.outcomes["miss"]),
        "Bypassed": formats.number(summary.outcomes["bypassed"]),
    }


def _calls_table(steps: list[Step]) -> Table:
    headings = ["Time", "Agent", "Seat", "Model", "Outcome", "Pause", "Read", "Written", "Uncached", "Reason", "Lost"]
    table = Table("Calls", headings)
    for step in steps:
        call = step.call
        table.add(
            when(step.time),
            step.target.agent,
            step.target.seat,
            step.target.model,
            call.outcome,
            span(step.pause),
            count(call.cache_read),
            count(call.cache_write),
            count(call.uncached),
            call.reason or call.bypass_reason,
            count(call.lost),
        )
    return table
