"""A summary, recounted from raw reports in the plainest way and with none of the product's code."""

from collections import Counter, defaultdict
from datetime import datetime
from fractions import Fraction

RANK = {"otlp": 0, "import": 1, "client": 2}
TIER_ABOVE = 5000
# Input, read, and write by TTL, in dollars per million. Both tiers of m1; `unpriced` has no price.
RATES = {False: (2, Fraction("0.2"), {300: Fraction("2.5"), 3600: 4}), True: (4, Fraction("0.4"), {300: 5, 3600: 8})}
OUTPUT_RATES = {False: 10, True: 20}


def merged_calls(reports):
    groups = []
    for report in reports:
        names, members = {report["id"], report.get("provider_request_id", report["id"])}, [report]
        for group in [group for group in groups if group[0] & names]:
            groups.remove(group)
            names, members = names | group[0], members + group[1]
        groups.append((names, members))
    return [merged(members) for _, members in groups]


def merged(reports):
    call = {}
    for field in {field for report in reports for field in report} - {"usage", "source"}:
        call[field] = max((RANK[report["source"]], report[field]) for report in reports if field in report)[1]
    call["time"] = min(datetime.fromisoformat(report["time"]) for report in reports)
    usage = max(reports, key=lambda report: report["usage"]["output"])["usage"]
    call |= {name: usage.get(name, 0) for name in ("uncached", "cache_read", "cache_write", "output")}
    call["outcome"] = outcome_of(call, usage)
    return call


def outcome_of(call, usage):
    if call["status"] != "ok":
        return call["status"]
    if call["cache_read"]:
        return "hit"
    if call["cache_write"]:
        return "miss"
    if "bypass_reason" in call:
        return "bypassed"
    return "miss" if "cache_read" in usage else "unknown"


def explain(calls):
    previous, write_ttl = {}, {}
    for call in sorted(calls, key=lambda call: (call["time"], call["id"])):
        call["reason"], call["lost"] = call.get("invalidation_reason"), 0
        if call["outcome"] not in ("hit", "miss") or "session" not in call:
            continue
        session = (call.get("agent"), call["session"])
        if before := previous.get(session):
            call["lost"] = max(before["cache_read"] + before["cache_write"] - call["cache_read"], 0)
        if call["lost"] and not call["reason"]:
            expired = (call["time"] - before["time"]).total_seconds() > write_ttl[session]
            call["reason"] = "model" if call["model"] != before["model"] else "expired" if expired else "unexplained"
        if call["cache_write"] or not before:
            write_ttl[session] = call.get("ttl_seconds", 300)
        previous[session] = call


def recount(reports, selects=lambda call: True):
    """Money comes back as fractions."""
    calls = merged_calls(reports)
    explain(calls)
    calls = [call for call in calls if selects(call)]
    outcomes, reasons = Counter(c["outcome"] for c in calls), Counter(c["reason"] for c in calls if c["reason"])
    rated = [call for call in calls if call["outcome"] in ("hit", "miss", "bypassed")]
    money = defaultdict(int)
    for call in (call for call in calls if call["model"] == "m1"):
        uncached, read, written = call["uncached"], call["cache_read"], call["cache_write"]
        plain, read_rate, write_rates = RATES[uncached + read + written > TIER_ABOVE]
        write_rate = write_rates[call.get("ttl_seconds", 300)]
        cost = uncached * plain + read * read_rate + written * write_rate
        output = call["output"] * OUTPUT_RATES[uncached + read + written > TIER_ABOVE]
        if call in rated or cost or output:
            money["whole"] += cost + output
            money["estimated"] += 0 if call in rated else cost + output
        if call not in rated:
            continue
        money["output"] += output
        rewritten = min(call["lost"], written)
        money["cost"] += cost
        money["savings"] += (uncached + read + written) * plain - cost
        money[call["reason"]] += rewritten * (write_rate - read_rate)
        money[call["reason"]] += min(call["lost"] - rewritten, uncached) * (plain - read_rate)
    dollars = {name: Fraction(amount, 10**6) for name, amount in money.items()}
    known = [call for call in calls if call["outcome"] != "unknown"]
    all_input = sum(call["uncached"] + call["cache_read"] + call["cache_write"] for call in known)
    unpriced = [call for call in calls if call not in rated and call["model"] != "m1"]
    unestimated = sum(call[name] for call in unpriced for name in ("uncached", "cache_read", "cache_write", "output"))
    return {
        **({"unestimated_tokens": unestimated} if unestimated else {}),
        "calls": len(calls),
        "pending": 0,
        "outcomes": {name: outcomes[name] for name in ("hit", "miss", "unknown", "bypassed", "failed", "cancelled")},
        "rates": {
            name: outcomes[outcome] / len(rated) if rated else None
            for name, outcome in (("hit", "hit"), ("miss", "miss"), ("bypass", "bypassed"))
        },
        "cached_token_share": sum(call["cache_read"] for call in known) / all_input if all_input else None,
        "tokens": {
            name: sum(call[name] for call in calls) for name in ("uncached", "cache_read", "cache_write", "output")
        },
        "bypass_reasons": Counter(call["bypass_reason"] for call in calls if call["outcome"] == "bypassed"),
        "invalidation_reasons": reasons,
        "invalidation_cost_usd": {reason: dollars.get(reason) for reason in reasons},
        "input_cost_usd": dollars.get("cost"),
        "output_cost_usd": dollars.get("output"),
        "estimated_cost_usd": dollars.get("estimated"),
        "cost_usd": dollars.get("whole"),
        "savings_usd": dollars.get("savings"),
        "keep_alive": {"calls": 0, "cost_usd": "0" if "cost" in dollars else None},
        "unpriced_calls": sum(call["model"] != "m1" for call in rated),
    }
