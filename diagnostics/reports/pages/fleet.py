"""The fleet page: when each agent last reported, and under which revision of the policy."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.utils import timezone

from diagnostics.storage.calls import from_micros
from diagnostics.storage.models.events import Series
from tenants.web import formats
from tenants.web.base import Page
from tenants.web.tables import Cell, Row, Table, count, when
from tenants.workspaces.models import Workspace

# A choice, which the page's intro states.
_SILENT_AFTER = timedelta(days=1)
# The agents in the worst state come first.
_TONE_ORDER = ("bad", "warn", "good", "plain")
_TROUBLED_TONES = ("bad", "warn")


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
        table = Table("Agents", headings, "No agent has reported yet.", hidden_on_phone=(2, 5, 6))
        for (workspace_id, _), agent_series in series_by_agent.items():
            self._add_agent(table, workspaces[workspace_id], agent_series)
        table.rows.sort(key=lambda row: _TONE_ORDER.index(_tone_of(row)))
        troubled = sum(_tone_of(row) in _TROUBLED_TONES for row in table.rows)
        return {"agents": table, "troubled": troubled}

    def _add_agent(self, table: Table, workspace: Workspace, agent_series: list[Series]) -> None:
        """Add the row of one agent, whose series come with the latest first."""
        latest = agent_series[0]
        overview_url = self.url("overview", workspace=workspace.slug, agent=latest.agent)
        distinct_models = dict.fromkeys(series.model for series in agent_series)
        table.add(
            _state(latest, workspace.revision),
            Cell(latest.agent, latest.agent or "(none)", overview_url),
            workspace.slug,
            when(from_micros(latest.last_time or 0), formats.ago),
            count(latest.last_policy_revision),
            count(workspace.revision),
            ", ".join(distinct_models),
        )


def _tone_of(row: Row) -> str:
    state = row.cells[0]
    return state.tone


def _state(latest: Series, current_revision: int) -> Cell:
    silence = timezone.now() - from_micros(latest.last_time or 0)
    if silence > _SILENT_AFTER:
        return Cell("Silent", tone="bad")
    if latest.last_bypass_reason == "policy_unavailable":
        return Cell("No policy", tone="bad")
    if latest.last_policy_revision is None:
        return Cell("Reports only", tone="plain")
    if latest.last_policy_revision < current_revision:
        return Cell("Stale", tone="warn")
    return Cell("Current", tone="good")
