"""The table of the API's routes, for the tests that walk them all."""

from django.db import transaction

from tests.furniture import furnish_loop
from tests.organisation import M1_PRICE, Api, event

ROLES = ("viewer", "auditor", "admin", "owner", "agent", "reporter")
READ, AUDIT, WRITE = "viewer auditor admin owner", "auditor admin owner", "admin owner"
T = "/api/v1/tenants/{tenant}"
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
# The routes that the OpenAPI schema describes.
OPERATIONS = [row for row in TABLE if row[1] not in ("/metrics", "/api/v1/docs", "/api/v1/openapi.json")]


def furnish(organisation):
    """One object of each kind, and a way to fill a route in with them."""
    run = f"run-of-{organisation.slug}"
    organisation.report(event(run=run, read=5))
    organisation.run_job()
    organisation.owner.post("models", M1 | {"caching": "none"})
    ids = furnish_loop(organisation) | {
        "keys": organisation.owner.post("keys", {"name": "spare", "role": "viewer"})["id"],
        "consents": organisation.consent()["id"],
        "prices": organisation.owner.post("prices", M1_PRICE)["id"],
    }

    def fill(route, tenant=organisation.slug):
        kind, _, _ = route.removeprefix(f"{T}/").partition("/")
        if route.endswith("undo"):
            kind = "undo"
        return route.format(tenant=tenant, workspace="prod", user="ann", run=run, id=ids.get(kind))

    return fill


def attempt(key, method, url, data):
    """Sends a request, and rolls its changes back."""
    with transaction.atomic():
        has_body = method in ("POST", "PUT")
        response = Api(key).send(method, url, data) if has_body else Api(key).send(method, url, **data)
        transaction.set_rollback(True)
    return response
