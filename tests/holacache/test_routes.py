"""Every route of the API, with every role, a stranger's keys and no key."""

import re

import pytest
from django.db import transaction
from django.urls import URLResolver, get_resolver

from tests.diagnostics.dashboard.pages import page_routes
from tests.furniture import furnish_loop
from tests.organisation import M1_PRICE, Api, Organisation, event

ROLES = ("viewer", "auditor", "admin", "owner", "agent", "reporter")
READ, AUDIT, WRITE = "viewer auditor admin owner", "auditor admin owner", "admin owner"
T = "/api/v1/tenants/{tenant}"
METHODS = ("get", "post", "put", "patch", "delete")
M1 = {"provider": "acme", "model": "m1"}

# Method, route, who may, the status that they get, and the body or query.
TABLE = [
    ("GET", "/healthz", "anyone", 200, {}),
    ("GET", "/readyz", "anyone", 200, {}),
    ("GET", "/api/v1/openapi.json", "anyone", 200, {}),
    ("GET", "/api/v1/docs", "anyone", 200, {}),
    ("GET", "/api/v1/policy", "agent", 200, {}),
    ("GET", "/api/v1/decision", "agent", 200, M1),
    ("GET", "/api/v1/capabilities", "agent", 200, {}),
    ("GET", "/api/v1/consents", "agent", 200, {}),
    ("GET", "/api/v1/runs/{run}", "agent", 200, {}),
    ("POST", "/api/v1/events", "agent reporter", 200, {"events": []}),
    ("POST", "/v1/traces", "agent reporter", 200, {}),
    ("POST", "/v1/logs", "agent reporter", 200, {}),
    ("GET", "/metrics", "anyone", 200, {}),
    ("GET", "/api/v1/policy.schema.json", "anyone", 200, {}),
    ("GET", "/api/v1/key", " ".join(ROLES), 200, {}),
    ("GET", f"{T}/metrics", READ, 200, {}),
    ("GET", f"{T}/workspaces/{{workspace}}/decision", READ, 200, M1),
    ("GET", f"{T}/workspaces", READ, 200, {}),
    ("POST", f"{T}/workspaces", WRITE, 201, {"slug": "dev"}),
    ("POST", f"{T}/workspaces/{{workspace}}/privacy-revision", WRITE, 200, {}),
    ("GET", f"{T}/keys", AUDIT, 200, {}),
    ("POST", f"{T}/keys", WRITE, 201, {"name": "n", "role": "viewer"}),
    ("DELETE", f"{T}/keys/{{id}}", WRITE, 204, {}),
    ("GET", f"{T}/policy", READ, 200, {}),
    ("PUT", f"{T}/policy", WRITE, 200, {}),
    ("GET", f"{T}/policy/revisions", READ, 200, {}),
    ("GET", f"{T}/workspaces/{{workspace}}/policy", READ, 200, {}),
    ("PUT", f"{T}/workspaces/{{workspace}}/policy", WRITE, 200, {}),
    ("GET", f"{T}/workspaces/{{workspace}}/policy/revisions", READ, 200, {}),
    ("GET", f"{T}/consents", READ, 200, {}),
    ("POST", f"{T}/consents", WRITE, 201, {"provider": "acme", "max_retention_seconds": 300}),
    ("GET", f"{T}/consents/{{id}}", READ, 200, {}),
    ("POST", f"{T}/consents/{{id}}/revoke", WRITE, 200, {}),
    ("GET", f"{T}/audit", AUDIT, 200, {}),
    ("GET", f"{T}/audit/export", AUDIT, 200, {}),
    ("GET", "/api/v1/audit/keys", "anyone", 200, {}),
    ("GET", f"{T}/compliance", AUDIT, 200, {}),
    ("GET", f"{T}/compliance/evidence", AUDIT, 200, {}),
    ("GET", f"{T}/retention", READ, 200, {}),
    ("PUT", f"{T}/retention", WRITE, 200, {"raw_event_days": 30}),
    ("GET", f"{T}/export", "owner", 200, {}),
    ("DELETE", T, "owner", 204, {}),
    ("DELETE", f"{T}/workspaces/{{workspace}}", "owner", 204, {}),
    ("POST", f"{T}/keys/{{id}}/rotate", WRITE, 201, {}),
    ("POST", f"{T}/replays", READ, 202, {"settings": {"ttl_seconds": 3600}}),
    ("GET", f"{T}/replays/{{id}}", READ, 200, {}),
    ("GET", f"{T}/advice", READ, 200, {}),
    ("POST", f"{T}/advice/refresh", WRITE, 200, {}),
    ("GET", f"{T}/advice/ttl-costs", READ, 200, {}),
    ("GET", f"{T}/advice/{{id}}", READ, 200, {}),
    ("POST", f"{T}/advice/{{id}}/apply", WRITE, 200, {}),
    ("POST", f"{T}/advice/{{id}}/undo", WRITE, 200, {}),
    ("GET", f"{T}/workspaces/{{workspace}}/autopilot", READ, 200, {}),
    ("PUT", f"{T}/workspaces/{{workspace}}/autopilot", WRITE, 200, {"enabled": True, "settings": ["ttl_seconds"]}),
    ("GET", f"{T}/workspaces/{{workspace}}/autopilot/steps", READ, 200, {}),
    ("GET", f"{T}/alerts", READ, 200, {}),
    ("GET", f"{T}/alert-channels", AUDIT, 200, {}),
    ("POST", f"{T}/alert-channels", WRITE, 201, {"kind": "webhook", "address": "https://hooks.example"}),
    ("DELETE", f"{T}/alert-channels/{{id}}", WRITE, 204, {}),
    ("POST", f"{T}/alert-channels/{{id}}/test", WRITE, 202, {}),
    ("GET", f"{T}/alert-deliveries", AUDIT, 200, {}),
    ("GET", f"{T}/set-aside", READ, 200, {}),
    ("GET", f"{T}/summary", READ, 200, {}),
    ("GET", f"{T}/timeseries", READ, 200, {}),
    ("GET", f"{T}/events", READ, 200, {}),
    ("GET", f"{T}/runs", READ, 200, {}),
    ("GET", f"{T}/models", READ, 200, {}),
    ("POST", f"{T}/models", WRITE, 201, M1 | {"caching": "none"}),
    ("DELETE", f"{T}/models", WRITE, 204, M1),
    ("DELETE", f"{T}/workspaces/{{workspace}}/models", WRITE, 200, M1),
    ("GET", f"{T}/discounts", READ, 200, {}),
    ("POST", f"{T}/discounts", WRITE, 201, {"provider": "acme", "percent": "15", "effective_from": "2026-01-01"}),
    ("GET", f"{T}/budgets", READ, 200, {}),
    ("POST", f"{T}/budgets", WRITE, 201, {"monthly_usd": "100"}),
    ("GET", f"{T}/budgets/{{id}}", READ, 200, {}),
    ("DELETE", f"{T}/budgets/{{id}}", WRITE, 204, {}),
    ("GET", f"{T}/reconciliation", READ, 200, {}),
    ("PUT", f"{T}/provider-usage", WRITE, 200, {"provider": "acme", "days": []}),
    ("DELETE", f"{T}/users/{{user}}", WRITE, 204, {}),
    ("PUT", f"{T}/workspaces/{{workspace}}", WRITE, 200, {"record_emails": True}),
    ("GET", f"{T}/prices", READ, 200, {}),
    ("POST", f"{T}/prices", WRITE, 201, M1_PRICE),
    ("GET", f"{T}/prices/{{id}}", READ, 200, {}),
]


