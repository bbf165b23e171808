"""The summary of one run."""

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
    output_cost_usd: Decimal | None = None
    estimated_cost_usd: Decimal | None = None
    cost_usd: Decimal | None = None
    # The server's `calls` and `cost_usd` of the run's renewals. That cost is part of `input_cost_usd`.
    keep_alive: dict[str, Any] | None = None


def summarise(run: str, rows: list[Any], served: dict[str, Any]) -> RunSummary:
    """Add up the rows of `CallLog.calls_of`. `served` is the server's summary of the run, and may be empty."""
    if served.get("pending"):
        # Its money would be that of a part of the run.
        served = {}
    outcomes = dict.fromkeys(get_args(Outcome), 0)
    tokens = dict.fromkeys(_TOKEN_CLASSES, 0)
    bypasses = Counter[str]()
    invalidations = Counter[str]()
    for outcome, bypass_reason, invalidation_reason, calls, *token_sums in rows:
        outcomes[outcome] += calls
        if outcome == "bypassed":
            bypasses[bypass_reason] += calls
        if invalidation_reason:
            invalidations[invalidation_reason] += calls
        for name, count in zip(_TOKEN_CLASSES, token_sums, strict=True):
            tokens[name] += int(count)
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
        input_cost_usd=_money(served.get("input_cost_usd")),
        savings_usd=_money(served.get("savings_usd")),
        output_cost_usd=_money(served.get("output_cost_usd")),
        estimated_cost_usd=_money(served.get("estimated_cost_usd")),
        cost_usd=_money(served.get("cost_usd")),
        keep_alive=_renewals(served.get("keep_alive")),
    )


def _renewals(served: dict[str, Any] | None) -> dict[str, Any] | None:
    if served is None:
        return None
    return served | {"cost_usd": _money(served.get("cost_usd"))}


def _money(amount: str | None) -> Decimal | None:
    if amount is None:
        return None
    return Decimal(amount)
