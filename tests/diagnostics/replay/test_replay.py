from datetime import timedelta
from decimal import Decimal
from itertools import islice

import msgspec
import pytest
from django.utils import timezone

from benchmarks import traces
from diagnostics import tasks
from diagnostics.replay import prefixes
from diagnostics.replay.models import ReplayJob
from tests.client.importers.logs import gather
from tests.diagnostics.fleets import PREFIX, call, conversation, replayed, segments
from tests.organisation import faults

HOUR, FIVE_MINUTES = {"ttl_seconds": 3600}, {"ttl_seconds": 300}


@pytest.fixture
def acme(acme):
    acme.consent()
    return acme


def read_under(organisation, settings, *events, **filters):
    organisation.report(*events)
    return replayed(organisation, settings, **filters)["replayed"]["tokens"]["cache_read"]


def test_a_longer_ttl_turns_expiries_into_reads_and_pays_its_premium(acme, monkeypatch):
    monkeypatch.setattr("diagnostics.storage.selection._PAGE", 2)
    acme.report(*conversation(600, 10), call(0, 0, 0, status="failed", uncached=5), call(0, 0, PREFIX, session=None))
    result, summary = replayed(acme, HOUR), acme.summary()
    assert (result["actual"]["tokens"], result["actual"]["input_cost_usd"]) == (summary["tokens"], "0.4125")
    # One write at $6, nine reads, and the call with no session as it was.
    assert (result["replayed"]["input_cost_usd"], result["saving_usd"]) == ("0.1245", "0.288")
    assert (result["evidence"], result["unjudged_calls"]) == ({"hashes": 0, "counts": 10}, 1)


@pytest.mark.parametrize(
    ("second", "read"),
    [
        ({"seconds": 3600, "write": 12_000}, PREFIX),
        ({"seconds": 3601, "write": 12_000}, 0),
        ({"seconds": 600, "write": 9000}, 0),
        ({"seconds": 100, "write": 12_000}, 0),
        ({"seconds": 600, "write": 12_000, "model": "claude-opus-4-6"}, 0),
        ({"seconds": 600, "write": 12_000, "session": "other"}, 0),
        ({"seconds": 600, "write": PREFIX, "segments": segments(system="changed")}, 0),
        ({"seconds": 600, "write": PREFIX, "invalidation_reason": "parameters"}, 0),
    ],
    ids=["grown", "too late", "shrunken", "missed in time", "other model", "other session", "changed", "stated"],
)
def test_only_a_miss_that_the_ttl_explains_becomes_a_read(acme, second, read):
    hashes = {"segments": segments()} if "segments" in second else {}
    assert read_under(acme, HOUR, call(0, 0, PREFIX, **hashes), call(read=0, **second)) == read


@pytest.mark.parametrize("hashes", [{}, {"segments": segments(tokens=4000)}], ids=["counts", "hashes"])
def test_a_prefix_that_other_sessions_kept_warm_stays_warm(acme, hashes):
    busy = [call(n * 200, 4000 * (n > 0), 4000 * (n == 0), "busy", **HOUR, **hashes) for n in range(10)]
    turn = [{"id": "turn.0", "hash": "ab" * 8, "tokens": PREFIX, "marked": True}]
    longer = {"segments": hashes["segments"] + turn} if hashes else {}
    slow = [call(10, 4000, 6000, **HOUR, **longer), call(1010, PREFIX, 0, **HOUR, **longer)]
    assert read_under(acme, FIVE_MINUTES, *busy, *slow) == 9 * 4000 + 2 * 4000


