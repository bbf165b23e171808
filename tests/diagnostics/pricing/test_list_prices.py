"""The list prices that genai-prices lacks, and what an upgrade does with them."""

from decimal import Decimal
from unittest import mock

import pytest

from diagnostics.storage.models.events import WorkspaceCursor
from diagnostics.tasks import _workspaces_with_work
from holacache.catalog.shipped_prices import ShippedPrices, list_price
from holacache_client.rules.shipped_capabilities import SHIPPED
from tests.clock import TODAY
from tests.organisation import event


def test_the_rows_that_no_source_has_a_price_for():
    assert [
        f"{row.provider} {row.model}" for row in SHIPPED if not list_price(row.provider, row.model, TODAY, None)
    ] == [
        "bedrock openai.gpt-6.3-astra",
        "openrouter anthropic/claude-mythos-5",
        "openrouter anthropic/claude-mythos-5.1",
        "openrouter anthropic/claude-mythos-5.2",
        "openrouter google/gemini-3-pro-preview",
        "openrouter google/gemini-4-carbon",
        "openrouter openai/gpt-5.6-cyber",
        "openrouter openai/gpt-6-cyber",
    ]


@pytest.mark.parametrize(
    ("name", "tier", "rates"),
    [
        ("anthropic claude-opus-5-6[1m]", None, "4 0.2 20 5 8"),
        ("anthropic claude-opus-5-6", "batch", "2 0.1 10 2.5 4"),
        ("vertex claude-sonnet-5-6", None, "2 0.1 10 2.5 4"),
        ("bedrock us.anthropic.claude-opus-5-6", None, "4.4 0.22 22 5.5 8.8"),
        ("azure claude-mythos-5-1", None, "10 0.25 50 12.5 20"),
        ("anthropic claude-mythos-5", None, "10 1 50 12.5 20"),
        ("bedrock global.openai.gpt-6-cyber", None, "20 2 100 25 50"),
        ("openrouter openai/gpt-6.2-sol", None, "2 0.1 10 2.5 5"),
        ("bedrock amazon.nova-pro-v1:0", "flex", "0.4 0.1 1.6"),
        ("bedrock global.amazon.nova-2-lite-v1:0", "priority", "0.525 0.13125 4.375"),
        ("bedrock amazon.nova-lite-v1:0", "flex", "0.06 0.015 0.24"),
    ],
)
def test_input_read_output_and_write_rates(name, tier, rates):
    found = list_price(*name.split(), TODAY, tier).per_million
    assert [found.input, found.read, found.output, *found.cache_write.values()] == list(map(Decimal, rates.split()))


def test_an_upgrade_prices_the_calls_that_had_no_price(acme):
    acme.report(event(uncached=10**6, provider="anthropic", model="claude-opus-5-6"))
    with mock.patch("diagnostics.pricing.book.shipped_prices", return_value=ShippedPrices([], exact=False)):
        assert acme.summary()["unpriced_calls"] == 1
    assert (acme.summary()["unpriced_calls"], _workspaces_with_work()) == (1, [])
    with acme.scope():
        WorkspaceCursor.objects.update(rules_version=0)
    assert len(_workspaces_with_work()) == 1
    assert (acme.summary()["input_cost_usd"], _workspaces_with_work()) == ("4", [])
