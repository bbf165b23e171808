"""The published cases of usage and replies."""

import pytest

from holacache_client import normalise_usage
from holacache_client.rules.errors import FieldError
from tests.cases import every_case
from tests.client.replies import as_json, read_reply


@every_case("usage")
def test_the_counts(case):
    assert as_json(normalise_usage(case["usage_format"], case["usage"])) == case["expect"]


@every_case("usage", section="refused_cases")
def test_a_bad_count_is_refused(case):
    with pytest.raises(FieldError) as refusal:
        normalise_usage(case["usage_format"], case["usage"])
    assert refusal.value.field == case["field"]


@every_case("usage", section="reply_cases")
def test_the_calls_of_a_reply(case):
    shared = {"time": "2026-12-25T10:00:00Z", "provider": "acme"}
    reply = read_reply(case["api"], case["received"], {"id": "e", "model": "asked", **shared})
    assert {name: reply[name] for name in case["expect"]} == case["expect"]
    assert reply["calls"] == [call | shared for call in case["calls"]]
