import pytest

from diagnostics.catalog.services import deletion
from diagnostics.pipeline import erasure
from diagnostics.pipeline.recount import corrections
from diagnostics.storage.models.events import EventRow
from tenants.models import Workspace
from tests.organisation import M1_PRICE, SONNET, event, unzipped

TARGET = "anthropic/claude-sonnet-4-6"
AUTOMATIC = {"defaults": {"mode": "automatic"}}


def delete(acme):
    return acme.owner.ok("DELETE", "workspaces/prod/models", **SONNET)


def test_only_that_model_in_that_workspace_goes_and_it_stays_gone(acme, stranger):
    other = {"provider": "anthropic", "model": "claude-opus-4-6", "session": "s"}
    calls = [event(0, write=10, **other), event(1, write=5000, session="s", **SONNET), event(2, read=10, **other)]
    for agent in (acme.agent, acme.new_workspace("dev"), stranger.agent):
        acme.report(*calls, through=agent)
    assert acme.summary(workspace="prod")["invalidation_reasons"] == {"model": 2}
    acme.report(event(3, **SONNET))

    assert delete(acme)["events"] == 2
    assert acme.report(calls[1] | {"usage": {"output": 99}})["duplicates"] == 1
    summary = acme.summary(workspace="prod", group_by="model")
    assert ([group["model"] for group in summary["groups"]], summary["invalidation_reasons"]) == (
        ["claude-opus-4-6"],
        {"model": 1},
    )
    # The other model's loss stays, also when the job looks at its call again.
    acme.owner.post("prices", M1_PRICE | {"provider": "anthropic", "model": "claude-opus-4-6"})
    acme.report(calls[2] | {"latency_ms": 1})
    assert acme.summary(workspace="prod")["invalidation_reasons"] == {"model": 1}
    assert len(acme.owner.get("events", workspace="prod")["results"]) == 2
    assert (acme.summary(workspace="dev")["calls"], stranger.summary()["calls"]) == (3, 3)
    acme.report(event(4, **SONNET))
    assert acme.summary(workspace="prod", **SONNET)["calls"] == 1


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("tenant_policy", "entry", "left"),
    [
        ({}, {"mode": "automatic", "ttl_seconds": 300}, None),
        (AUTOMATIC, {"sharing": "workspace"}, None),
        (AUTOMATIC, {"mode": "off", "sharing": "workspace"}, {"mode": "off"}),
        ({}, {"mode": "disabled"}, {"mode": "disabled"}),
        (AUTOMATIC, {"min_prefix_tokens": 10**6}, {"min_prefix_tokens": 10**6}),
        ({"defaults": {"mode": "automatic", "sharing": "workspace"}}, {"sharing": "session"}, {"sharing": "session"}),
        (AUTOMATIC, {"expected_reuses": 0}, {"expected_reuses": 0}),
        (AUTOMATIC, {"ttl_seconds": 3600}, {"ttl_seconds": 3600}),
        ({"agents": {"mira": {"seats": {"critic": {"mode": "automatic"}}}}}, {"mode": "off"}, {"mode": "off"}),
    ],
)
def test_policy_entries_go_unless_that_would_turn_caching_on(acme, tenant_policy, entry, left):
    acme.consent(max_retention_seconds=300)
    acme.owner.put("policy", tenant_policy)
    others = {"anthropic/*": {"strategy": "within_run"}, "anthropic/claude-opus-4-6": {"mode": "off"}}
    acme.owner.put("workspaces/prod/policy", {"models": others | {TARGET: entry}})
    answer = delete(acme)
    assert acme.owner.get("workspaces/prod/policy") == {"models": others | ({TARGET: left} if left else {})}
    assert answer["policy_entries_kept" if left else "policy_entries_removed"] == [f"models.{TARGET}"]


@pytest.mark.any_database
@pytest.mark.parametrize("mode", [{"mode": "automatic"}, {}], ids=["caching is on", "caching may be turned on later"])
@pytest.mark.parametrize(
    ("inherited", "entry"),
    [
        ({"share_instructions": True}, {"share_instructions": False}),
        ({}, {"strategy": "within_run"}),
        ({"sharing": "principal"}, {"sharing": "session"}),
        ({"ttl_seconds": 3600}, {"ttl_seconds": 300}),
        ({}, {"caller_markers": "replace"}),
        ({}, {"expected_reuses": 0}),
        ({"mode": "automatic"}, {"mode": "expert", "breakpoints": ["system"]}),
        ({"mode": "expert", "breakpoints": ["system", "turn.1"]}, {"breakpoints": ["system"]}),
    ],
    ids=str,
)
def test_an_entry_that_narrows_anything_stays(acme, mode, inherited, entry):
    acme.consent()
    acme.owner.put("policy", {"defaults": mode | inherited})
    acme.owner.put("workspaces/prod/policy", {"models": {TARGET: entry}})
    before = acme.decide()
    assert delete(acme)["policy_entries_kept"] == [f"models.{TARGET}"]
    assert acme.decide() == before


def test_entries_by_other_names_and_in_seats_go_too(acme):
    seat = {"strategy": "within_run", "models": {f"{TARGET}[1m]": {"sharing": "workspace"}}}
    acme.owner.put("workspaces/prod/policy", {"agents": {"mira": {"seats": {"critic": seat}}}})
    delete(acme)
    assert acme.owner.get("workspaces/prod/policy") == {
        "agents": {"mira": {"seats": {"critic": {"strategy": "within_run"}}}}
    }


def test_a_rows_id_takes_every_name_and_another_name_only_itself(acme):
    names = [SONNET["model"] + ending for ending in ("", "[1m]", "-20260101")]
    acme.report(*(event(**SONNET | {"model": name}) for name in names))
    assert acme.owner.ok("DELETE", "workspaces/prod/models", **SONNET | {"model": names[1]})["events"] == 1
    assert delete(acme)["events"] == 2


def test_a_large_model_is_hidden_at_once_and_erased_in_batches(acme, stranger, monkeypatch):
    monkeypatch.setattr(erasure, "_BATCH_SIZE", 3)
    monkeypatch.setattr(deletion, "SECONDS_IN_A_REQUEST", 0)
    kept = [event(3000 * number, read=5, run="r") for number in range(5)]
    doomed = [event(3000 * number, write=7, run=f"r{number % 2 or ''}", **SONNET) for number in range(20)]
    later = event(1, read=9, **SONNET)
    stranger.report(*kept, later)
    acme.report(*kept, *doomed)
    acme.run_job()

    def what_shows(tenant):
        tenant.run_job()
        reports = [tenant.owner.get(path) for path in ("summary", "timeseries", "runs", "events")]
        return reports, unzipped(tenant.owner.download("export"))["events/prod.jsonl"]

    def stored():
        with acme.scope():
            return EventRow.objects.count(), list(corrections(Workspace.objects.get()))

    assert delete(acme)["events"] == 20
    assert stored()[0] > 20
    assert acme.report(doomed[-1] | {"latency_ms": 1}, later)["accepted"] == 1
    hidden = what_shows(acme)
    assert hidden[0][:3] == what_shows(stranger)[0][:3]
    assert (len(hidden[0][3]["results"]), len(hidden[1].splitlines())) == (6, 6)
    acme.purge()
    assert (stored(), what_shows(acme)) == ((6, []), hidden)