def served_routes(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(entry.pattern))
        if isinstance(entry, URLResolver):
            yield from served_routes(entry, route)
        else:
            view = entry.callback.view_class
            yield from ((m.upper(), route) for m in METHODS if hasattr(view, m) and m in view.http_method_names)


def furnish(organisation):
    """One object of each kind, and a way to fill a route in with them."""
    organisation.report(event(run=f"run-of-{organisation.slug}", read=5))
    organisation.run_job()
    organisation.owner.post("models", M1 | {"caching": "none"})
    ids = furnish_loop(organisation) | {
        "keys": organisation.owner.post("keys", {"name": "spare", "role": "viewer"})["id"],
        "consents": organisation.consent()["id"],
        "prices": organisation.owner.post("prices", M1_PRICE)["id"],
    }

    def fill(route, tenant=organisation.slug):
        object_id = ids.get("undo" if route.endswith("undo") else route.removeprefix(f"{T}/").partition("/")[0])
        return route.format(
            tenant=tenant, workspace="prod", user="ann", run=f"run-of-{organisation.slug}", id=object_id
        )

    return fill


def attempt(key, method, url, data):
    with transaction.atomic():
        has_body = method in ("POST", "PUT")
        response = Api(key).send(method, url, data) if has_body else Api(key).send(method, url, **data)
        transaction.set_rollback(True)
    return response


def test_the_table_has_every_route():
    assert sorted(served_routes()) == sorted([*((method, route) for method, route, *_ in TABLE), *page_routes()])


@pytest.fixture(scope="class")
def furnished(class_db):
    acme, stranger = Organisation("acme"), Organisation("stranger")
    return furnish(acme), {role: acme.key(role).key for role in ROLES}, stranger


@pytest.mark.django_db
@pytest.mark.any_database
class TestEveryRoute:
    @pytest.mark.parametrize(
        ("method", "route", "allowed", "success", "data"), TABLE, ids=[" ".join(r[:2]) for r in TABLE]
    )
    def test_who_may_use_a_route(self, furnished, method, route, allowed, success, data):
        fill, role_keys, stranger = furnished
        keys = role_keys | {"no key": None, "unknown key": "hck_unknown"}
        expected = {role: success if role in allowed else 403 for role in ROLES} | {"no key": 401, "unknown key": 401}
        keys |= {"stranger's owner": stranger.owner.key, "stranger's agent": stranger.agent.key}
        if "{tenant}" in route:
            expected |= {"stranger's owner": 404, "stranger's agent": 404}
        else:
            expected |= {
                "stranger's owner": expected["owner"],
                "stranger's agent": 404 if "{run}" in route else success,
            }
        if allowed == "anyone":
            expected = dict.fromkeys(keys, success)

        assert {who: attempt(key, method, fill(route), data).status_code for who, key in keys.items()} == expected

        if "{tenant}" in route:
            foreign, missing = (
                attempt(stranger.owner.key, method, fill(route, slug), data) for slug in ("acme", "nobody")
            )
            assert foreign.content == missing.content
        if "{id}" in route:
            assert attempt(stranger.owner.key, method, fill(route, "stranger"), data).status_code == 404
