import json
from decimal import Decimal

import pytest

from tests.organisation import M1_PRICE, SONNET, at, event, faults

MILLION = 10**6


def price(rate, **fields):
    return M1_PRICE | {"per_million": {"input": rate}} | fields


def costs(organisation):
    organisation.run_job()
    return [call["input_cost_usd"] for call in reversed(organisation.owner.all_of("events"))]


def test_the_faults_that_other_products_shipped(acme, shared_data):
    accounting = json.loads((shared_data.parent / "cases/accounting.json").read_text())
    acme.owner.post("prices", accounting["price"])
    assert accounting["cases"]
    for number, case in enumerate(accounting["cases"]):
        acme.report(*case["events"], through=acme.new_workspace(f"w{number}"))
        summary = acme.summary(workspace=f"w{number}")
        for name, expected in case["summary"].items():
            if isinstance(expected, dict):
                assert summary[name].items() >= expected.items(), case["fault"]
            elif isinstance(expected, str):
                assert Decimal(summary[name]) == Decimal(expected), case["fault"]
            else:
                assert summary[name] == expected, case["fault"]


def test_an_exact_ids_price_beats_its_aliass(acme):
    acme.owner.post(
        "models", {"provider": "acme", "model": "acme.m1", "caching": "none", "aliases": ["eu.acme.m1", "us.acme.m1"]}
    )
    acme.owner.post("prices", price("2.2", model="eu.acme.m1"))
    acme.owner.post("prices", price("2", model="acme.m1", effective_from="2026-06-01T00:00:00Z"))
    acme.report(*(event(n, uncached=MILLION, model=f"{region}acme.m1") for n, region in enumerate(("eu.", "us.", ""))))
    assert costs(acme) == ["2.2", "2", "2"]


def test_a_call_keeps_its_price_when_the_price_falls_later(acme):
    acme.owner.post("prices", price("2"))
    acme.report(event(0, uncached=MILLION), event(7 * 86400, uncached=MILLION))
    assert costs(acme) == ["2", "2"]
    cut = acme.owner.post("prices", price("1", effective_from=at(7 * 86400)))
    assert acme.owner.get("summary")["pending"] == 1
    assert costs(acme) == ["2", "1"]
    assert acme.owner.get("events")["results"][0]["price"] == cut["id"]


