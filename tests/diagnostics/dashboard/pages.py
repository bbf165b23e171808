"""Every page, who may open it, and what it needs. Also reads a page's CSV."""

import csv
import io
from typing import NamedTuple
from urllib.parse import urlencode

READ, AUDIT, WRITE, OWN = "viewer auditor admin owner", "auditor admin owner", "admin owner", "owner"
M1 = {"provider": "acme", "model": "m1"}


class Page(NamedTuple):
    route: str
    allowed: str
    query: dict = {}
    # What its form takes, if it has one.
    form: dict | None = None
    is_download: bool = False
    # Whether its form adds to the ledger.
    is_recorded: bool = True

    def url(self, tenant, ids):
        kind = self.route.partition("/{id}")[0].rpartition("/")[2]
        path = self.route.format(id=ids.get("undo" if self.route.endswith("undo") else kind))
        return f"/t/{tenant}/{path}?{urlencode(self.query)}"


PAGES = [
    Page("", READ),
    Page("spend", READ),
    Page("spend/bill", READ),
    Page("spend/budgets/new", WRITE, {}, {"monthly_usd": "$100"}),
    Page("spend/budgets/{id}/remove", WRITE, {}, {}),
    Page("settings/prices/discounts/new", WRITE, {}, {"provider": "anthropic", "percent": "15%"}),
    Page("settings/data/erase-user", WRITE, {}, {"user": "ann"}),
    Page("settings/workspaces/emails", WRITE, {}, {"record_emails": "on"}),
    Page("advice", READ),
    Page("advice/what-if", READ, {"ttl_seconds": 3600, "workspace": "prod"}),
    Page("advice/refresh", WRITE, {}, {}, is_recorded=False),
    Page("advice/autopilot", WRITE, {}, {"enabled": "on", "ttl_seconds": "on"}),
    Page("advice/{id}/apply", WRITE, {}, {}),
    Page("advice/{id}/undo", WRITE, {}, {}),
    Page("settings/alerts", AUDIT),
    Page("settings/alerts/new", WRITE, {}, {"kind": "webhook", "address": "https://hooks.example"}),
    Page("settings/alerts/{id}/test", WRITE, {}, {}, is_recorded=False),
    Page("settings/alerts/{id}/remove", WRITE, {}, {}),
    Page("models", READ),
    Page("models/edit", WRITE, M1 | {"workspace": "prod"}, {"mode": "off", "based_on": "0"}),
    Page("models/delete", WRITE, M1, {}),
    Page("runs", READ),
    Page("runs/timeline", READ, {"run": "r-1"}),
    Page("policy", READ),
    Page("policy/revision", READ, {"revision": 2}),
    Page("policy/why", READ, M1),
    Page("policy/new", WRITE, {}, {"agent": "mira"}, is_recorded=False),
    Page("policy/edit", WRITE, {"workspace": "prod"}, {"mode": "off", "based_on": "0"}),
    Page("policy/yaml", WRITE, {"workspace": "prod"}, {"text": "defaults: {}", "based_on": "0", "step": "save"}),
    Page("fleet", READ),
    Page("compliance", AUDIT),
    Page("compliance/evidence", AUDIT, is_download=True),
    Page("compliance/ledger", AUDIT),
    Page("compliance/ledger/export", AUDIT, is_download=True),
    Page("settings", READ),
    Page("settings/workspaces/delete", OWN, {}, {"name": "prod"}),
    Page("settings/keys/{id}/rotate", WRITE, {}, {"overlap_seconds": "3600"}),
    Page("settings/data", READ),
    Page("settings/data/retention", WRITE, {}, {"raw_event_days": "30", "rollup_months": "12"}),
    Page("settings/data/export", OWN, {}, {}),
    Page("settings/data/delete", OWN, {}, {"name": "acme"}),
    Page("settings/workspaces/new", WRITE, {}, {"slug": "dev"}),
    Page("settings/workspaces/end-reuse", WRITE, {}, {}),
    Page("settings/keys", AUDIT),
    Page("settings/keys/new", WRITE, {}, {"name": "n", "role": "agent", "workspace": "prod"}),
    Page("settings/keys/{id}/revoke", WRITE, {}, {}),
    Page("settings/members", AUDIT),
    Page("settings/members/{id}", OWN, {}, {"role": "auditor"}),
    Page("settings/invitations/new", OWN, {}, {"note": "n", "role": "viewer"}),
    Page("settings/invitations/{id}/withdraw", OWN, {}, {}),
    Page("settings/consents", READ),
    Page("settings/consents/new", WRITE, {"provider": "acme"}, {"max_retention_seconds": "any"}),
    Page("settings/consents/{id}/revoke", WRITE, {}, {}),
    Page("settings/capabilities", READ),
    Page("settings/capabilities/new", WRITE, {}, M1 | {"caching": "none", "aliases": "one, uno"}),
    Page("settings/capabilities/remove", WRITE, M1, {}),
    Page("settings/prices", READ),
    Page("settings/prices/new", WRITE, {}, M1 | {"input": "$2", "cache_write": "5m=2.50; 1h=4"}),
]
SHOWN = [page for page in PAGES if not page.is_download]
# The pages that come before any tenant. tests/tenants/test_members.py covers them.
DOORWAYS = {
    "/": "GET",
    "/sign-in": "GET POST",
    "/sign-out": "POST",
    "/set-up/{token}": "GET POST",
    "/join/{token}": "GET POST",
    "/forgot-password": "GET POST",
    "/new-password/{uidb64}/{token}": "GET POST PUT",
    "/change-password": "GET POST",
    "/new-tenant": "GET POST",
}


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def table(response):
    """The rows of a table that was downloaded as CSV."""
    return csv_rows(response.content)


def page_routes():
    for page in PAGES:
        for method in ("GET",) if page.form is None else ("GET", "POST"):
            yield method, "/t/{tenant}/" + page.route
    yield from ((method, route) for route, methods in DOORWAYS.items() for method in methods.split())