def test_mode_minimum_and_consent_decide_whether_a_call_caches(acme):
    off = [call(n * 60, 0, 0, uncached=PREFIX, bypass_reason="off", seat="off", prefix_tokens=8000) for n in range(3)]
    acme.report(*off, *conversation(60, 3))
    assert read_under(acme, {}) == 2 * PREFIX
    assert read_under(acme, {"mode": "automatic"}) == 2 * PREFIX + 2 * 8000
    assert read_under(acme, {"mode": "automatic", "min_prefix_tokens": 9000}) == 2 * PREFIX
    assert replayed(acme, {"mode": "disabled"})["replayed"]["input_cost_usd"] == "0.18"
    assert replayed(acme, {"ttl_seconds": 60})["bypassed"] == {"ttl": 3}

    acme.owner.post(f"consents/{acme.owner.all_of('consents')[0]['id']}/revoke")
    acme.consent(max_retention_seconds=300)
    assert replayed(acme, HOUR)["bypassed"] == {"retention": 3}
    assert read_under(acme, HOUR, assume_consent=True) == 2 * PREFIX


def test_what_would_never_have_been_written_is_not_read(acme):
    assert read_under(acme, {"min_prefix_tokens": PREFIX}, call(0, 0, 9000), call(60, 9000, 2000)) == 0
    tainted = call(0, 0, 0, uncached=PREFIX, bypass_reason="sensitivity", seat="b")
    assert read_under(acme, HOUR, tainted, call(600, 0, PREFIX, seat="b"), seat="b") == 0


def test_wider_sharing_is_judged_by_hashes_and_principals(acme):
    people = ["aa" * 8, "aa" * 8, "bb" * 8]
    acme.report(*(call(n, 0, PREFIX, f"s{n}", segments=segments(), principal=each) for n, each in enumerate(people)))
    acme.report(call(9, 0, PREFIX, "no-hashes"))
    reads = {name: read_under(acme, {"sharing": name}) for name in ("session", "principal", "workspace")}
    assert reads == {"session": 0, "principal": PREFIX, "workspace": 2 * PREFIX}
    assert read_under(acme, {"share_instructions": True}) == 2 * PREFIX
    assert replayed(acme, {"sharing": "workspace"})["unjudged_calls"] == 1


def test_a_range_starts_with_what_was_cached_before_it(acme):
    events = conversation(600, 4)
    assert read_under(acme, HOUR, *events, **{"from": events[2]["time"]}) == 2 * PREFIX


def test_what_is_remembered_does_not_grow_with_the_history():
    cache = prefixes.Prefixes(3600)
    for second in range(50_000):
        cache.use("scope", [second], second)
    assert [bool(list(cache.find("scope", [(used, 1)], 50_000))) for used in (42_000, 46_400)] == [False, True]


def test_a_replay_whose_worker_died_is_run_again_and_bad_settings_are_named(acme):
    assert "settings.ttl" in faults(acme.owner.send("POST", "replays", {"settings": {"ttl": "1h"}}))
    path = f"replays/{acme.owner.post('replays', {'settings': HOUR})['id']}"
    for seconds, state in ((30, "running"), (-1, "done")):
        with acme.scope():
            ReplayJob.objects.update(state="running", claimed_until=timezone.now() + timedelta(seconds=seconds))
        tasks.study()
        assert acme.owner.get(path)["state"] == state


def test_a_slice_of_real_conversations_is_predicted_from_counts_alone(acme, shared_data):
    true_reads = 0
    for requests in islice(traces.weka(shared_data), 25):
        reads = traces.reads(requests)
        acme.report(*traces.events(requests, reads[300]))
        true_reads += sum(reads[3600])
    result = replayed(acme, HOUR)
    actual, predicted = (result[side]["tokens"]["cache_read"] for side in ("actual", "replayed"))
    assert predicted - actual == pytest.approx(true_reads - actual, rel=0.15)


def test_real_logs_at_their_own_ttl_cost_what_they_did(acme, shared_data):
    imported = gather("claude-code", shared_data / "agent-logs/claude-code")
    acme.report(*msgspec.to_builtins(list(imported.unsent), str_keys=True))
    own, longer = replayed(acme, FIVE_MINUTES), replayed(acme, HOUR)
    assert float(Decimal(own["replayed"]["input_cost_usd"])) == pytest.approx(29.11, rel=0.03)
    assert longer["replayed"]["tokens"]["cache_read"] > own["replayed"]["tokens"]["cache_read"]
