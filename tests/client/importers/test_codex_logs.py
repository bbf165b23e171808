"""Which lines of Codex's logs are one call, and whose call it is."""

import hashlib
import json
from datetime import timedelta

import pytest
import pyzstd

from holacache_client.rules.labels import made_up_id
from tests.client.importers.logs import Rollout, calls_by_run, gather, import_into, save
from tests.clock import TODAY, stopped_at
from tests.organisation import event

RESPONSE = "resp_0123456789abcdef"


def import_as_first_release(tenant, *rollouts):
    for rollout in rollouts:
        turn_id = None
        for line in rollout.lines:
            payload = line["payload"]
            turn_id = payload.get("turn_id", turn_id)
            if info := payload.get("info"):
                call_id = made_up_id("codex", [turn_id or rollout.id, *info.values()])
                tenant.report(
                    event(
                        id=call_id, time=line["timestamp"], source="import", agent="codex", run=rollout.id, uncached=1
                    )
                )


def family(has_turn_id, copies):
    """A parent that goes on, a fork of it, a fork of that, and a second fork. Their third calls have equal counts."""
    parent = Rollout().call(10, 5000, has_turn_id=has_turn_id).call(20, 6000, 4992, has_turn_id)
    child = parent.fork(100, copies).call(110, 7000, 5888, has_turn_id)
    grandchild = child.fork(200, copies, as_sub_agent=True).call(210, 8000, 6912, has_turn_id)
    sibling = parent.fork(100, copies, salt=1).call(120, 7000, 5888, has_turn_id)
    parent.call(130, 7000, 5888, has_turn_id)
    return parent, child, grandchild, sibling


@pytest.mark.parametrize("names", ["abcd", "dcba"])
@pytest.mark.parametrize("has_turn_id", [True, False])
@pytest.mark.parametrize("copies", [("turn_context", "event_msg"), ("session_meta", "event_msg")])
def test_forks_add_only_their_own_calls_and_mend_an_earlier_import(acme, tmp_path, names, has_turn_id, copies):
    rollouts = family(has_turn_id, copies)
    for name, rollout in zip(names, rollouts, strict=True):
        save(tmp_path / f"{name}.jsonl", *rollout.lines)
    import_as_first_release(acme, *rollouts)
    for _ in range(2):
        import_into(acme, "codex", tmp_path)
        assert calls_by_run(acme) == dict(zip([rollout.id for rollout in rollouts], [3, 1, 1, 1], strict=True))
    assert acme.summary()["tokens"]["cache_read"] == 4992 + 3 * 5888 + 6912


@pytest.mark.any_database
@pytest.mark.parametrize("has_turn_id", [True, False])
def test_a_fork_that_is_imported_before_its_parent_counts_no_call_twice(acme, tmp_path, has_turn_id):
    parent, child, *_ = family(has_turn_id, ("turn_context", "event_msg"))
    import_into(acme, "codex", save(tmp_path / "child.jsonl", *child.lines))
    assert calls_by_run(acme) == {parent.id: 2, child.id: 1}
    import_into(acme, "codex", save(tmp_path / "parent.jsonl", *parent.lines))
    assert calls_by_run(acme) == {parent.id: 3, child.id: 1}


def test_a_call_with_a_record_is_not_doubled_after_its_first_import_was_purged(acme, tmp_path):
    rollout = Rollout().call(10, 5000, response_id=RESPONSE)
    import_as_first_release(acme, rollout)
    acme.run_job()
    with stopped_at(TODAY + timedelta(days=100)):
        acme.purge()
        assert acme.owner.all_of("events") == []
        import_into(acme, "codex", save(tmp_path / "a.jsonl", *rollout.call(20, 6000, response_id="resp_2").lines))
        assert acme.summary()["calls"] == 2


def test_a_compaction_is_a_call_and_the_reason_of_the_next(tmp_path):
    rollout = Rollout().call(10, 5000).call(20, 6000, response_id=RESPONSE)
    rollout.add(30, "token_usage_record", response_id=f"{RESPONSE}2", usage={"input_tokens": 6100})
    rollout.add(31, "compacted", compaction_response_id=f"{RESPONSE}2").call(40, 900, response_id=RESPONSE)
    events = list(gather("codex", save(tmp_path / "a.jsonl", *rollout.lines)).unsent)
    assert [(event.usage.total_input, event.invalidation_reason) for event in events] == [
        (5000, None),
        (6000, None),
        (6100, None),
        (900, "history"),
    ]


def test_a_tier_holds_until_the_next_setting(tmp_path):
    rollout = Rollout()
    for seconds, tier in enumerate(["fast", "flex", "default"]):
        rollout.add(seconds, "event_msg", type="thread_settings_applied", thread_settings={"service_tier": tier})
        rollout.call(seconds, 100).call(seconds + 0.5, 200)
    events = list(gather("codex", save(tmp_path / "a.jsonl", *rollout.lines)).unsent)
    assert [event.service_tier for event in events] == ["priority", "priority", "flex", "flex", None, None]


@pytest.mark.parametrize(
    ("name", "model", "provider"),
    [
        ("Our Proxy", "gpt-5.4", "openai"),
        ("relay", "claude-sonnet-4-6", "anthropic"),
        ("Azure", "gpt-5.4", "azure"),
        ("ollama", "gpt-oss:20b", "ollama"),
        ("relay", "gpt-5.4-tuned-by-us", "relay"),
    ],
)
def test_a_users_name_for_a_provider_gives_way_only_for_a_known_model(tmp_path, name, model, provider):
    rollout = Rollout(model_provider=name).call(1, 100, model=model)
    (call,) = gather("codex", save(tmp_path / "a.jsonl", *rollout.lines)).unsent
    assert call.provider == provider


def test_compressed_logs_are_read_and_a_plain_twin_wins(tmp_path):
    packed = pyzstd.compress(save(tmp_path / "a.jsonl", *Rollout().call(1, 100).lines).read_bytes())
    (tmp_path / "a.jsonl").unlink()
    (tmp_path / "a.jsonl.zst").write_bytes(packed)
    save(tmp_path / "b.jsonl", *Rollout(5).call(6, 200).lines)
    for name in ("b", "c"):
        (tmp_path / f"{name}.jsonl.zst").write_bytes(packed[:20])
    imported = gather("codex", tmp_path)
    assert [event.usage.total_input for event in imported.unsent] == [100, 200]
    (message,) = imported.skipped.messages
    assert "c.jsonl.zst: cannot be read (it is cut short" in message


def test_the_ids_of_the_first_release_stay(tmp_path):
    total = {"input_tokens": 5}
    info = {"type": "token_count", "info": {"total_token_usage": total, "last_token_usage": total}}
    rollout = Rollout().add(1, "turn_context", turn_id="t", model="gpt-5.4").add(1, "event_msg", **info)
    (call,) = gather("codex", save(tmp_path / "a.jsonl", *rollout.lines)).unsent
    assert call.id == "codex_" + hashlib.sha256(json.dumps(["t", total, total]).encode()).hexdigest()[:32]
