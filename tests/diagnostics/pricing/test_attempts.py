"""Claude's replies that are more than one call at one rate: advisors, fallbacks, refusals and US-only inference."""

from decimal import Decimal
from itertools import permutations

import pytest

from tests.organisation import SONNET, event

pytestmark = pytest.mark.any_database


def counts(uncached=0, read=0, write=0, output=0, **fields):
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        "output_tokens": output,
        **fields,
    }


def reply(seconds, usage, **fields):
    return event(seconds, **SONNET | {"session": "s", "usage_format": "anthropic", "usage": usage} | fields)


def cost_by_model(acme):
    groups = acme.summary(group_by="model")["groups"]
    return {group["model"]: Decimal(group["input_cost_usd"]) for group in groups}


def test_each_advisor_is_billed_at_its_own_model_once(acme):
    advisor = {"type": "advisor_message", "model": "claude-opus-4-7"}
    iterations = [counts(1000, type="message"), counts(2000, **advisor), counts(4000, **advisor)]
    sent = reply(0, counts(1000, iterations=iterations))
    assert acme.report(sent) == {"accepted": 1, "duplicates": 0, "rejected": []}
    assert acme.report(sent)["duplicates"] == 1
    assert cost_by_model(acme) == {"claude-sonnet-4-6": Decimal("0.003"), "claude-opus-4-7": Decimal("0.03")}


@pytest.mark.parametrize(("output", "cost"), [(0, "0"), (7, "0.01")], ids=["before any output", "partway"])
def test_a_declined_attempt_is_billed_to_its_own_model_if_at_all(acme, output, cost):
    iterations = [
        counts(1000, output=output, type="message", model="claude-fable-5"),
        counts(1200, output=50, type="fallback_message", model="claude-opus-4-8"),
    ]
    acme.report(reply(0, counts(1200, output=50, iterations=iterations), model="claude-fable-5"))
    assert cost_by_model(acme) == {"claude-fable-5": Decimal(cost), "claude-opus-4-8": Decimal("0.006")}
    assert acme.summary()["unpriced_calls"] == 0


@pytest.mark.parametrize(("first_read", "reasons"), [(9000, {}), (0, {"unexplained": 1})])
def test_summed_iterations_neither_invent_a_loss_nor_hide_one(acme, first_read, reasons):
    written = 9500 - first_read
    iterations = [counts(read=first_read, write=written, type="message"), counts(read=9500, write=300, type="message")]
    summed = counts(read=first_read + 9500, write=written + 300, iterations=iterations)
    acme.report(reply(0, counts(write=9000)), reply(10, summed), reply(20, counts(read=9800, write=100)))
    assert acme.summary()["invalidation_reasons"] == reasons


@pytest.mark.parametrize(
    ("model", "usage", "cost"),
    [
        ("claude-sonnet-4-6", {"inference_geo": "us"}, "0.0033"),
        ("claude-sonnet-4-6", {"inference_geo": "us", "service_tier": "batch"}, "0.00165"),
        ("claude-sonnet-4-6", {"inference_geo": "global"}, "0.003"),
        ("claude-sonnet-4-5-20250929", {"inference_geo": "us"}, "0.003"),
    ],
)
def test_us_only_inference_multiplies_with_the_tier(acme, model, usage, cost):
    acme.report(reply(0, counts(1000, **usage), model=model))
    assert acme.summary()["input_cost_usd"] == cost


def test_us_only_inference_multiplies_a_tenants_own_later_price(acme):
    acme.report(reply(0, counts(1000, inference_geo="us")))
    acme.run_job()
    acme.owner.post("prices", SONNET | {"effective_from": "2026-01-01T00:00:00Z", "per_million": {"input": "2"}})
    assert acme.summary()["input_cost_usd"] == "0.0022"
    assert len(acme.owner.all_of("prices")) == 1


def test_a_call_stays_in_the_run_that_made_it_in_any_order(acme):
    reports = [{"run": "a", "original": True}, {"run": "z"}, {"run": "zz", "source": "otlp"}]
    for number, order in enumerate(permutations(reports)):
        for fields in order:
            acme.report(event(id=f"call-{number}", **{"source": "import"} | fields))
    assert {(stored["run"], stored["source"]) for stored in acme.owner.all_of("events")} == {("a", "import")}
