import pytest

from holacache_client import Usage, normalise_usage


@pytest.mark.parametrize(
    ("usage_format", "reported", "expected"),
    [
        (
            "holacache",
            {"uncached": 1, "cache_write": 9, "cache_write_by_ttl": {"300": 4}},
            Usage(1, None, 9, None, {300: 4}),
        ),
        ("holacache", {"cache_write_by_ttl": {"3600": 4, "300": 1}}, Usage(None, None, 5, None, {300: 1, 3600: 4})),
        ("anthropic", {"input_tokens": 5, "output_tokens": 2, "note": "dropped"}, Usage(5, None, None, 2)),
        (
            "anthropic",
            {
                "input_tokens": 5,
                "cache_read_input_tokens": 70,
                "cache_creation_input_tokens": 30,
                "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
            },
            Usage(5, 70, 30, None, {300: 10, 3600: 20}),
        ),
        (
            "anthropic",
            {"cache_creation_input_tokens": 15, "cache_creation": {"ephemeral_1h_input_tokens": 20}},
            Usage(None, None, 15, None, {3600: 15}),
        ),
        (
            "anthropic",
            {
                "input_tokens": 5,
                "iterations": [{"type": "compaction", "input_tokens": 50}, {"type": "message", "input_tokens": 5}],
            },
            Usage(55),
        ),
        (
            "bedrock-converse",
            {
                "inputTokens": 4,
                "cacheReadInputTokens": 50,
                "cacheReadInputTokenCount": 50,
                "cacheWriteInputTokens": 6,
                "cacheDetails": [{"ttl": "1h", "inputTokens": 6}],
            },
            Usage(4, 50, 6, None, {3600: 6}),
        ),
        ("openai-chat", {"prompt_tokens": 90, "prompt_tokens_details": None}, Usage(90)),
        (
            "openai-chat",
            {"prompt_tokens": 90, "prompt_cache_hit_tokens": 64, "completion_tokens": 1},
            Usage(26, 64, None, 1),
        ),
        (
            "openai-chat",
            {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 80, "cache_write_tokens": 80}},
            Usage(0, 80, 20),
        ),
        (
            "openai-responses",
            {
                "input_tokens": 100,
                "input_tokens_details": {
                    "cached_tokens": 30,
                    "cache_write_tokens": 60,
                    "cache_write_tokens_details": {"ttl_30m_tokens": 0, "ttl_12h_tokens": 60},
                },
            },
            Usage(10, 30, 60, None, {43200: 60}),
        ),
        ("gemini", {"promptTokenCount": 100}, Usage(100, 0, None, 0)),
        (
            "gemini",
            {
                "promptTokenCount": 100,
                "cachedContentTokenCount": 60,
                "toolUsePromptTokenCount": 5,
                "thoughtsTokenCount": 7,
            },
            Usage(45, 60, None, 7),
        ),
        (
            "gemini",
            {"prompt_token_count": 10, "candidates_token_count": 9, "thoughts_token_count": 7, "total_token_count": 19},
            Usage(10, 0, None, 9),
        ),
        (
            "litellm",
            {
                "prompt_tokens": 100,
                "prompt_tokens_details": {"cached_tokens": 70, "cache_creation_tokens": 20},
                "cache_read_input_tokens": 70,
                "cache_creation_input_tokens": 20,
            },
            Usage(10, 70, 20),
        ),
    ],
)
def test_each_format_gives_disjoint_counts(usage_format, reported, expected):
    assert normalise_usage(usage_format, reported) == expected


@pytest.mark.parametrize(
    ("usage_format", "reported", "field"),
    [
        ("holacache", {"input_tokens": 1}, "usage.input_tokens"),
        ("holacache", {"cache_write": 1, "cache_write_by_ttl": {"300": 2}}, "usage.cache_write_by_ttl"),
        ("anthropic", {"input_tokens": -1}, "usage.input_tokens"),
        ("anthropic", {"input_tokens": 2**31}, "usage.input_tokens"),
        ("openai-chat", {"prompt_tokens": "12"}, "usage.prompt_tokens"),
        ("gemini", {"promptTokenCount": 2**31 - 1, "toolUsePromptTokenCount": 1}, "usage"),
        ("cohere", {}, "usage_format"),
    ],
)
def test_a_bad_count_is_named(usage_format, reported, field):
    with pytest.raises(ValueError, match=f"^{field}: "):
        normalise_usage(usage_format, reported)
