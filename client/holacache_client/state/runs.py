from collections import Counter
from decimal import Decimal
from typing import Any, get_args

from msgspec import Struct

from holacache_client.rules.events import Outcome

_TOKEN_CLASSES = ("uncached", "cache_read", "cache_write", "output")


class RunSummary(Struct, frozen=True, kw_only=True):
    """Counts are of the calls made through this state folder. Money is the server's, and None without it."""

    run: str
    calls: int
    hits: int
    misses: int
    bypasses: int
    outcomes: dict[str, int]
    tokens: dict[str, int]
    bypass_reasons: dict[str, int]
    invalidation_reasons: dict[str, int]
    input_cost_usd: Decimal | None
    savings_usd: Decimal | None


def summarise(run: str, rows: list[Any], served: dict[str, Any]) -> RunSummary:
    outcomes, tokens = dict.fromkeys(get_args(Outcome), 0), dict.fromkeys(_TOKEN_CLASSES, 0)
    bypasses, invalidations = Counter[str](), Counter[str]()
    for outcome, bypass_reason, invalidation_reason, calls, *sums in rows:
        outcomes[outcome] += calls
        if outcome == "bypassed":
            bypasses[bypass_reason] += calls
        if invalidation_reason:
            invalidations[invalidation_reason] += calls
        for name, count in zip(_TOKEN_CLASSES, sums, strict=True):
            tokens[name] += int(count)
    cost, savings = served.get("input_cost_usd"), served.get("savings_usd")
    return RunSummary(
        run=run,
        calls=sum(outcomes.values()),
        hits=outcomes["hit"],
        misses=outcomes["miss"],
        bypasses=outcomes["bypassed"],
        outcomes=outcomes,
        tokens=tokens,
        bypass_reasons=dict(bypasses),
        invalidation_reasons=dict(invalidations),
        input_cost_usd=None if cost is None else Decimal(cost),
        savings_usd=None if savings is None else Decimal(savings),
    )
