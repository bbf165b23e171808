"""The fleet page: when each agent and each person last reported, and under which revision of the policy."""

from collections import defaultdict
from datetime import timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from diagnostics.reports.people import LISTED_FOR, Person, people_in
from diagnostics.storage.calls import from_micros, to_micros
from diagnostics.storage.models.events import Series
from holacache_client.rules.claude_code import AGENT
from tenants.bundle.staleness import Staleness
from tenants.capabilities.services import tenant_catalog
from tenants.web import formats
from tenants.web.base import Page
from tenants.web.tables import Cell, Row, Table, count, when
from tenants.workspaces.models import Workspace

# A choice, which the page's intro states.
_SILENT_AFTER = timedelta(days=1)
# The agents in the worst state come first.
_TONE_ORDER = ("bad", "warn", "good", "plain")
_TROUBLED_TONES = ("bad", "warn")


class _State(NamedTuple):
    label: str
    tone: str


_STALE = _State("Stale", "warn")
_CURRENT = _State("Current", "good")
# In the order of the table.
_STATES_OF_PEOPLE = {
    "behind": _State("Behind", "warn"),
    "unmanaged": _State("Not managed", "plain"),
    "current": _CURRENT,
}


class Fleet(Page):
    section = "fleet"
    title = "Fleet"
    template = "diagnostics/reports/fleet.html"

    def context(self) -> dict[str, Any]:
        shown_workspaces = self.workspaces
        if self.named_workspace:
            shown_workspaces = [self.named_workspace]
        workspaces = {workspace.id: workspace for workspace in shown_workspaces}

        series_by_agent: dict[tuple[int, str | None], list[Series]] = defaultdict(list)
        for series in Series.objects.filter(workspace__in=workspaces, last_time__isnull=False).order_by("-last_time"):
            series_by_agent[series.workspace_id, series.agent].append(series)

        headings = ["State", "Agent", "Workspace", "Last event", "Revision", "Current revision", "Models"]
        table = Table("Agents", headings, "No agent has reported yet.", hidden_on_phone=(2, 4, 5, 6))
        catalog = tenant_catalog()
        staleness = {workspace.id: Staleness(workspace, catalog) for workspace in shown_workspaces}
        with_claude_code = [workspace for workspace in shown_workspaces if (workspace.id, AGENT) in series_by_agent]
        people_of = {workspace: list(people_in(workspace, staleness[workspace.id])) for workspace in with_claude_code}
        for (workspace_id, agent), agent_series in series_by_agent.items():
            workspace = workspaces[workspace_id]
            state = _state(agent_series, staleness[workspace_id])
            revision = agent_series[0].last_policy_revision
            if agent == AGENT:
                state, revision = _with_people(state, revision, people_of[workspace])
            self._add_agent(table, state, revision, workspace, agent_series)
        table.rows.sort(key=lambda row: _TONE_ORDER.index(_tone_of(row)))
        troubled = sum(_tone_of(row) in _TROUBLED_TONES for row in table.rows)
        people = self._people(people_of)
        behind = sum(_tone_of(row) in _TROUBLED_TONES for row in people.rows)
        return {
            "agents": table,
            "troubled": troubled,
            "people": people,
            "behind": behind,
            "has_claude_code": bool(with_claude_code),
        }

    def _people(self, people_of: dict[Workspace, list[Person]]) -> Table:
        headings = ["Settings", "User", "Team", "Workspace", "Last event", "Revision", "Current revision"]
        empty = f"No call of the last {LISTED_FOR.days} days names its user. Write the managed settings with --user."
        table = Table("People who run Claude Code", headings, empty, hidden_on_phone=(2, 3, 4, 5, 6))
        for workspace, people in people_of.items():
            for person in people:
                state = _STATES_OF_PEOPLE[person.state]
                table.add(
                    Cell(state.label, tone=state.tone),
                    Cell(person.user, url=self.url("overview", workspace=workspace.slug, user=person.user)),
                    person.team,
                    workspace.slug,
                    when(person.time, formats.ago),
                    count(person.policy_revision),
                    count(workspace.revision),
                )
        labels = [state.label for state in _STATES_OF_PEOPLE.values()]
        table.rows.sort(key=lambda row: labels.index(row.cells[0].value))
        return table

    def _add_agent(
        self, table: Table, state: Cell, revision: int | None, workspace: Workspace, agent_series: list[Series]
    ) -> None:
        """Add the row of one agent, whose series come with the latest first."""
        latest = agent_series[0]
        overview_url = self.url("overview", workspace=workspace.slug, agent=latest.agent)
        distinct_models = dict.fromkeys(series.model for series in agent_series)
        table.add(
            state,
            Cell(latest.agent, latest.agent or "(none)", overview_url),
            workspace.slug,
            when(from_micros(latest.last_time or 0), formats.ago),
            count(revision),
            count(workspace.revision),
            ", ".join(distinct_models),
        )


def _tone_of(row: Row) -> str:
    state = row.cells[0]
    return state.tone


def _with_people(state: Cell, revision: int | None, people: list[Person]) -> tuple[Cell, int | None]:
    """Claude Code runs on many machines, and a seat's latest call shows only one. The day's worst counts."""
    silent_before = timezone.now() - _SILENT_AFTER
    active = [person for person in people if person.time >= silent_before]
    if behind := [person.policy_revision or 0 for person in active if person.state == "behind"]:
        return Cell(_STALE.label, tone=_STALE.tone), min(behind)
    current = [person for person in active if person.state == "current"]
    if current and state.tone not in _TROUBLED_TONES:
        return Cell(_CURRENT.label, tone=_CURRENT.tone), current[0].policy_revision
    return state, revision


def _state(agent_series: list[Series], staleness: Staleness) -> Cell:
    """The worst state of the seats that called in the last day, with a note of which are in it."""
    silent_before = to_micros(timezone.now() - _SILENT_AFTER)
    by_seat: dict[str | None, list[Series]] = defaultdict(list)
    for series in agent_series:
        if (series.last_time or 0) >= silent_before:
            by_seat[series.seat].append(series)
    states = {seat: _state_of_seat(seat_series, staleness) for seat, seat_series in by_seat.items()}
    if not states:
        return Cell("Silent", tone="bad")
    worst = min(states.values(), key=lambda state: _TONE_ORDER.index(state.tone))
    seats = sorted(seat or "(no seat)" for seat, state in states.items() if state == worst)
    note = ""
    if worst.tone in _TROUBLED_TONES and len(seats) < len(states):
        note = ", ".join(seats)
    return Cell(worst.label, tone=worst.tone, note=note)


def _state_of_seat(seat_series: list[Series], staleness: Staleness) -> _State:
    """The seat's latest call shows which revision it has, for all of its models."""
    latest = seat_series[0]
    if latest.last_bypass_reason == "policy_unavailable":
        return _State("No policy", "bad")
    if latest.last_policy_revision is None:
        return _State("Reports only", "plain")
    if any(staleness.is_stale(series.target, latest.last_policy_revision) for series in seat_series):
        return _STALE
    return _CURRENT
