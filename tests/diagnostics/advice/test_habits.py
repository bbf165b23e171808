"""The histogram of pauses is kept in steps, and must still count each call on the right side of every limit."""

import random

import pytest

from diagnostics.advice.habits import Habits
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.observer import CacheObservation
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.keep_alive import lifetime


@pytest.mark.parametrize(("ttls", "ttl"), [([300, 3600], 300), ([300, 3600], 100), ([45, 200], 45)])
def test_pauses_are_counted_exactly_at_each_ttl_and_lifetime(ttls, ttl):
    capability = Capability(provider="acme", model="m1", caching="explicit", marker="anthropic", ttl_seconds=ttls)
    habits = Habits(CacheBehaviour(capability), [ttl])
    limits = [lifetime(each, horizon) for each in (ttl, *ttls) for horizon in (0, 300, 1800)]
    rng = random.Random(1)
    pauses = [limit + offset for limit in limits for offset in (-0.5, 0, 0.5)]
    pauses += [rng.uniform(0, 4000) for _ in range(200)]
    for pause in pauses:
        habits.note(None, CacheObservation("counts", 2000, True, ttl, ttl, [], [], [], pause=pause))
    for limit in limits:
        assert habits.pauses_between(0, limit) == sum(pause <= limit for pause in pauses)
