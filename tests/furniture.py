"""One piece of advice in each state, a replay, an alert and a destination, for tests that walk every route or table."""

from unittest import mock

from diagnostics.advice.services import find_advice
from diagnostics.alerts.services import check_alerts
from diagnostics.autopilot.record import ACTOR_NAME, record_step
from tenants.ledger.changes import Actor, audited_change
from tests.diagnostics.fleets import conversation
from tests.otlp import JSON, Exporter, log


def furnish_loop(organisation, number=1):
    owner = organisation.owner
    organisation.consent()
    with mock.patch("diagnostics.advice.review.FEWEST_CALLS", 3):
        organisation.report(
            *(each for seat in "ab" for each in conversation(600, 3, seat=f"{seat}{number}", agent="a1", team="t"))
        )
        items = [each for each in owner.post("advice/refresh")["results"] if each["kind"] == "longer_ttl"]
    open_id, applied_id = (each["id"] for each in items if each["seat"].endswith(str(number)))
    owner.post(f"advice/{applied_id}/apply")
    furnish_autopilot(organisation, applied_id)
    channel = owner.post("alert-channels", {"kind": "slack", "address": "https://hooks.example/x"})["id"]
    owner.post(f"alert-channels/{channel}/test")
    organisation.report(conversation(1, 1, model="unpriced", agent="a1")[0])
    organisation.run_job()
    organisation.report(conversation(1, 1, agent="a1")[0])
    with mock.patch("diagnostics.pipeline.classifier.ConsentClassifier.classify", side_effect=ValueError):
        organisation.run_job()
    with organisation.scope():
        check_alerts(organisation.id)
    start = {"event.name": "codex.conversation_starts", "conversation.id": "c", "provider_name": "Azure"}
    Exporter(organisation.agent.key, JSON).send("logs", log(start), log({"acme.prompt_tokens": 5}))
    replay = owner.post("replays", {"settings": {}})["id"]
    budget = furnish_spend(organisation)
    return {
        "budgets": budget,
        "advice": open_id,
        "undo": applied_id,
        "alerts": channel,
        "alert-channels": channel,
        "replays": replay,
    }


def furnish_autopilot(organisation, applied_id):
    """A switch, and a step."""
    organisation.owner.put("workspaces/prod/autopilot", {"enabled": False, "settings": ["keep_alive_seconds"]})
    with organisation.scope(), audited_change(Actor(organisation.id, ACTOR_NAME)) as change:
        before, after = ({"ttl_seconds": ttl, "keep_alive_seconds": 0} for ttl in (300, 3600))
        record_step(change, find_advice(applied_id), "applied", before, after, "It saves money.")


def furnish_spend(organisation):
    """Returns the id of its one budget."""
    owner = organisation.owner
    day = {"day": "2026-12-01", "is_closed": True, "models": [{"model": "m1", "cache_write": {"3600": 5}}]}
    owner.put("provider-usage", {"provider": "acme", "days": [day]})
    owner.post("discounts", {"provider": "openai", "percent": "10", "effective_from": "2026-01-01"})
    owner.ok("DELETE", "users/gone")
    budgets = owner.all_of("budgets") or [owner.post("budgets", {"monthly_usd": "1000"})]
    return budgets[0]["id"]
