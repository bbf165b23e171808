"""A page says what is so, and an error says its cause in plain words."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from tenants.policy.yaml_text import from_yaml
from tests.diagnostics.dashboard.pages import table
from tests.diagnostics.fleets import conversation
from tests.organisation import SONNET, event, words_of

pytestmark = pytest.mark.any_database
ON = {"defaults": {"mode": "automatic", "share_instructions": True}}


@pytest.fixture
def owner(acme):
    return acme.member("owner")


def now(**fields):
    return event(time=timezone.now().isoformat(), **SONNET | fields)


@pytest.mark.parametrize(
    ("provider", "model", "warning"),
    [
        ("antropic", "", "Did you mean anthropic?"),
        ("gemini", "", "Did you mean google?"),
        ("anthropic", "Sonnet", "no model “Sonnet”"),
        ("openai", "", "cache under this consent"),
    ],
)
def test_a_consent_that_covers_less_than_it_seems_says_so(acme, owner, provider, model, warning):
    assert warning in owner.submit(
        f"settings/consents/new?provider={provider}", max_retention_seconds=3600, model=model
    )
    assert warning in acme.consent(provider, model=model or None)["warning"]
    assert "warning" not in acme.consent()


def test_saving_names_what_a_workspace_overrides_and_what_no_consent_covers(acme, owner):
    acme.consent()
    acme.consent("openai")
    acme.owner.put(
        "workspaces/prod/policy", {"defaults": {"ttl_seconds": 300}, "agents": {"a": {"defaults": {"mode": "off"}}}}
    )
    page = owner.submit("policy/edit", based_on="0", mode="automatic", ttl_seconds="3600")
    assert "“TTL” for all agents is overridden by the policy of the workspace prod, for all agents" in page
    assert "“Mode” for all agents is overridden by the policy of the workspace prod, for a." in page
    assert "caches nothing on openai/" in page


def test_a_price_warns_of_a_missing_rate_and_of_a_future_start(acme, owner):
    acme.report(now(write=5, ttl_seconds=3600))
    page = owner.submit("settings/prices/new", **SONNET, input="1", cache_write="5m=2", effective_from="2999-01-01")
    assert "no write rate for 1 h" in page
    assert "starts in the future" in page
    assert "Write must" in owner.submit("settings/prices/new", **SONNET, input="1", cache_write="5m=x")


def test_an_entry_for_an_unlisted_seat_turns_nothing_on_and_can_be_removed(acme, owner):
    acme.consent()
    policy = ON | {"agents": {"a": {"unlisted_seats": "off"}}}
    revision = acme.owner.put("policy", policy)["revision"]
    owner.submit("policy/edit?agent=a&seat=s&target=anthropic/claude-haiku-4-5", based_on=revision, mode="disabled")
    assert acme.decide(agent="a", seat="s")["mode"] == "off"
    review = owner.get("policy/yaml", {"remove": "settings", "agent": "a", "seat": "s"}).context
    owner.submit("policy/yaml", text=review["text"], based_on=review["based_on"], step="save")
    assert acme.owner.get("policy") == policy


def test_expert_with_no_breakpoints_is_not_called_cached(acme, owner):
    acme.consent()
    acme.owner.put("policy", {"defaults": {"mode": "expert", "share_instructions": True}})
    assert "Not cached" in owner.read("policy/why", **SONNET)
    first_steps = owner.read("")
    assert (first_steps.count("Done"), "no layer names any breakpoints" in first_steps) == (1, True)


def test_a_step_is_done_only_if_a_call_would_cache(acme, owner):
    acme.owner.put("policy", ON)
    acme.consent("antropic")
    page = owner.read("")
    assert ("Done" in page, '"cache_read": 0' in page) == (False, True)
    acme.consent()
    assert owner.read("").count("Done") == 2


def test_an_imported_model_that_hits_is_caching(acme, owner):
    acme.report(now(read=5))
    acme.run_job()
    assert "Caching outside the policy" in owner.read("models")


def test_the_fleet_goes_by_each_seat_and_by_what_concerns_it(acme, owner):
    def states(*events):
        acme.report(*events)
        acme.run_job()
        return {
            row["Agent"]: (row["State"], row.get("State: note", "")) for row in table(owner.get("fleet?csv=agents"))
        }

    revision = acme.owner.put("policy", ON)["revision"]
    calls = [now(agent=agent, seat=seat, policy_revision=revision) for agent, seat in ("as", "at", "bs")]
    acme.consent("openai")
    acme.consent(model="claude-haiku-4-5")
    acme.owner.put("policy", ON | {"agents": {"a": {"seats": {"s": {"mode": "off"}}}}})
    assert states(*calls) == {"a": ("Stale", "s"), "b": ("Current", "")}
    lost = event(time=(timezone.now() - timedelta(hours=1)).isoformat(), agent="b", seat="t")
    assert states(lost | {"bypass_reason": "policy_unavailable"})["b"] == ("No policy", "t")
    acme.consent()
    assert states(now(agent="c", policy_revision=revision))["c"] == ("Stale", "")


def test_advice_for_a_consent_goes_once_it_is_given(acme):
    acme.consent(max_retention_seconds=300)
    acme.report(*conversation(600, agent="a", seat="s"))
    assert "missing_consent" in [item["kind"] for item in acme.owner.post("advice/refresh")["results"]]
    acme.consent()
    advice = acme.owner.get("advice")
    assert "missing_consent" not in [item["kind"] for item in advice["results"]]
    assert advice["is_refreshing"]


def test_what_if_says_when_its_figure_is_for_no_caching_or_leaves_calls_out(acme, owner):
    acme.report(*conversation(600, 5, agent="a"), *conversation(600, 5, agent="b", model="claude-haiku-4-5"))
    acme.run_job()
    refused = "would go uncached, because no consent covers that"
    assert refused in owner.read("advice/what-if", ttl_seconds=3600, assume_consent="false")
    price = {"effective_from": "2020-01-01", "per_million": {"input": "1", "cache_write": {"300": "2"}}}
    acme.owner.post("prices", SONNET | price)
    acme.run_job()
    page = owner.read("advice/what-if", ttl_seconds=3600, assume_consent="true")
    assert (refused in page, "more on 5 calls" in page, "Left out: 5 calls" in page) == (False, True, True)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL plans for the size of the table.")
def test_the_overview_reads_only_the_findings_that_are_violations(acme, owner):
    plans = []

    def explain(execute, sql, parameters, *rest):
        # With the parameters bound, which is what decides whether a partial index can be used.
        if sql.startswith("SELECT") and 'FROM "diagnostics_finding"' in sql:
            plans.append(str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall()))
        return execute(sql, parameters, *rest)

    acme.consent(max_retention_seconds=300)
    acme.report(now(read=10**6, ttl_seconds=3600))
    acme.run_job()
    with connection.execute_wrapper(explain):
        assert "1 call went beyond consent." in owner.read("")
    assert plans
    assert all("USING INDEX finding_violation" in plan for plan in plans)


def test_attention_is_ranked_by_money_after_violations_and_follows_the_filters(acme, owner):
    def top(**query):
        return [notice.text for notice in owner.get("", query).context["top_notices"]]

    acme.consent(max_retention_seconds=300)
    losers = [
        now(agent=agent, write=tokens, ttl_seconds=300)
        for agent, tokens in zip("abc", (10**5, 10**7, 10**6), strict=True)
    ]
    acme.report(*losers, now(agent="d", read=10**6, ttl_seconds=3600))
    acme.run_job()
    assert top() == [
        "1 call went beyond consent.",
        "b paid $7.50 more than with no caching.",
        "c paid $0.75 more than with no caching.",
    ]
    assert top(agent="c") == ["c paid $0.75 more than with no caching."]
    assert top(first="2020-01-01", last="2020-01-02") == []


def test_old_calls_are_pointed_to(acme, owner):
    acme.report(now(read=5), event(time="2025-06-01T00:00:00Z"))
    acme.run_job()
    assert "Include 1 earlier call" in owner.read("")


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ({"first": "2026-05-02", "last": "2026-05-01"}, "The last day is before the first"),
        ({"workspace": "gone"}, "Workspace does not exist."),
        ({"workspace": "gone", "period": "9y"}, "Period must be"),
    ],
)
@pytest.mark.parametrize("path", ["", "runs", "advice", "compliance"])
def test_a_bad_filter_is_named_on_the_page_itself(owner, path, query, error):
    page = words_of(owner.get(path, query))
    assert error in page
    assert "The page is shown without it" in page


def test_a_form_never_acts_on_another_workspace_than_it_names(owner):
    response = owner.post("settings/workspaces/delete?workspace=gone", {"name": "prod"})
    assert (response.status_code, "Workspace does not exist" in words_of(response)) == (404, True)


def test_the_last_day_of_time_shows_east_of_greenwich(acme, owner):
    end = {"expires_at": "9999-12-31T23:59:59Z"}
    consent = acme.consent(**end)
    key = acme.owner.post("keys", {"name": "n", "role": "viewer"} | end)
    owner.cookies["holacache_zone"] = "Europe/Berlin"
    for path in ("settings/consents", "settings/keys", "compliance", f"settings/keys/{key['id']}/rotate"):
        assert "31 Dec 9999, 23:59 UTC" in owner.read(path)
    assert "all models of anthropic, in all workspaces" in owner.read(f"settings/consents/{consent['id']}/revoke")


def test_a_tenant_key_needs_no_workspace(acme, owner):
    acme.owner.ok("DELETE", "workspaces/prod")
    assert "Your new key" in owner.submit("settings/keys/new", name="n", role="admin")


@pytest.mark.parametrize(
    "text",
    [
        'defaults:\n  mode: "off\n  sharing: session\n\n\nagents: {}\n',
        'defaults:\n  mode: "off\n  sharing: session\n  strategy: "within_run"\n',
        "defaults:\n  breakpoints: [tools\n\n\nagents: {}\n",
        "defaults:\n  mode: 'off\n\n\n",
    ],
)
def test_what_is_not_closed_is_reported_where_it_opens(text):
    _, (error,) = from_yaml(text, may_lock=True)
    assert error.line == 2
