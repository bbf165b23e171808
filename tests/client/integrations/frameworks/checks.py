"""What the provider received and kept, as the fake provider saw it."""

from tests.client.conversations import tags


def assert_governed(provider, events, calls, session="s-4"):
    """Each call had the session's tag and used the cache, and was reported once with the provider's own counts."""
    assert len(provider.requests) == calls
    assert len({tuple(tags(request)) for request in provider.requests}) == 1
    assert tags(provider.requests[0])
    assert provider.counts[0].write
    assert all(counts.read for counts in provider.counts[1:]), provider.counts
    reported = [(event.session, event.status, event.usage.cache_read, event.usage.cache_write) for event in events]
    assert reported == [(session, "ok", counts.read, counts.write) for counts in provider.counts]


def asked_to_cache(provider, words):
    """For each request that held the words, whether it asked to cache them."""
    answers = []
    for blocks in provider.prompts:
        places = [index for index, block in enumerate(blocks) if words in block.text]
        if places:
            answers.append(any(block.ttl for block in blocks[places[0] :]))
    return answers
