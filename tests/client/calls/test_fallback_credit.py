"""A retry on another model keeps its fallback credit, where consent covers that model."""

import anthropic
import pytest
from msgspec.structs import replace

from tests.client.conversations import CLAUDE, LONG, Conversation, marker_count, tags
from tests.client.routes import ROUTES

OPUS = "claude-opus-4-8"
REQUEST = Conversation(LONG, steps=[("user", "One."), ("tools", ["a"])]).request("anthropic", CLAUDE)


@pytest.fixture(autouse=True)
def _refuse(provider):
    provider.refusing_models = {CLAUDE}


def retry_by_hand(cache, provider):
    messages = ROUTES["anthropic"].connect(cache, provider.url, session="s").beta.messages
    token = messages.create(**REQUEST).stop_details.fallback_credit_token
    return messages.create(**REQUEST | {"model": OPUS}, fallback_credit_token=token)


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdks_fallback_keeps_its_credit(cache, provider, sent, stream):
    fallback = anthropic.BetaRefusalFallbackMiddleware([{"model": OPUS}])
    client = cache.wrap(anthropic.Anthropic(api_key="test", base_url=provider.url, middleware=[fallback]), session="s")
    with anthropic.BetaFallbackState():
        list(client.beta.messages.create(**REQUEST, stream=stream))
    refused, retried = provider.requests
    assert provider.credits_applied == [True]
    assert tags(retried) == tags(refused) != []
    assert [(event.model, event.requested) for event in sent()] == [(CLAUDE, True), (OPUS, True)]


def test_a_strict_claim_is_not_refused(cache, provider):
    assert retry_by_hand(cache, provider).stop_reason == "end_turn"
    assert provider.credits_applied == [True]


def test_with_no_consent_for_the_new_model_the_retry_has_no_marker_and_still_succeeds(connect, control, provider):
    consent = next(each for each in control.bundle.consents if each.provider == "anthropic")
    control.change(consents=[replace(consent, model=CLAUDE)])
    assert retry_by_hand(connect(), provider).stop_reason == "end_turn"
    assert [marker_count(request) for request in provider.requests] == [2, 0]
