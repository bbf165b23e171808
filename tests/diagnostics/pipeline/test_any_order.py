"""Any order, split and repetition of a stream gives one summary: that of a plain recount."""

import random
from datetime import timedelta
from fractions import Fraction

import pytest

from diagnostics.reports.figures import MONEY_FIELDS
from tests.diagnostics.recount import TIER_ABOVE, recount
from tests.organisation import M1_PRICE, START, at

HIGH_TIER = {"input": "4", "cache_read": "0.4", "cache_write": {"300": "5", "3600": "8"}, "output": "20"}


def stream(rng, size=60):
    """Few ids and few sessions, so that reports collide, and times that tie and cross hours and days."""
    reports, clock = [], 13 * 3600
    for output in rng.sample(range(size), size):
        clock += rng.choice([0, 0, 1, 40, 299, 301, 1000, 3601, 20000])
        counts = {"uncached": rng.choice([0, 70, 3000]), "cache_write": rng.choice([0, 0, 900, 2000]), "output": output}
        optional = {
            "provider_request_id": (0.2, f"req{rng.randrange(size // 4)}"),
            "session": (0.9, rng.choice("ab")),
            "agent": (0.2, "mira"),
            "ttl_seconds": (0.4, rng.choice([300, 3600])),
            "bypass_reason": (0.15, rng.choice(["size", "off"])),
            "invalidation_reason": (0.05, "tools"),
        }
        reports.append(
            {
                "id": f"call{rng.randrange(size * 2)}",
                "time": at(clock),
                "provider": "acme",
                "model": rng.choice(["m1"] * 5 + ["unpriced"]),
                "run": "r",
                "source": rng.choice(["client", "import", "otlp"]),
                "status": rng.choice(["ok"] * 10 + ["failed", "cancelled"]),
                "usage": counts | ({"cache_read": rng.choice([0, 2000, 4000])} if rng.random() < 0.85 else {}),
                **{name: value for name, (chance, value) in optional.items() if rng.random() < chance},
            }
        )
    return reports


def in_fractions(summary):
    def exact(amount):
        return amount and Fraction(amount)

    costs = {reason: exact(amount) for reason, amount in summary["invalidation_cost_usd"].items()}
    return summary | {name: exact(summary[name]) for name in MONEY_FIELDS} | {"invalidation_cost_usd": costs}


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 30))])
def test_any_delivery_gives_the_recount(acme, seed):
    rng = random.Random(seed)
    reports = stream(rng)
    for model in ("m1", "unpriced"):
        row = {"caching": "explicit", "ttl_seconds": [300, 3600], "paid_write": True}
        acme.owner.post("models", {"provider": "acme", "model": model, **row})
    price = M1_PRICE | {"tiers": [{"above_input_tokens": TIER_ABOVE, "per_million": HIGH_TIER}]}
    deliveries = [*reports, *rng.choices(reports, k=20), price]
    rng.shuffle(deliveries)
    while deliveries:
        batch = [deliveries.pop() for _ in range(min(rng.choice([1, 3, 20]), len(deliveries)))]
        if price in batch:
            acme.owner.post("prices", batch.pop(batch.index(price)))
        acme.report(*batch)
        acme.run_job(batch_size=rng.choice([1, 4, 100]), batches=rng.choice([0, 1, 3, 100]))

    expected = recount(reports)
    assert in_fractions(acme.agent.get("runs/r")).items() >= expected.items()
    assert in_fractions(acme.summary()) == expected
    assert len(expected["invalidation_reasons"]) >= 2

    for _ in range(4):
        start, end = sorted(START + timedelta(seconds=rng.randrange(60 * 3600)) for _ in range(2))
        in_range = recount(reports, lambda call, start=start, end=end: start <= call["time"] < end)
        assert in_fractions(acme.summary(**{"from": start.isoformat(), "to": end.isoformat()})) == in_range
    for group in acme.summary(group_by="agent")["groups"]:
        agent = group.pop("agent")
        assert in_fractions(group) == recount(reports, lambda call, agent=agent: call.get("agent") == agent)
