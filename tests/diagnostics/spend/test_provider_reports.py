"""The two imports of the providers' own reports. The fake's rows are checked against the SDKs' types."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest
from anthropic.types.beta.organization.analytics import BetaAnalyticsCostItem, BetaAnalyticsUsageItem
from openai.types.admin.organization import UsageCompletionsResponse, UsageCostsResponse

from tests.clock import TODAY
from tests.organisation import SONNET, event, faults, unzipped

MILLION = 10**6
KEY = "the-providers-admin-key"
DAYS = ("2026-12-01", "2026-12-02", "2026-12-03")
FIRST_OF_DECEMBER = 1796083200
WRITES = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": MILLION}
TOKENS = {"uncached_input_tokens": MILLION, "cache_read_input_tokens": 8 * MILLION, "output_tokens": 0}


class Fake(ThreadingHTTPServer):
    """It gives one row a page. `troubles` are statuses, for the next requests that have a cursor."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reports, self.troubles, self.extras = {}, [], {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, fake = urlsplit(self.path), self.server
        index = int(parse_qs(url.query).get("page", ["0"])[0])
        rows = fake.reports.get(url.path)
        status = 200
        if KEY not in (self.headers["x-api-key"], self.headers.get("Authorization", "").removeprefix("Bearer ")):
            status = 401
        elif rows is None or ("analytics" in url.path and "analytics-usage-cost" not in self.headers["anthropic-beta"]):
            status = 404
        elif index and fake.troubles:
            status = fake.troubles.pop(0)
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        if status == 200:
            page = {"data": rows[index : index + 1], "has_more": index + 1 < len(rows), "next_page": str(index + 1)}
            self.wfile.write(json.dumps(page | fake.extras).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def fake():
    with Fake() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def analytics(cents):
    usage, costs = [], []
    for day, next_day in pairwise(DAYS):
        row = {
            "starting_at": f"{day}T00:00:00Z",
            "ending_at": f"{next_day}T00:00:00Z",
            "group": {"model": SONNET["model"]},
        }
        others = {"cache_creation": WRITES, "total_tokens": 10 * MILLION, "server_tool_use": {"web_search_requests": 0}}
        usage.append(row | {"usage": TOKENS | others})
        costs.append(row | {"cost": {"amount": cents, "list_amount": "1140", "currency": "USD"}})
    assert all(map(BetaAnalyticsUsageItem.model_validate, usage))
    assert all(map(BetaAnalyticsCostItem.model_validate, costs))
    return {"/v1/organizations/analytics/usage": usage, "/v1/organizations/analytics/cost": costs}


def imported(tenant, provider, url):
    variables = {f"{provider.upper()}_ADMIN_KEY": KEY, f"{provider.upper()}_BASE_URL": url}
    tenant.output("import", f"{provider}-usage", "--from", DAYS[0], "--to", DAYS[2], **variables)
    return tenant.owner.get("reconciliation", params={"provider": provider}).json()["results"]


@pytest.mark.any_database
def test_anthropics_analytics_then_a_revision_then_its_older_reports(live_tenant, fake):
    usage = {"uncached": MILLION // 2, "cache_read": 2 * MILLION}
    call = event(time=f"{DAYS[0]}T23:59:59Z", usage=usage, provider="anthropic", model="claude-sonnet-4-6-20260101")
    live_tenant.agent.post("events", json={"events": [call]})
    summary = live_tenant.settled_summary()
    fake.reports = analytics("1140.5")
    fake.troubles = [429, 410, 503]
    fake.extras = {"data_refreshed_at": f"{DAYS[1]}T20:00:00Z"}
    first, second = imported(live_tenant, "anthropic", fake.url)
    assert fake.troubles == []
    assert first["provider_tokens"] == {
        "uncached": MILLION,
        "cache_read": 8 * MILLION,
        "cache_write": MILLION,
        "output": 0,
    }
    figures = ("billed_usd", "cost_usd", "unreported_share", "is_closed", "provider_savings_usd")
    assert [first[name] for name in figures] == ["11.405", "2.1", 0.75, True, "18.6"]
    assert [second[name] for name in figures] == ["11.405", None, 1, False, "18.6"]

    fake.reports = analytics("1000")
    assert [each["billed_usd"] for each in imported(live_tenant, "anthropic", fake.url)] == ["10", "10"]

    bucket = {"starting_at": f"{DAYS[0]}T00:00:00Z", "ending_at": f"{DAYS[1]}T00:00:00Z"}
    costs = [{"amount": "300", "model": SONNET["model"]}] * 2 + [{"amount": "50", "model": None}]
    fake.reports = {
        "/v1/organizations/usage_report/messages": [bucket | {"results": [TOKENS | {"model": SONNET["model"]}]}],
        "/v1/organizations/cost_report": [bucket | {"results": costs}],
    }
    found = [(each["day"], each["model"], each["billed_usd"]) for each in imported(live_tenant, "anthropic", fake.url)]
    assert found == [(DAYS[0], None, "0.5"), (DAYS[0], SONNET["model"], "6")]
    assert live_tenant.settled_summary() == summary


@pytest.mark.any_database
def test_openais_inclusive_input_and_dollars(live_tenant, fake):
    tokens = {"input_tokens": 100, "input_cached_tokens": 60, "input_cache_write_tokens": 30, "output_tokens": 7}
    tokens |= {"input_cache_write_12h_tokens": 20, "num_model_requests": 1, "model": "gpt-5.6-sol"}
    cost = {"object": "organization.costs.result", "amount": {"value": 0.1, "currency": "usd"}, "model": "gpt-5.6-sol"}
    bucket = {"object": "bucket", "start_time": FIRST_OF_DECEMBER, "end_time": FIRST_OF_DECEMBER + 86400}
    usage = [bucket | {"results": [tokens | {"object": "organization.usage.completions.result"}]}]
    costs = [bucket | {"results": [cost] * 3}]
    UsageCompletionsResponse.model_validate({"object": "page", "has_more": False, "data": usage})
    UsageCostsResponse.model_validate({"object": "page", "has_more": False, "data": costs})
    fake.reports = {"/v1/organization/usage/completions": usage, "/v1/organization/costs": costs}
    (day,) = imported(live_tenant, "openai", f"{fake.url}/v1")
    assert day["provider_tokens"] == {"uncached": 10, "cache_read": 60, "cache_write": 30, "output": 7}
    assert (day["day"], day["billed_usd"], day["uncovered_writes"]) == (DAYS[0], "0.3", {"43200": 20})

    refused = live_tenant.run("import", "openai-usage", OPENAI_ADMIN_KEY="wrong", OPENAI_BASE_URL=fake.url)
    assert (refused.returncode, "Check that OPENAI_ADMIN_KEY" in refused.stderr) == (1, True)


def test_with_no_events_the_pages_give_a_first_answer(acme):
    usage = {"model": SONNET["model"], "uncached": MILLION, "cache_read": 8 * MILLION, "cache_write": {"3600": MILLION}}
    days = [{"day": day, "is_closed": day == DAYS[0], "models": [usage | {"billed_usd": "11.4"}]} for day in DAYS[:2]]
    acme.owner.put("provider-usage", {"provider": "anthropic", "days": days})
    owner = acme.member("owner")
    page = owner.read("spend/bill")
    assert "Nobody reported 100.0% Cached share 80.0% Caching saved (est.) $18.60" in page
    assert f"{DAYS[1]} Not closed" in page
    report = unzipped(acme.owner.download("compliance/evidence"))["report.html"].decode()
    assert "nobody reported 100.0%" in report
    assert f"{DAYS[0]} anthropic claude-sonnet-4-6 1 h 1,000,000" in owner.read("compliance")

    days[0]["models"][0]["billed_usd"] = "1E+999"
    assert "billed_usd" in faults(acme.owner.send("PUT", "provider-usage", {"provider": "anthropic", "days": days}))


def test_a_write_for_longer_than_its_model_lists_needs_a_consent_of_that_length(acme):
    row = {"caching": "explicit", "ttl_seconds": [300], "retention_seconds": {"300": 300}, "paid_write": True}
    acme.owner.post("models", {"provider": "acme", "model": "m1", **row})
    days = [{"day": str(TODAY.date()), "is_closed": False, "models": [{"model": "m1", "cache_write": {"3600": 5}}]}]
    acme.owner.put("provider-usage", {"provider": "acme", "days": days})
    for retention, uncovered in ((300, {"3600": 5}), (3600, {})):
        acme.consent("acme", retention)
        (day,) = acme.owner.get("reconciliation")["results"]
        assert day["uncovered_writes"] == uncovered


def test_a_range_that_ends_at_the_earliest_date_is_empty(acme):
    days = [{"day": DAYS[0], "is_closed": True, "models": [{"model": "m1", "uncached": 5}]}]
    acme.owner.put("provider-usage", {"provider": "acme", "days": days})
    assert acme.owner.get("reconciliation", to="0001-01-01")["results"] == []
