from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from diagnostics.advice.items import best_open, total_saving
from diagnostics.advice.models import Advice
from diagnostics.advice.pages import seat_name
from diagnostics.alerts.services import AlertInfo, alerts_for
from diagnostics.reports.pages.charts import METRICS, headline, over_time
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.summary import Group, Summary, breakdown, summarise
from diagnostics.storage.models.events import NEW, EventRow, Series
from diagnostics.storage.models.rollups import SetAside
from holacache_client.rules.dimensions import DIMENSIONS
from holacache_client.rules.reasons import BYPASSES, LOSSES
from tenants.keys.roles import AUDITORS
from tenants.web import formats
from tenants.web.onboarding import first_steps
from tenants.web.tables import Cell, Table, count, money, share

# The title of each label that has a list of its own.
_RANKED_BY = {dimension.name: dimension.title for dimension in DIMENSIONS if dimension.is_on_overview}
_RANKED_BY["workspace"] = "Workspace"
_ROWS_SHOWN = 9
_ALERTS_SHOWN = 5
_ALERT_LINKS = {
    "share_drop": ("bad", "overview"),
    "negative_savings": ("bad", "overview"),
    "consent_violation": ("bad", "compliance"),
    "consent_lapsing": ("warn", "settings-consents"),
    "agent_silent": ("warn", "fleet"),
    "unpriced": ("plain", "models"),
}


