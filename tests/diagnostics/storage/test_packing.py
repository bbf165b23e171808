"""Segments are stored as differences, and come back as they were sent whatever happens to the events around them."""

import hashlib
import json
import random
from datetime import timedelta
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagnostics.storage import deltas
from diagnostics.storage.models.events import EventRow, WorkspaceCursor
from holacache_client.rules.segments import Segment
from tests.clock import TODAY, stopped_at
from tests.organisation import SONNET, event, unzipped


def digits(*facts):
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def conversation(session, calls, **fields):
    events = []
    for number in range(calls):
        ids = ["tools", "system", *[f"turn.{turn}" for turn in range(2 * number + 1)][-30:]]
        segments = [
            {"id": name, "hash": digits(session, name)[:32], "tokens": int(digits(name)[:4], 16), "marked": False}
            for name in ids
        ]
        segments[-1]["marked"] = True
        keys = {"reuse_key": digits(session), "principal": digits(session, number // 20)}
        call = event(number, read=100 * number, write=100, session=session, segments=segments, **keys)
        events.append(call | SONNET | fields)
    return events


def prompts_in(events):
    return {each["id"]: [each.get(name) for name in ("segments", "reuse_key", "principal")] for each in events}


def assert_come_back(tenant, events):
    assert prompts_in(tenant.owner.all_of("events", limit=17)) == prompts_in(events)
    exported = unzipped(tenant.owner.download("export"))["events/prod.jsonl"].splitlines()
    assert prompts_in(map(json.loads, exported)) == prompts_in(events)


def stored_bytes(tenant):
    with tenant.scope():
        rows = EventRow.objects.values_list("packed", "segments", "reuse_key")
        return sum(len(column or "") for row in rows for column in row) / len(rows)


SEGMENTS = st.lists(
    st.builds(
        Segment,
        st.sampled_from(["tools", "system", "system.0", "system.12", "turn.0", "turn.7", "turn.007", "turn.999999"]),
        st.sampled_from(["a" * 16, "0b" * 16, "1c" * 16, "AB" * 16, "c" * 17]),
        st.sampled_from([None, 0, 5, 2**31 - 1]),
        st.sampled_from([None, False, True]),
    ),
    max_size=6,
)
KEYS = st.sampled_from([None, "ab" * 32, "AB" * 8, "a" * 17])


@given(st.builds(deltas.Prompt.of, SEGMENTS, KEYS, KEYS), st.builds(deltas.Prompt.of, SEGMENTS, KEYS, KEYS))
def test_a_short_form_is_exact_or_is_not_made(prompt, base):
    for whole in (prompt, deltas.Prompt.of(base.segments()[1:] + prompt.segments(), *base.keys)):
        packed = deltas.pack(whole, base)
        assert packed is None or deltas.unpack(packed, base) == whole


@pytest.mark.parametrize("batch_size", [1, 50])
def test_a_conversation_takes_few_bytes(acme, batch_size):
    events = conversation("s", 70)
    for start in range(0, len(events), batch_size):
        acme.report(*events[start : start + batch_size])
    assert stored_bytes(acme) < 100
    assert_come_back(acme, events)


def test_in_any_order_with_repeats_that_change_them(acme):
    events = conversation("s", 40) + conversation("t", 40, bypass_reason="off", usage=None)
    changed = [each | {"segments": each["segments"][1:], "source": "otlp"} for each in events[::5]]
    fuller = [each | {"latency_ms": 7} for each in events[::3]]
    reports = events + changed + fuller
    random.Random(1).shuffle(reports)
    for start in range(0, len(reports), 9):
        acme.report(*reports[start : start + 9])
    assert_come_back(acme, events)


def test_a_base_that_is_merged_away_or_set_aside_takes_nothing_with_it(acme):
    events = conversation("s", 12)
    acme.report(event(id="twin", source="otlp", **SONNET), *events)
    acme.report(events[5] | {"provider_request_id": "twin"})

    def classify(self, call, target):
        assert call.call_id != events[8]["id"]

    with mock.patch("diagnostics.pipeline.classifier.ConsentClassifier.classify", classify):
        acme.run_job()
    assert_come_back(acme, events[:8] + events[9:])
    acme.report(events[8])
    assert_come_back(acme, events)


def test_a_purge_or_a_deletion_leaves_the_other_events_whole(acme):
    events = conversation("s", 30)
    for each in events[20::2]:
        each["model"] = "claude-opus-4-6"
    with stopped_at(TODAY - timedelta(days=100)):
        acme.report(*(each | {"time": "2026-01-01T00:00:00Z"} for each in events[:10]))
    acme.report(*events[10:])
    acme.run_job()
    acme.purge()
    acme.owner.ok("DELETE", "workspaces/prod/models", provider="anthropic", model="claude-opus-4-6")
    assert_come_back(acme, events[10:20] + events[21::2])


def test_the_job_packs_what_an_earlier_release_stored(acme):
    events = conversation("s", 70)
    with (
        mock.patch("diagnostics.ingest.batch.pack_all", return_value={}),
        mock.patch("diagnostics.pipeline.job.pack_stored"),
    ):
        acme.report(*events)
        before = acme.summary()
    assert stored_bytes(acme) > 2000
    with acme.scope():
        WorkspaceCursor.objects.update(rules_version=0)
    acme.run_job(batch_size=8)
    assert stored_bytes(acme) < 100
    assert acme.summary() == before
    assert_come_back(acme, events)


def test_a_batch_that_changes_an_event_and_its_base_keeps_every_prompt(acme):
    events = conversation("s", 6)
    copy = event(3, provider_request_id="req_1", **SONNET)
    acme.report(copy)
    acme.report(*events)
    acme.report(events[3] | {"provider_request_id": "req_1"}, events[4] | {"latency_ms": 5})
    stored = prompts_in(acme.owner.all_of("events"))
    assert [stored[each["id"]] for each in events[4:]] == list(prompts_in(events[4:]).values())
