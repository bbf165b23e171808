"""The routes for summaries, time series, events and runs, and the filters that other routes share."""

from collections.abc import Iterable
from itertools import permutations
from typing import Any, TypeVar

from rest_framework.exceptions import ValidationError
from rest_framework.serializers import RegexField

from diagnostics.reports.lists import Cursor, EventInfo, list_events
from diagnostics.reports.run_figures import RunSummary, summarise_run
from diagnostics.reports.run_list import list_runs
from diagnostics.reports.summary import GROUP_LABELS, INTERVALS, Period, Summary, summarise, timeseries
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import DIMENSIONS, TARGET_DIMENSIONS, Dimension
from holacache_client.rules.events import OUTCOMES, PURPOSES
from holacache_client.rules.labels import ID_LENGTH
from tenants.api.fields import Checked, Choice, Input, Label, Time, WorkspaceSlug, validated
from tenants.api.pagination import LimitQuery, Page, next_url
from tenants.api.views import AgentView, TenantView, endpoint
from tenants.errors import Missing
from tenants.keys.roles import AGENTS, READERS
from tenants.workspaces.models import Workspace

Item = TypeVar("Item")
_GROUPINGS = (*GROUP_LABELS, *map(",".join, permutations(GROUP_LABELS, 2)))
_GROUPING_WORDS = f"one of {', '.join(GROUP_LABELS)}, or two of them, as in team,model"


def filter_fields(dimensions: Iterable[Dimension]) -> dict[str, Any]:
    """An optional query parameter for each dimension."""
    return {
        dimension.name: Checked(dimension.check, dimension.length, required=False, help_text=dimension.filter_help)
        for dimension in dimensions
    }


class LabelFilters(Input):
    dimensions: tuple[Dimension, ...] = DIMENSIONS

    workspace = WorkspaceSlug(required=False)

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        # The schema lists the parameters in this order.
        workspace_field = {"workspace": fields.pop("workspace")}
        return workspace_field | filter_fields(self.dimensions) | fields


class TargetFilters(LabelFilters):
    dimensions = TARGET_DIMENSIONS


class Range(Input):
    def get_fields(self) -> dict[str, Any]:
        # `from` is a keyword, so it cannot be declared.
        times = {
            "from": Time(required=False, help_text="Inclusive."),
            "to": Time(required=False, help_text="Exclusive."),
        }
        return super().get_fields() | times

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "from" in attrs and "to" in attrs and attrs["to"] < attrs["from"]:
            raise ValidationError({"to": "cannot be before from"})
        return attrs


class Filters(LabelFilters, Range):
    pass


class SummaryQuery(Filters):
    group_by = Choice(_GROUPINGS, _GROUPING_WORDS, required=False)

    def validate_group_by(self, text: str) -> list[str]:
        return text.split(",")


class TimeseriesQuery(SummaryQuery):
    interval = Choice(tuple(INTERVALS), default="day")


class RunQuery(Filters, LimitQuery):
    run = Label(ID_LENGTH, required=False)
    cursor = RegexField(
        r"^[0-9]{1,18}(-[0-9]{1,18}){2}$", required=False, error_messages={"invalid": "must come from next"}
    )


class EventQuery(RunQuery):
    session = Label(ID_LENGTH, required=False)
    outcome = Choice(OUTCOMES, required=False)
    purpose = Choice(PURPOSES, required=False)


class Summaries(TenantView):
    @endpoint(READERS, query=SummaryQuery)
    def get(self) -> Summary:
        """Sum up calls: outcomes, tokens, reasons, cost and savings."""
        return summarise(Selection.of(self.query), self.query.get("group_by", ()))


class Timeseries(TenantView):
    @endpoint(READERS, query=TimeseriesQuery)
    def get(self) -> Page[Period]:
        """Sum up each UTC hour, day or month that has calls."""
        return Page(timeseries(Selection.of(self.query), self.query["interval"], self.query.get("group_by", ())))


class _NewestFirst(TenantView):
    """The base of the lists of events and of runs, which are paged by a cursor."""

    def exact_filters(self) -> dict[str, str]:
        """The filters on an event's own columns, as opposed to those on its series."""
        return {name: self.query[name] for name in ("run", "session", "outcome", "purpose") if name in self.query}

    def cursor(self) -> Cursor | None:
        return Cursor.parse(self.query.get("cursor"))

    def page(self, items: list[Item], next_cursor: Cursor | None) -> Page[Item]:
        if next_cursor is None:
            return Page(items, None)
        return Page(items, next_url(self, "cursor", next_cursor.as_text()))


class EventList(_NewestFirst):
    @endpoint(READERS, query=EventQuery)
    def get(self) -> Page[EventInfo]:
        """List raw events, newest first."""
        selection = Selection.of(self.query)
        events, next_cursor = list_events(selection, self.exact_filters(), self.cursor(), self.query["limit"])
        return self.page(events, next_cursor)


class RunList(_NewestFirst):
    @endpoint(READERS, query=RunQuery)
    def get(self) -> Page[RunSummary]:
        """List runs, the most recently active first.

        Each sums up those of its calls that the filters select.
        """
        selection = Selection.of(self.query)
        limit = self.query["limit"]
        runs, next_cursor = list_runs(selection, self.query.get("run"), self.cursor(), limit)
        return self.page(runs, next_cursor)


class RunPath(Input):
    run = Label(ID_LENGTH)


class OneRun(AgentView):
    @endpoint(AGENTS)
    def get(self) -> RunSummary:
        """Sum up one run, without waiting for the job.

        A key that is bound to an agent sees only that agent's calls. If over 10,000 of them wait for the job, those are
        left `pending`.
        """
        workspace = Workspace.objects.get(id=self.caller.workspace_id)
        run = validated(RunPath, self.kwargs)["run"]
        summary = summarise_run(workspace, run, {"agent": self.caller.agent} if self.caller.agent else {})
        if summary is None:
            raise Missing("run")
        return summary
