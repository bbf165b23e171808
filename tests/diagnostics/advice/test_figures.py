"""No saving exceeds the actual cost, and an item's figure is that of its own replay link."""

from random import Random

import pytest

from tests.diagnostics.advice.links import check_figures
from tests.diagnostics.fleets import PREFIX, call, segments

pytestmark = pytest.mark.any_database

# Two names of one model.
HAIKU_NAMES = ("claude-haiku-4-5", "claude-haiku-4-5-20251001")


def random_policy(random):
    choices = {
        "mode": [None, "off", "disabled", "automatic", "automatic", "automatic"],
        "ttl_seconds": [None, 300, 3600],
        "sharing": [None, None, "principal", "workspace"],
        "share_instructions": [None, None, True],
        "caller_markers": [None, "replace"],
    }
    return {"defaults": {name: random.choice(values) for name, values in choices.items()}}


def random_calls(random, **labels):
    """One seat's calls, as a provider would have billed them. They need not agree with the present policy."""
    pause = random.choice([30, 600, 5000])
    turns = random.choice([1, 4, 110])
    ttl = random.choice([None, 300, 3600])
    bypass_reason = random.choice([None, None, "off"] if ttl else ["off", "retention"])
    sessions_share = bypass_reason is not None or random.random() < 0.3
    has_hashes = random.random() < 0.7
    is_unstable = random.random() < 0.2
    fields = labels | {"ttl_seconds": ttl, "bypass_reason": bypass_reason, "requested": bool(ttl)}
    if random.random() < 0.15:
        fields |= {"policy_revision": None, "bypass_reason": None}

    for number in range(110):
        session, turn = divmod(number, turns)
        read, write, uncached = 0, 0, 50
        if ttl is None:
            uncached += PREFIX
        elif number and pause <= ttl and (turn or sessions_share) and not is_unstable:
            read = PREFIX
        else:
            write = PREFIX
        hashes = segments(system=number * is_unstable) if has_hashes else None
        names = {"model": random.choice(HAIKU_NAMES), "principal": f"{session % 3:016x}"}
        yield call(number * pause, read, write, f"s{session}", uncached, segments=hashes, **fields | names)


@pytest.mark.parametrize("seed", range(8))
def test_every_figure_is_within_the_cost_and_equals_its_replay(acme, seed):
    random = Random(seed)
    if retention := random.choice([None, 300, 3600, 3600]):
        acme.consent(max_retention_seconds=retention)
    revision = acme.owner.put("policy", random_policy(random))["revision"]
    for agent, seat in (("mira", "chat"), ("mira", None), ("vega", "chat"), (None, None)):
        acme.report(*random_calls(random, agent=agent, seat=seat, policy_revision=revision))
    if random.random() < 0.5:
        acme.owner.put("policy", random_policy(random))
    assert check_figures(acme)
