"""Usage objects that real providers sent."""

import json
from collections import Counter

from holacache_client import normalise_usage

NOT_OUR_FORMATS = ("other:cohere", "other:gemini-interactions")
NAMES = {
    "input": ("input_tokens", "inputTokens", "prompt_tokens", "promptTokenCount"),
    "read": (
        *("cache_read_input_tokens", "cacheReadInputTokens", "cacheReadInputTokenCount", "cachedContentTokenCount"),
        *("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens"),
    ),
    "write": (
        "cache_creation_input_tokens",
        "cacheWriteInputTokens",
        "cacheWriteInputTokenCount",
        "cache_write_tokens",
    ),
    "output": ("output_tokens", "outputTokens", "completion_tokens", "candidatesTokenCount"),
}


def format_of(record):
    by_api = {"anthropic-messages": "anthropic", "gemini": "gemini"}
    if "inputTokens" in record["usage"]:
        return "bedrock-converse"
    return by_api.get(record["api"]) or ("openai-chat" if "prompt_tokens" in record["usage"] else "openai-responses")


def by_name(usage, kind):
    places = [usage, *(inner for name, inner in usage.items() if isinstance(inner, dict) and "details" in name)]
    return max(place.get(name) or 0 for place in places for name in NAMES[kind])


def plain_reading(usage_format, usage):
    """All input, read, write and output, by the providers' documentation and none of our code."""
    total, read, write, output = (by_name(usage, kind) for kind in NAMES)
    if usage_format in ("anthropic", "bedrock-converse"):
        total += read + write
    if usage_format == "gemini":
        total += usage.get("toolUsePromptTokenCount", 0)
        if total + output != usage.get("totalTokenCount"):
            output += usage.get("thoughtsTokenCount", 0)
    counts = [total, read, min(write, total - read), output]
    for step in usage.get("iterations") or []:
        if step["type"] == "compaction":
            counts = [own + more for own, more in zip(counts, plain_reading(usage_format, step), strict=True)]
    return counts


def why_we_differ(usage, expected):
    if any(step["type"] == "compaction" for step in usage.get("iterations") or []):
        return "compaction is billed, and `expected` leaves it out"
    if usage.get("num_cached_tokens") and not expected[1]:
        return "`expected` ignores Mistral's cache field"
    return None


def test_every_recorded_usage_gives_the_right_counts(shared_data):
    records = [json.loads(line) for line in (shared_data / "usages.jsonl").read_text().splitlines()]
    compared = Counter()
    for record in records:
        if record["api"] in NOT_OUR_FORMATS:
            continue
        usage = normalise_usage(format_of(record), record["usage"])
        counts = [usage.total_input, usage.cache_read or 0, usage.cache_write or 0, usage.output or 0]
        assert counts == plain_reading(format_of(record), record["usage"]), record
        assert sum((usage.cache_write_by_ttl or {}).values()) <= counts[2], record
        if given := record.get("expected", {}).get("usage"):
            names = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
            expected = [given.get(name, 0) for name in names]
            compared["agrees" if counts == expected else why_we_differ(record["usage"], expected)] += 1
        else:
            compared["has no `expected`"] += 1
    assert compared == {
        "agrees": 241,
        "has no `expected`": 271,
        "compaction is billed, and `expected` leaves it out": 1,
        "`expected` ignores Mistral's cache field": 16,
    }
