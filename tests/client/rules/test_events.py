import json
from datetime import UTC, datetime

import pytest

from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import EventReader

NOW = datetime(2026, 12, 25, 10, tzinfo=UTC)
HASH = "9f2c41d07be3a655"


def read(**fields):
    sent = {"id": "msg_01", "time": "2026-12-25T10:00:00Z", "provider": "anthropic", "model": "m"} | fields
    event, _ = EventReader(NOW).read_with_usage(json.dumps(sent).encode())
    return event


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"status": "failed", "usage": {"cache_read": 5}}, "failed"),
        ({"status": "cancelled", "bypass_reason": "off"}, "cancelled"),
        ({"usage": {"cache_read": 5, "cache_write": 5}, "bypass_reason": "off"}, "hit"),
        ({"usage": {"cache_write": 5}, "bypass_reason": "off"}, "miss"),
        ({"usage": {"cache_read": 0}, "bypass_reason": "size"}, "bypassed"),
        ({"usage": {"cache_read": 0}}, "miss"),
        ({"usage": {"uncached": 9, "cache_write": 0}, "latency_ms": 1}, "unknown"),
        ({"usage": None, "status": None, "agent": None, "segments": None}, "unknown"),
    ],
)
def test_the_outcome_is_the_first_that_matches(fields, outcome):
    assert read(**fields).outcome == outcome


@pytest.mark.parametrize(
    "fields",
    [
        {"agent": "агент-7", "seat": "批评家", "run": "हिन्दी", "session": "a.b:c_d"},
        {"model": "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5-5"},
        {"model": "claude-sonnet-4-5@20250929"},
        {"model": "anthropic/claude-opus-4.6[1m]"},
        {"id": "task-0123456789abcdef0123456789"},
        {"time": "2026-12-26T11:00:00+01:00"},
        {"segments": [{"id": name, "hash": HASH} for name in ("tools", "system.0", "system", "turn.2", "turn.10")]},
    ],
)
def test_what_people_really_send_is_accepted(fields):
    event = read(**fields)
    assert all(getattr(event, name) == value for name, value in fields.items() if name not in ("time", "segments"))


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"prompt": "hi"}, "prompt", "not a known field"),
        ({"tell me a story": 1}, "(unknown)", "not a known field"),
        ({"id": None}, "id", "expected str"),
        ({"id": ""}, "id", "1 to 128"),
        ({"agent": "a" * 65}, "agent", "1 to 64"),
        ({"agent": "my agent"}, "agent", "only letters"),
        ({"run": "a\n"}, "run", "only letters"),
        ({"session": "sk-ant-api03-abcdefghijklmnopqrstuvwxyz"}, "session", "credential"),
        ({"run": "AKIAIOSFODNN7EXAMPLE"}, "run", "credential"),
        ({"seat": "hck_" + "a1" * 20}, "seat", "credential"),
        ({"model": "https://example.com/m"}, "model", "URL"),
        ({"model": "/home/me/model.gguf"}, "model", "path"),
        ({"time": "2026-12-26T10:00:01Z"}, "time", "day ahead"),
        ({"time": "2026-12-25T10:00:00"}, "time", "offset"),
        ({"time": "0001-01-01T00:00:00+23:00"}, "time", "before 1970"),
        ({"status": "great"}, "status", "one of ok"),
        ({"usage_format": "cohere"}, "usage_format", "one of holacache"),
        ({"usage": {"input_tokens": 1}}, "usage.input_tokens", "not a known field"),
        ({"principal": "alice.example.long.enough"}, "principal", "hex"),
        ({"reuse_key": HASH + "\n"}, "reuse_key", "hex"),
        ({"segments": [{"id": "tools", "hash": "é" * 16}]}, "segments[0].hash", "hex"),
        ({"segments": [{"id": "tools", "hash": "ab"}]}, "segments[0].hash", "hex"),
        ({"segments": [{"id": "prompt", "hash": HASH}]}, "segments[0].id", "must be tools"),
        ({"segments": [{"id": "system", "hash": HASH}, {"id": "tools", "hash": HASH}]}, "segments[1].id", "order"),
        ({"segments": [{"id": f"turn.{n}", "hash": HASH} for n in range(33)]}, "segments", "at most 32"),
        ({"segments": [{"id": "tools", "hash": HASH, "text": "hi"}]}, "segments[0].text", "not a known field"),
    ],
)
def test_a_bad_event_is_refused_with_its_field_and_cause(fields, field, cause):
    with pytest.raises(FieldError, match=cause) as raised:
        read(**fields)
    assert raised.value.field == field
