"""What the budget holder's pages and their CSVs say."""

from unittest import mock

from django.utils import timezone

from diagnostics.compliance import report
from tests.diagnostics.dashboard.pages import table
from tests.diagnostics.spend.test_costs import MILLION, three_calls
from tests.organisation import SONNET, event, unzipped

PARTS = ("Cost of input", "Cost of output", "Estimated cost")


def provider_day(day, is_closed=True, model=SONNET["model"], **tokens):
    return {"day": day, "is_closed": is_closed, "models": [{"model": model, "billed_usd": "10", **tokens}]}


def test_every_tab_of_a_filtered_spend_page_opens(acme):
    acme.report(event(read=1, user="ann", release="1", **SONNET))
    viewer = acme.member("viewer")
    for name, value, excluded in (("user", "ann", "Release"), ("release", "1", "User")):
        tabs = viewer.get(f"spend?{name}={value}").context["by_tabs"]
        assert {"Team", "Model", "Agent", "User", "Release"} - {tab.label for tab in tabs} == {excluded}
        assert "Spend by month" in viewer.read("spend", **{name: value, "by": name})


def test_a_missing_figure_says_why(acme):
    viewer = acme.member("viewer")
    assert "What you spent — No call was reported." in viewer.read("spend")
    acme.report(event(usage={"uncached": MILLION}, status="failed", team="t", **SONNET))
    assert "1 call still to be priced" in viewer.read("spend")
    acme.run_job()
    assert "$3.00 All of it is estimated" in viewer.read("spend", provider="Anthropic")
    assert "— Nothing is measured yet." in viewer.read("spend")
    assert "— It is measured for each seat as a whole" in viewer.read("spend", team="t")


def test_the_legend_has_others_only_if_there_are_any(acme):
    viewer = acme.member("viewer")
    for teams, has_others in (("abcdef", False), ("g", True)):
        acme.report(*(event(uncached=MILLION, team=team, **SONNET) for team in teams))
        acme.run_job()
        assert ("Others" in viewer.get("spend").context["legend"]) == has_others


def test_a_budget_that_has_alerted_is_not_shown_as_within(acme):
    acme.report(event(uncached=MILLION, time=timezone.now().isoformat(), **SONNET))
    acme.run_job()
    for amount in ("3", "3.01", "3.75", "3.76"):
        acme.owner.post("budgets", {"monthly_usd": amount})
    rows = table(acme.member("viewer").get("spend?csv=budgets"))
    assert [(row["State"], row["State: note"]) for row in rows] == [
        ("Spent", "100% of $3.00"),
        ("Nearly spent", "99% of $3.01"),
        ("Nearly spent", "80% of $3.75"),
        ("Within", "79% of $3.76"),
    ]


def test_the_csv_of_a_run_has_each_calls_cost(acme):
    acme.report(*three_calls())
    acme.run_job()
    viewer = acme.member("viewer")
    url = viewer.get("runs").context["runs"].rows[0].url.removeprefix("/t/acme/")
    rows = table(viewer.get(f"{url}&csv=calls"))
    assert sorted([row[name] for name in ("Cost", *PARTS)] for row in rows) == [
        ["15.3", "0.3", "15", "0"],
        ["3", "", "", "3"],
        ["4.5", "", "", "4.5"],
    ]


def test_the_bill_is_summed_for_each_invoice_over_its_closed_days(acme):
    acme.report(*(call | {"time": "2026-12-01T10:00:00Z"} for call in three_calls()))
    acme.run_job()
    days = [
        provider_day("2026-11-30", model="unheard-of", cache_read=5),
        provider_day("2026-12-01", uncached=2 * MILLION, cache_read=MILLION, output=1_100_000),
        provider_day("2026-12-02", uncached=4_100_000),
        provider_day("2026-12-03", is_closed=False, uncached=MILLION),
    ]
    acme.owner.put("provider-usage", {"provider": "anthropic", "days": days})
    viewer = acme.member("viewer")
    columns = ("Month (UTC)", "Closed days", "Billed", "Unreported", "Our figure", *PARTS)
    assert [[row[name] for name in columns] for row in table(viewer.get("spend/bill?csv=months"))] == [
        ["2026-12", "2", "20", "0.5", "22.8", "0.3", "15", "7.5"],
        ["2026-11", "1", "10", "1.0", "", "", "", ""],
    ]
    first_of_december = table(viewer.get("spend/bill?csv=days"))[2]
    assert [first_of_december[name] for name in PARTS] == ["0.3", "15", "7.5"]
    assert "the savings leave out unheard-of." in viewer.read("spend/bill")


def test_uncovered_writes_stand_beside_the_verdict_and_evidence_sums_the_findings_once(acme):
    days = [provider_day(f"2026-12-{day:02}", cache_write={"300": 7, "3600": 100}) for day in range(1, 13)]
    acme.owner.put("provider-usage", {"provider": "anthropic", "days": days})
    sentence = "cached 1,200 tokens for an hour or more that no consent covered"
    assert sentence in acme.member("owner").read("compliance")
    with mock.patch.object(report, "_partial_sums", wraps=report._partial_sums) as partial_sums:
        printed = unzipped(acme.owner.download("compliance/evidence"))["report.html"].decode()
    assert partial_sums.call_count == 1
    assert sentence in printed
    assert all(day["day"] in printed for day in days)
