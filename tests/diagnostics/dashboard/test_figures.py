"""What the overview, the runs, the model cards and the fleet say."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.diagnostics.dashboard.pages import table
from tests.organisation import M1_PRICE, SONNET, event

MILLION = 10**6


def ago(**delta):
    return (datetime.now(UTC) - timedelta(**delta)).isoformat()


@pytest.fixture
def owner(acme):
    acme.owner.post("prices", M1_PRICE | {"effective_from": "2020-01-01T00:00:00Z"})
    return acme.member("owner")


def test_the_headlines_and_their_change(acme, owner):
    acme.report(event(read=MILLION, time=ago(days=9)), event(write=MILLION, time=ago(days=9)))
    acme.report(event(read=2 * MILLION, time=ago(days=2)))
    acme.run_job()
    page = owner.read("", period="7d")
    assert "Caching saved an estimated $3.60 in the last 7 days, 90% of the input bill." in page
    assert "Net savings (est.) $3.60 ▲ up, which is good, by 176.9%" in page
    assert "Input cost $0.40 ▼ down, which is good, by 85.2%" in page
    assert "Miss rate 0.0% ▼ down, which is good, by 50.0 pts" in page


def test_losses_and_gaps_in_the_figures_are_stated(acme, owner):
    acme.report(*(event(seconds, write=MILLION, agent="mira", session="s", ttl_seconds=300) for seconds in (0, 400)))
    acme.report(event(read=5, model="m2"), event(usage=None), event(uncached=0, bypass_reason="retention"))
    acme.run_job()
    acme.report(event())
    page = owner.read("", period="all")
    for words in (
        "Caching cost an estimated $1.00 more than it saved",
        "mira paid $1.00 more than with no caching. Main cause: the cache expired.",
        "No price: cost and savings leave out 1 call, all of them to m2.",
        "the rates leave out 1 call",
        "have yet to take in 1 call. The job is",
        "No consent Grant a consent that covers the retention. 1",
        "The cache expired Pauses outlast the TTL. Try a longer one. 1 $2.30",
    ):
        assert words in page
    assert "1 call · 1 miss." in owner.read("", period="all", reason="expired")
    assert "2 calls · 2 miss." in owner.read("", period="all", agent="mira")


@pytest.mark.parametrize(("zone", "day"), [("UTC", "01"), ("Pacific/Honolulu", "01"), ("Pacific/Kiritimati", "02")])
def test_days_are_the_viewers(acme, owner, zone, day):
    acme.report(event(read=1))
    acme.run_job()
    owner.cookies["holacache_zone"] = zone
    rows = table(owner.get("", {"first": "2026-11-28", "last": "2026-12-04", "csv": "periods"}))
    assert [row["Start"][:16] for row in rows] == [f"2026-12-{day}T00:00"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [({"first": "1/2/26"}, "must be a date"), ({"first": "2026-02-01", "last": "2026-01-01"}, "must be in order")],
)
def test_a_bad_filter_is_explained(acme, owner, query, cause):
    response = owner.get("", query)
    assert (response.status_code, cause in response.text) == (400, True)


def test_a_run_shows_pauses_and_where_the_prefix_broke(acme, owner):
    names = {"run": "r", "session": "s", "ttl_seconds": 300}
    acme.report(event(write=5000, **names), event(60, read=5000, write=100, uncached=7, **names))
    acme.report(event(660, read=2000, write=3100, **names))
    acme.run_job()
    page = owner.read("runs/timeline", run="r")
    assert "after 1 min 5,000 read · 100 written · 7 uncached" in page
    assert "after 10 min" in page
    assert "The prefix broke after 2,000 tokens, and 3,100 tokens were lost: the cache expired." in page


def test_a_card_shows_the_latest_call_whatever_the_order_of_arrival(acme, owner):
    acme.report(event(900, write=9, prefix_tokens=4321, invalidation_reason="tools", **SONNET))
    acme.run_job()
    acme.report(event(read=9, prefix_tokens=1, invalidation_reason="history", **SONNET))
    acme.run_job()
    page = owner.read("models")
    for words in ("Consent Missing", "Latest result Miss", "Tools changed", "About 4,321 tokens", "Give consent"):
        assert words in page


def test_a_missing_price_is_added_from_the_card(acme, owner):
    acme.report(event(read=MILLION, model="m2"))
    acme.run_job()
    assert "Add a price" in owner.read("models")
    fields = {"provider": "acme", "model": "m2", "input": "1", "cache_read": "0.075"}
    assert "with a decimal point" in owner.submit("settings/prices/new", **fields, cache_write="5m=1,25")
    owner.submit("settings/prices/new", **fields)
    assert "$1.00 input, $0.075 read" in owner.read("models")
    assert acme.summary()["savings_usd"] == "0.925"


def test_deleting_a_model_says_first_what_goes(acme, owner):
    acme.owner.put("workspaces/prod/policy", {"models": {"acme/m1": {"expected_reuses": 3}}})
    acme.report(event(), event(), event(model="m2"))
    page = owner.read("models/delete", provider="acme", model="m1")
    assert "deletes 2 events of m1 in prod" in page
    assert "Policy entries that go: models.acme/m1" in page
    assert acme.summary()["calls"] == 3
    owner.submit("models/delete?provider=acme&model=m1")
    assert acme.summary()["calls"] == 1


def test_stale_and_silent_agents_come_first(acme, owner):
    revision = acme.agent.get("policy")["revision"]
    acme.report(
        event(agent="fine", time=ago(minutes=1), policy_revision=revision),
        event(agent="importer", time=ago(minutes=1)),
        event(agent="behind", time=ago(minutes=2), policy_revision=revision - 1),
        event(agent="gone", time=ago(days=2), policy_revision=revision),
    )
    acme.run_job()
    assert [(row["Agent"], row["State"]) for row in table(owner.get("fleet", {"csv": "agents"}))] == [
        ("gone", "Silent"),
        ("behind", "Stale"),
        ("fine", "Current"),
        ("importer", "Reports only"),
    ]


def test_a_keys_last_use_is_shown(acme, owner):
    def last_uses():
        return {row["Role"]: bool(row["Last used"]) for row in table(owner.get("settings/keys", {"csv": "keys"}))}

    assert last_uses() == {"owner": True, "agent": False}
    acme.agent.get("policy")
    assert last_uses() == {"owner": True, "agent": True}


def test_a_card_lists_the_agents_that_differ(acme, owner):
    acme.consent(max_retention_seconds=300)
    agents = {
        "mira": {"defaults": {"mode": "automatic"}},
        "vega": {"defaults": {"mode": "expert", "ttl_seconds": 3600}},
    }
    acme.owner.put("policy", {"agents": agents})
    acme.report(*(event(agent=name, **SONNET) for name in ("mira", "vega", "other")))
    acme.run_job()
    page = owner.read("models")
    for words in ("Caching for 1 of 3", "Except mira : automatic, 5 min", "Except vega : expert, but no consent"):
        assert words in page
    assert "Missing for 1 of 3 seats · kept up to 1 h" in page


@pytest.mark.parametrize(("provider", "retention"), [("openai", "86400"), ("anthropic", "300"), ("google", "any")])
def test_a_consent_starts_from_its_own_providers_terms(owner, provider, retention):
    form = owner.post("settings/consents/new", {"provider": provider.title()}, follow=True).context["form"]
    assert form.initial["max_retention_seconds"] == retention
    assert provider.replace("anthropic", "claude") in form.initial["notice_url"]


def test_a_price_that_a_later_one_hides_says_so(acme, owner):
    assert "where a later one starts" in owner.submit("settings/prices/new", provider="Acme", model="m1", input="1")


def test_a_pause_is_from_the_sessions_previous_call_to_any_model(acme, owner):
    acme.report(*(event(at, run="r", session="s", model=model) for at, model in ((0, "m1"), (600, "m2"), (660, "m1"))))
    rows = table(owner.get("runs/timeline", {"run": "r", "csv": "calls"}))
    assert [row["Pause"] for row in rows] == ["", "600", "60"]


def test_all_time_has_the_same_days_as_any_period(acme, owner):
    acme.report(*(event(read=1, time=ago(hours=hours)) for hours in range(30, 200, 7)))
    acme.run_job()
    owner.cookies["holacache_zone"] = "America/Los_Angeles"
    assert table(owner.get("", {"period": "all", "csv": "periods"})) == table(owner.get("", {"csv": "periods"}))
