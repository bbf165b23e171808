from typing import Any

from diagnostics.reports.api import RunPath, RunQuery
from diagnostics.reports.lists import Cursor, list_runs, summarise_run
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.storage.calls import SECOND, Call, from_micros
from diagnostics.storage.selection import Selection, first_calls
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.reasons import BYPASSES, LOSSES
from tenants.api.fields import Input, WholeNumber, validated
from tenants.errors import Missing
from tenants.web import formats
from tenants.web.base import Page
from tenants.web.tables import OUTCOME_TONES, Cell, Table, count, money, share, span, when

_RUNS_ON_A_PAGE, _CALLS_ON_A_PAGE = 50, 200
_MOST_CALLS = 10_000


class _Place(Input):
    cursor = RunQuery._declared_fields["cursor"]
    skip = WholeNumber(default=0)


class Runs(FilteredPage):
    section, title, template = "runs", "Runs", "diagnostics/reports/runs.html"

    def context(self) -> dict[str, Any]:
        place = self.query(_Place).get("cursor")
        before = Cursor(*map(int, place.split("-"))) if place else None
        runs, cursor = list_runs(self.tenant.id, self.selection, {}, before, _RUNS_ON_A_PAGE)
        headings = ["Run", "Workspace", "Last call", "Length", "Calls", "Hit rate", "Losses", "Input cost", "Saved"]
        table = Table(
            "Most recent first",
            headings,
            "No runs match. A run is the calls that share a run label.",
            minor=(1, 2, 3, 6, 7),
        )
        for run in runs:
            table.add(
                Cell(run.run, url=self.url("run", workspace=run.workspace, run=run.run)),
                run.workspace,
                when(run.last_time),
                span(round((run.last_time - run.first_time).total_seconds())),
                count(run.calls),
                share(run.rates.hit),
                count(sum(run.invalidation_reasons.values())),
                money(run.input_cost_usd),
                money(run.savings_usd),
            )
        return {"runs": table, "older": cursor and self.here(cursor="-".join(map(str, cursor)))}


class Run(Page):
    section, template = "runs", "diagnostics/reports/run.html"

    def context(self) -> dict[str, Any]:
        self.title = run = validated(RunPath, {"run": self.request.GET.get("run", "")})["run"]
        if (summary := summarise_run(self.workspace, run, None)) is None:
            raise Missing("run")
        calls = first_calls(Selection([self.workspace]).events_of_runs(run).order_by("time", "call_id"), _MOST_CALLS)
        labels, largest = EventStore(self.workspace).targets(calls), max(max(call.total_input for call in calls), 1)
        skip, pauses = self.query(_Place)["skip"], _pauses(calls, labels)
        table = Table(
            "Calls",
            ["Time", "Agent", "Seat", "Model", "Outcome", "Pause", "Read", "Written", "Uncached", "Reason", "Lost"],
        )
        steps = []
        for call in calls:
            names, pause = labels[call.series_id], pauses.get(call.seq)
            tokens = {"read": call.cache_read, "written": call.cache_write, "uncached": call.uncached}
            time = when(from_micros(call.time))
            reason = call.reason or call.bypass_reason
            table.add(
                time,
                names.agent,
                names.seat,
                names.model,
                call.outcome,
                span(pause),
                *map(count, tokens.values()),
                reason,
                count(call.lost),
            )
            steps.append({"call": call, "time": time.text, "names": names, "pause": pause, "tokens": tokens})
        shown = steps[skip : skip + _CALLS_ON_A_PAGE]
        for step in shown:
            step |= _drawing(step["call"], step["tokens"], largest)  # type: ignore[arg-type]
        later = len(steps) > skip + _CALLS_ON_A_PAGE and self.here(skip=skip + _CALLS_ON_A_PAGE)
        figures = {
            "Net savings (est.)": formats.dollars(summary.savings_usd),
            "Input cost": formats.dollars(summary.input_cost_usd),
            "Cached share": formats.percent(summary.cached_token_share),
            "Hits": formats.number(summary.outcomes["hit"]),
            "Misses": formats.number(summary.outcomes["miss"]),
            "Bypassed": formats.number(summary.outcomes["bypassed"]),
        }
        return {
            "summary": summary,
            "figures": figures,
            "calls": table,
            "steps": shown,
            "later": later,
            "listed": len(calls),
        }


def _pauses(calls: list[Call], labels: dict[int, PolicyTarget]) -> dict[int, int]:
    """The seconds since the start of the same session's previous call, which is when a TTL starts."""
    last: dict[tuple[object, ...], int] = {}
    pauses = {}
    for call in calls:
        session = (labels[call.series_id].agent, labels[call.series_id].seat, call.session)
        if session in last:
            pauses[call.seq] = round((call.time - last[session]) / SECOND)
        last[session] = call.time
    return pauses


def _drawing(call: Call, tokens: dict[str, int | None], largest: int) -> dict[str, Any]:
    bars, left = [], 0.0
    for kind, size in tokens.items():
        width = (size or 0) / largest * 100
        bars.append({"kind": kind, "x": f"{left:.2f}", "width": f"{width:.2f}"})
        left += width
    return {
        "bars": bars,
        "tone": OUTCOME_TONES.get(call.outcome, "plain"),
        "loss": LOSSES.get(call.reason),
        # The prefix broke where the read stops.
        "break_at": bars[0]["width"],
        "bypass": BYPASSES.get(call.bypass_reason),
    }
