"""`/responses/compact` is a model call like any other, with a shorter TTL."""

import openai
import pytest

from tests.client.conversations import GPT, Conversation, marker_count

LOOP = Conversation(steps=[("user", "One."), ("tools", ["a"])]).request("openai-responses", GPT)


def compact(cache, provider):
    plan = cache.plan("openai", LOOP, api="openai-compact", session="s")
    cache.report(plan, openai.OpenAI(api_key="test", base_url=provider.url).responses.compact(**plan.request))
    assert cache.flush()


@pytest.mark.parametrize("ttl_seconds", [1800, 43200])
def test_compaction_reads_what_the_conversation_cached(connect, control, provider, ttl_seconds):
    control.settings(ttl_seconds=ttl_seconds)
    cache = connect()
    cache.wrap(openai.OpenAI(api_key="test", base_url=provider.url), session="s").responses.create(**LOOP)
    compact(cache, provider)
    created, compacted = control.events
    assert compacted.usage.cache_read == created.usage.cache_write > 0
    assert (compacted.model, compacted.ttl_seconds, compacted.bypass_reason) == (GPT, 1800, None)


def test_compaction_gets_the_switch(connect, control, provider):
    control.settings(mode="disabled")
    compact(connect(), provider)
    assert provider.requests == [LOOP | {"prompt_cache_options": {"mode": "explicit"}}]
    assert (marker_count(provider.requests), control.events[0].usage.cache_write) == (0, 0)
