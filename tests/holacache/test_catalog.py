from datetime import UTC, datetime
from decimal import Decimal

import pytest

from holacache.catalog.shipped_prices import list_price
from holacache_client.rules.shipped_capabilities import SHIPPED, SHIPPED_CATALOG

PRICED_AT = datetime(2026, 12, 25, 12, tzinfo=UTC)
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/"


def test_every_provider_has_rows_with_a_source_and_a_date():
    providers = {"anthropic", "openai", "google", "bedrock", "vertex", "azure", "openrouter", "deepseek"}
    assert {row.provider for row in SHIPPED} == providers
    assert all(row.source and row.as_of and row.policy_url.startswith("https://") for row in SHIPPED)
    assert all(row.default_ttl_seconds in row.ttl_seconds for row in SHIPPED if row.ttl_seconds)


def test_no_name_belongs_to_two_rows():
    names = [(row.provider, name) for row in SHIPPED for name in (row.model, *row.aliases)]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    ("provider", "sent", "model", "minimum", "input_rate"),
    [
        ("anthropic", "claude-sonnet-4-5-20250929", "claude-sonnet-4-5", 1024, "3"),
        ("anthropic", "claude-opus-4-6[1m]", "claude-opus-4-6", 4096, "5"),
        ("anthropic", "anthropic/claude-opus-5-5", "claude-opus-5-5", 512, "4"),
        ("bedrock", "global.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic.claude-sonnet-4-5", 1024, "3"),
        ("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic.claude-sonnet-4-5", 1024, "3.3"),
        ("bedrock", ARN + "us.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic.claude-haiku-4-5", 4096, "1.1"),
        ("bedrock", "us.amazon.nova-pro-v1:0", "amazon.nova-pro", 1024, "0.8"),
        ("vertex", "claude-sonnet-4-5@20250929", "claude-sonnet-4-5", 1024, "3"),
        ("vertex", "publishers/google/models/gemini-2.5-pro", "gemini-2.5-pro", 2048, "1.25"),
        ("google", "gemini-2.5-pro", "gemini-2.5-pro", 2048, "0.75"),
        ("google", "models/gemini-3.8-flash", "gemini-3.8-flash", 4096, "0.75"),
        ("openai", "gpt-5.6", "gpt-5.6-sol", 1024, "5"),
        ("openai", "gpt-4o-2024-08-06", "gpt-4o", 1024, "2.5"),
        ("azure", "gpt-4.1", "gpt-4.1", 1024, "2"),
        ("openrouter", "anthropic/claude-sonnet-4.6", "anthropic/claude-sonnet-4.6", 1024, "3"),
        ("deepseek", "deepseek-v4-pro", "deepseek-v4-pro", 1024, "0.66"),
    ],
)
def test_the_ids_that_people_send_find_their_row_and_price(provider, sent, model, minimum, input_rate):
    row = SHIPPED_CATALOG.find(provider, sent)
    assert (row.model, row.min_prefix_tokens) == (model, minimum)
    assert list_price(provider, sent, PRICED_AT, None).per_million.input == Decimal(input_rate)


@pytest.mark.parametrize(
    ("provider", "model", "time", "service_tier", "rates"),
    [
        ("anthropic", "claude-fable-5-2", "2026-12-25T12:00Z", "standard", ("8", "0.2", {300: "10", 3600: "16"})),
        ("anthropic", "claude-sonnet-4-6", "2026-12-25T12:00Z", "batch", ("1.5", "0.15", {300: "1.875", 3600: "3"})),
        ("openrouter", "anthropic/claude-opus-5.5", "2026-12-25T12:00Z", None, ("4", "0.2", {300: "5", 3600: "8"})),
        ("openai", "gpt-6.2-astra", "2026-12-25T12:00Z", None, ("8", "0.4", {1800: "10", 43200: "20"})),
        ("openai", "gpt-5.6-sol", "2026-10-01T12:00Z", None, ("4", "0.4", {1800: "5", 43200: "10"})),
        ("openai", "gpt-5.5", "2026-12-25T12:00Z", "default", ("5", "0.5", {})),
        ("google", "gemini-3.8-flash", "2027-01-01T00:00Z", None, ("1.5", "0.15", {})),
        ("google", "gemini-3.8-flash", "2026-12-25T12:00Z", "priority", ("1.35", "0.135", {})),
        ("google", "gemini-3.1-pro-preview", "2026-06-01T12:00Z", "batch", ("1", "0.2", {})),
        ("deepseek", "deepseek-v4-pro", "2026-12-25T02:00Z", None, ("1.32", "0.044", {})),
        ("deepseek", "deepseek-v4-pro", "2026-12-26T02:00Z", None, ("0.66", "0.022", {})),
    ],
)
def test_list_prices(provider, model, time, service_tier, rates):
    found = list_price(provider, model, datetime.fromisoformat(time), service_tier).per_million
    plain, read, writes = rates
    assert (found.input, found.cache_read) == (Decimal(plain), Decimal(read))
    assert found.cache_write == {ttl: Decimal(rate) for ttl, rate in writes.items()}


def test_a_long_context_reprices_every_class():
    price = list_price("anthropic", "claude-haiku-5-5", PRICED_AT, None)
    assert price.tier_for(100_000) == 0
    rates = price.rates(price.tier_for(100_001))
    assert (rates.input, rates.read, rates.write(3600)) == (Decimal("0.5"), Decimal("0.05"), Decimal(1))


@pytest.mark.parametrize(("provider", "model"), [("anthropic", "claude-opus-9"), ("acme", "gpt-5"), ("openai", "zz9")])
def test_a_model_with_no_known_price_is_unpriced(provider, model):
    assert list_price(provider, model, PRICED_AT, None) is None


@pytest.mark.parametrize(
    ("provider", "model", "ttl", "retention"),
    [
        ("anthropic", "claude-sonnet-4-6", 3600, 3600),
        ("bedrock", "amazon.nova-pro", None, 300),
        ("openai", "gpt-5.6-sol", 1800, 86400),
        ("openrouter", "openai/gpt-5", None, 86400),
        ("google", "gemini-2.5-pro", None, None),
        ("deepseek", "deepseek-chat", None, None),
    ],
)
def test_retention(provider, model, ttl, retention):
    assert SHIPPED_CATALOG.find(provider, model).retention(ttl) == retention
