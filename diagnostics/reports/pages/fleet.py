from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.utils import timezone

from diagnostics.storage.calls import from_micros
from diagnostics.storage.models.events import Series
from tenants.web import formats
from tenants.web.base import Page
from tenants.web.tables import Cell, Table, count, when

_SILENT_AFTER = timedelta(days=1)
_TONE_ORDER = ("bad", "warn", "good", "plain")


class Fleet(Page):
    section, title, template = "fleet", "Fleet", "diagnostics/reports/fleet.html"

    def context(self) -> dict[str, Any]:
        workspaces = {each.id: each for each in ([self.named_workspace] if self.named_workspace else self.workspaces)}
        agents: dict[tuple[int, str | None], list[Series]] = defaultdict(list)
        for series in Series.objects.filter(workspace__in=workspaces, last_time__isnull=False).order_by("-last_time"):
            agents[series.workspace_id, series.agent].append(series)
        headings = ["State", "Agent", "Workspace", "Last event", "Revision", "Current revision", "Models"]
        table = Table("Agents", headings, "No agent has reported yet.", minor=(2, 5, 6))
        for (workspace_id, agent), own in agents.items():
            workspace, last = workspaces[workspace_id], own[0]
            table.add(
                _state(last, workspace.revision),
                Cell(agent, agent or "(none)", self.url("overview", workspace=workspace.slug, agent=agent)),
                workspace.slug,
                when(from_micros(last.last_time or 0), formats.ago),
                count(last.last_policy_revision),
                count(workspace.revision),
                ", ".join(dict.fromkeys(series.model for series in own)),
            )
        table.rows.sort(key=lambda row: _TONE_ORDER.index(row[0][0].tone))
        return {"agents": table, "troubled": sum(cells[0].tone in ("bad", "warn") for cells, _ in table.rows)}


def _state(last: Series, revision: int) -> Cell:
    if timezone.now() - from_micros(last.last_time or 0) > _SILENT_AFTER:
        return Cell("Silent", tone="bad")
    if last.last_bypass_reason == "policy_unavailable":
        return Cell("No policy", tone="bad")
    if last.last_policy_revision is None:
        return Cell("Reports only", tone="plain")
    return Cell("Stale", tone="warn") if last.last_policy_revision < revision else Cell("Current", tone="good")