def test_a_mistake_is_corrected_by_a_later_price_in_small_batches(acme, stranger):
    calls = [event(n // 3, uncached=MILLION) for n in range(20)]
    for organisation in (acme, stranger):
        organisation.owner.post("prices", price("200"))
        organisation.report(*calls)
        organisation.run_job()
    acme.owner.post("prices", price("2"))
    acme.run_job(batch_size=4, batches=3)
    assert 0 < acme.owner.get("summary")["pending"] < 20
    acme.run_job(batch_size=4)
    assert (acme.summary()["input_cost_usd"], stranger.summary()["input_cost_usd"]) == ("40", "4000")


def test_a_tenants_price_beats_the_shipped_one_while_it_is_in_force(acme):
    acme.owner.post("prices", price("1", effective_from=at(10), **SONNET))
    dated = SONNET | {"model": "claude-sonnet-4-6-20260101"}
    acme.report(
        event(0, uncached=MILLION, **SONNET),
        event(10, uncached=MILLION, **SONNET),
        event(11, uncached=MILLION, **dated),
    )
    assert costs(acme) == ["3", "1", "1"]
    (shipped,) = acme.owner.get("prices", origin="shipped")["results"]
    assert acme.owner.get(f"prices/{shipped['id']}") == shipped
    assert shipped["source"].startswith("genai-prices")


def test_a_price_may_be_limited_to_a_service_tier(acme):
    acme.owner.post("prices", price("1", service_tier="batch"))
    acme.owner.post("prices", price("2"))
    acme.report(*(event(n, uncached=MILLION, service_tier=tier) for n, tier in enumerate(("batch", "standard", None))))
    assert costs(acme) == ["1", "2", "2"]


def test_a_write_takes_its_reported_ttl_then_the_events_then_the_shortest(acme):
    acme.owner.post("prices", M1_PRICE)
    acme.owner.post("prices", price("2", model="no-write-rate"))
    half_reported = {"cache_write": MILLION, "cache_write_by_ttl": {"300": MILLION // 2}}
    acme.report(
        event(0, write=MILLION),
        event(1, write=MILLION, ttl_seconds=3600),
        event(2, usage=half_reported, ttl_seconds=3600),
        event(3, write=MILLION, ttl_seconds=3600, model="no-write-rate"),
        event(4, write=MILLION, ttl_seconds=43200),
    )
    assert costs(acme) == ["2.5", "4", "3.25", "2", None]
    assert (acme.summary()["savings_usd"], acme.summary()["unpriced_calls"]) == ("-3.75", 1)


def test_only_hits_misses_and_bypasses_have_an_input_cost(acme):
    acme.owner.post("prices", M1_PRICE)
    acme.report(event(read=5, status="failed"), event(read=5, status="cancelled"), event(usage={"uncached": 90}))
    summary = acme.summary()
    assert (summary["input_cost_usd"], summary["savings_usd"], summary["unpriced_calls"]) == (None, None, 0)
    assert (summary["rates"], summary["cached_token_share"]) == ({"hit": None, "miss": None, "bypass": None}, 1)

    acme.report(event(uncached=MILLION, bypass_reason="size"))
    summary = acme.summary()
    assert (summary["input_cost_usd"], summary["savings_usd"], summary["bypass_reasons"]) == ("2", "0", {"size": 1})


def test_money_keeps_every_digit(acme):
    acme.owner.post("prices", price("999999999.000000000000000001"))
    acme.report(*(event(uncached=2**31 - 1) for _ in range(3)))
    exact = 3 * (2**31 - 1) * 999999999000000000000000001
    assert acme.summary()["input_cost_usd"] == f"{exact // 10**24}.{exact % 10**24:024}"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"per_million": {"input": "-1"}}, "per_million.input"),
        ({"per_million": {"input": "NaN"}}, "per_million.input"),
        ({"per_million": {"input": "1,5"}}, "per_million.input"),
        ({"per_million": {"output": "1"}}, "per_million.input"),
        ({"per_million": {"input": 1, "cache_write": "2"}}, "per_million.cache_write"),
        ({"per_million": {"input": 0.1, "cache_write": {"5m": "2"}}}, "per_million.cache_write"),
        ({"tiers": [{"above_input_tokens": 1, "per_million": {"input": "x"}}]}, "tiers[0].per_million.input"),
        ({"tiers": [{"above_input_tokens": 1, "per_million": {"input": "1"}}] * 2}, "tiers"),
        ({"effective_from": "01/02/2026"}, "effective_from"),
    ],
)
def test_a_bad_price_is_refused(acme, fields, field):
    assert list(faults(acme.owner.send("POST", "prices", M1_PRICE | fields))) == [field]


@pytest.mark.parametrize(
    ("provider", "model", "tokens", "cost"),
    [
        ("openrouter", "google/gemini-3.1-pro-preview", {"write": 100_000}, "0.2375"),
        ("openrouter", "anthropic/claude-3.7-sonnet", {"read": 100_000}, "0.03"),
        ("bedrock", "anthropic.claude-sonnet-4-5", {"read": 100_000}, "0.033"),
    ],
)
def test_list_prices_that_the_library_has_only_in_part(acme, provider, model, tokens, cost):
    acme.report(event(provider=provider, model=model, **tokens))
    assert acme.summary()["input_cost_usd"] == cost


def test_a_price_for_one_alias_serves_the_row_and_its_other_aliases(acme):
    acme.owner.post("models", {"provider": "acme", "model": "m1", "caching": "none", "aliases": ["m1-a", "m1-b"]})
    acme.owner.post("prices", M1_PRICE | {"model": "m1-a"})
    acme.report(event(uncached=10**6), event(uncached=10**6, model="m1-b"))
    assert acme.summary()["input_cost_usd"] == "4"


def test_a_tiny_rate_can_be_sent_back_as_listed(acme):
    listed = acme.owner.post("prices", M1_PRICE | {"per_million": {"input": "0.0000001"}})["per_million"]
    assert acme.owner.post("prices", M1_PRICE | {"per_million": listed})["per_million"] == listed
