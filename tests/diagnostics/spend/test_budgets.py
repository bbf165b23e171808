"""Budgets, their forecasts and their alerts."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from diagnostics.alerts.models import Delivery
from diagnostics.alerts.services import check_alerts
from diagnostics.budgets.forecast import forecast
from tests.clock import stopped_at
from tests.organisation import SONNET, event

# A Monday. November 2026 has 21 working days, and 9 others.
SECOND_OF_NOVEMBER = date(2026, 11, 2)


def test_a_forecast_allows_for_weekends_and_needs_a_week():
    days = [SECOND_OF_NOVEMBER + timedelta(days=number) for number in range(7)]
    costs = {day: Decimal(10 if day.weekday() < 5 else 1) for day in days}
    assert forecast(costs, days[-1]) is None
    # The first of the month had no calls.
    assert forecast(costs, days[-1] + timedelta(days=1)) == 21 * 10 + 8
    assert forecast(costs | {date(2026, 11, 9): Decimal(4)}, date(2026, 11, 9)) == 21 * 10 + 8


def test_each_threshold_alerts_once_in_a_month_and_names_what_grew(acme):
    def alerts_on(day, *spends):
        time = datetime(2026, 11, 1, 12, tzinfo=UTC) + timedelta(days=day - 1)
        with stopped_at(time + timedelta(hours=1)):
            for agent, team, millions in spends:
                acme.report(event(uncached=millions * 10**6, time=time.isoformat(), agent=agent, team=team, **SONNET))
            acme.run_job()
            with acme.scope():
                check_alerts(acme.id)
        return [alert for alert in acme.owner.all_of("alerts") if alert["kind"] == "budget"]

    def thresholds(*arguments):
        return [alert["labels"]["threshold"] for alert in alerts_on(*arguments)]

    acme.owner.post("alert-channels", {"kind": "slack", "address": "https://hooks.example/x"})
    budget = acme.owner.post("budgets", {"monthly_usd": "60", "team": "t"})
    assert (budget["spent_usd"], budget["forecast_usd"]) == ("0", None)
    assert "needs 7 whole days" in budget["forecast_note"]
    for day in range(1, 8):
        assert thresholds(day, ("steady", "t", 1), ("steady", "other", 50)) == []
    assert thresholds(8, ("steady", "t", 1)) == ["forecast"]
    assert thresholds(9, ("growing", "t", 8)) == ["forecast", "80"]
    assert thresholds(10) == ["forecast", "80"]
    assert "the agent growing by $36.00" in alerts_on(11, ("growing", "t", 4))[-1]["cause"]
    assert thresholds(12) == ["forecast", "80", "100"]
    assert [alert["state"] for alert in alerts_on(45)] == ["resolved"] * 3
    with acme.scope():
        assert Delivery.objects.filter(alert__kind="budget").count() == 3