class Overview(FilteredPage):
    section, title, template = "overview", "Overview", "diagnostics/dashboard/overview.html"

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        self.is_empty = not Series.objects.filter(workspace__in=self.selection.workspaces).exists()
        if request.headers.get("HX-Request"):
            # A page with no figures polls until there are some.
            total = summarise(self.selection)
            must_wait = self.is_empty or (total.pending and not total.calls)
            return HttpResponse(status=204, headers={} if must_wait else {"HX-Refresh": "true"})
        return super().get(request, **path)

    def context(self) -> dict[str, Any]:
        if self.is_empty:
            self.template = "tenants/web/first_steps.html"
            return first_steps(self)
        (total, groups), earlier = breakdown(self.selection, list(_RANKED_BY)), self.previous_selection()
        before = summarise(earlier) if earlier else None
        plotted = self.request.GET.get("plot", "") if self.request.GET.get("plot") in METRICS else "savings"
        chart, periods = over_time(self.selection, METRICS[plotted])
        rankings = {f"by_{label}": self._ranked(label, groups[label]) for label in _RANKED_BY}
        return {
            "total": total,
            "status": self._status(total),
            "notices": self._notices(total, groups),
            "headlines": [
                headline(metric, total, before) | {"url": self.here(plot=name), "is_current": name == plotted}
                for name, metric in METRICS.items()
            ],
            "chart": chart,
            "periods": periods,
            "losses": self._losses(total),
            "bypasses": self._bypasses(total),
            "rankings": list(rankings.values()),
            # By name too, for their CSV links.
            **rankings,
        }

    def _status(self, total: Summary) -> str:
        if not total.calls:
            return "The first figures are on their way." if total.pending else f"No calls match {self.period_words}."
        if total.savings_usd is None:
            return f"None of the {total.calls:,} calls {self.period_words} could be priced."
        if self.selection.findings:
            cost = formats.dollars(total.input_cost_usd)
            return (
                f"The input of the {_calls(total.calls)} with that reason cost an estimated {cost} {self.period_words}."
            )
        savings = Decimal(total.savings_usd)
        if savings < 0:
            return f"Caching cost an estimated {formats.dollars(-savings)} more than it saved {self.period_words}."
        uncached = savings + Decimal(total.input_cost_usd or 0)
        part = f", {savings / uncached:.0%} of the input bill" if savings else ""
        return f"Caching saved an estimated {formats.dollars(savings)} {self.period_words}{part}."

    def _notices(self, total: Summary, groups: dict[str, list[Group]]) -> list[tuple[str, str, str]]:
        """Each is a tone, a sentence and where to go next."""
        alerts = self._firing_alerts()
        notices = [*self._alert_notices(alerts), *self._advice_notice()]
        alerted = {(alert.kind, alert.labels.get("agent")) for alert in alerts}
        # Calls that were picked for their losses are no verdict on their agent.
        agents = [] if self.selection.findings else groups["agent"]
        losing = sorted(
            (each for each in agents if each.agent and _amount(each.savings_usd) < 0),
            key=lambda each: _amount(each.savings_usd),
        )
        for agent in [each for each in losing if ("negative_savings", each.agent) not in alerted][:3]:
            text = f"{agent.agent} paid {formats.dollars(-_amount(agent.savings_usd))} more than with no caching."
            if costs := agent.invalidation_cost_usd:
                text += f" Main cause: {LOSSES[max(costs, key=lambda name: _amount(costs[name]))].label.lower()}."
            notices.append(("bad", text, self.here(agent=agent.agent)))
        if calls := total.bypass_reasons.get("retention"):
            notices.append(("warn", f"No consent: {_calls(calls)} went uncached.", self.here(bypass="retention")))
        if total.unpriced_calls and ("unpriced", None) not in alerted:
            model, workspace = (
                max(groups[name], key=lambda each: each.unpriced_calls) for name in ("model", "workspace")
            )
            of = "all" if model.unpriced_calls == total.unpriced_calls else f"{model.unpriced_calls:,}"
            text = (
                f"No price: cost and savings leave out {_calls(total.unpriced_calls)}, {of} of them to {model.model}."
            )
            notices.append(("plain", text, self.url("models", workspace=workspace.workspace)))
        if calls := total.outcomes["unknown"]:
            notices.append(("plain", f"Unknown outcome: the rates leave out {_calls(calls)} with no cache counts.", ""))
        if calls := SetAside.objects.filter(workspace__in=self.selection.workspaces).count():
            notices.append(("bad", f"Set aside: the job failed on {_calls(calls)}. Tell the server's operator.", ""))
        if total.pending:
            waiting = EventRow.objects.filter(workspace__in=self.selection.workspaces, todo=NEW)
            oldest = waiting.order_by("time").values_list("received", flat=True).first()
            lag = (
                f" The job is {formats.duration(max(int(timezone.now().timestamp()) - oldest, 0))} behind."
                if oldest
                else ""
            )
            notices.append(("warn", f"Pending: these figures do not show {_calls(total.pending)} yet.{lag}", ""))
        return notices

    def _firing_alerts(self) -> list[AlertInfo]:
        firing = alerts_for(self.role).filter(
            Q(workspace=None) | Q(workspace__in=self.selection.workspaces), resolved_at=None
        )
        wanted = self.selection.labels.items()
        alerts = [AlertInfo.of(each) for each in firing if wanted <= each.labels.items()]
        return sorted(alerts, key=lambda alert: (alert.kind != "consent_violation", -_amount(alert.cost_usd)))

    def _alert_notices(self, alerts: list[AlertInfo]) -> Iterator[tuple[str, str, str]]:
        for alert in alerts[:_ALERTS_SHOWN]:
            tone, route = _ALERT_LINKS[alert.kind]
            labels = alert.labels if route in ("overview", "compliance") else {}
            yield tone, f"{alert.summary} {alert.words}", self.url(route, workspace=alert.workspace, **labels)
        if hidden := alerts[_ALERTS_SHOWN:]:
            yield "warn", f"More alerts: {len(hidden):,}.", self.url("settings-alerts") if self.role in AUDITORS else ""

    def _advice_notice(self) -> Iterator[tuple[str, str, str]]:
        if items := best_open(
            Advice.objects.filter(workspace__in=self.selection.workspaces, **self.selection.target_labels)
        ):
            saving = formats.dollars(total_saving(items))
            text = f"Advice: changes would have saved {saving}, most at {seat_name(items[0])}."
            yield "good", text, self.url("advice", workspace=self.named_workspace and self.named_workspace.slug)

    def _ranked(self, label: str, groups: list[Group]) -> Table:
        table = Table(
            f"{_RANKED_BY[label]}s", [_RANKED_BY[label], "Calls", "Hit rate", "Saved"], minor=(1,), shown=_ROWS_SHOWN
        )
        largest = max((abs(_amount(group.savings_usd)) for group in groups), default=0)
        # By size, so that a large loss is never among the rows that are folded away.
        for group in sorted(groups, key=lambda group: (-abs(_amount(group.savings_usd)), -group.calls)):
            name, saved = getattr(group, label), _amount(group.savings_usd)
            first = Cell(
                name,
                name or "(none)",
                self.here(**{label: name}) if name else "",
                bar=_bar(abs(saved), largest),
                is_loss=saved < 0,
            )
            table.add(first, count(group.calls), share(group.rates.hit), money(group.savings_usd))
        return table

    def _losses(self, total: Summary) -> Table:
        table = Table("Why the cache was lost", ["Reason", "Calls", "Cost"], "No cached tokens were lost.")
        costs = {name: _amount(cost) for name, cost in total.invalidation_cost_usd.items()}
        for name in sorted(costs, key=lambda name: -costs[name]):
            label, fix = LOSSES[name]
            first = Cell(
                name, label, self.here(reason=name, bypass=None), fix, bar=_bar(costs[name], max(costs.values()))
            )
            table.add(first, count(total.invalidation_reasons[name]), money(total.invalidation_cost_usd[name]))
        return table

    def _bypasses(self, total: Summary) -> Table:
        table, calls = (
            Table("Why calls were bypassed", ["Reason", "Calls"], "No call was bypassed."),
            total.bypass_reasons,
        )
        for name in sorted(calls, key=lambda name: -calls[name]):
            label, fix = BYPASSES[name]
            first = Cell(
                name, label, self.here(bypass=name, reason=None), fix, bar=_bar(calls[name], max(calls.values()))
            )
            table.add(first, count(calls[name]))
        return table


def _amount(text: str | None) -> Decimal:
    return Decimal(text or 0)


def _bar(value: Decimal | int, largest: Decimal | int) -> float:
    return round(float(value) / float(largest) * 100, 1) if largest > 0 and value > 0 else 0


def _calls(calls: int) -> str:
    return "1 call" if calls == 1 else f"{calls:,} calls"
