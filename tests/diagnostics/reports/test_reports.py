import random
from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.organisation import SONNET, at, event, faults


def test_an_empty_summary_has_nulls_and_no_made_up_zeros(acme):
    assert acme.summary() == {
        "calls": 0,
        "pending": 0,
        "outcomes": {"hit": 0, "miss": 0, "unknown": 0, "bypassed": 0, "failed": 0, "cancelled": 0},
        "rates": {"hit": None, "miss": None, "bypass": None},
        "cached_token_share": None,
        "tokens": {"uncached": 0, "cache_read": 0, "cache_write": 0, "output": 0},
        "bypass_reasons": {},
        "invalidation_reasons": {},
        "invalidation_cost_usd": {},
        "input_cost_usd": None,
        "savings_usd": None,
        "keep_alive": {"calls": 0, "cost_usd": None},
        "unpriced_calls": 0,
        "output_cost_usd": None,
        "estimated_cost_usd": None,
        "cost_usd": None,
    }
    assert acme.summary(group_by="model")["groups"] == []


@pytest.mark.parametrize(
    ("label", "value", "other"),
    [
        ("workspace", "dev", "prod"),
        ("agent", "a", None),
        ("seat", "s", None),
        ("provider", "p", "acme"),
        ("model", "m", "m1"),
    ],
)
def test_each_label_filters_and_groups(acme, label, value, other):
    acme.report(event(run="r1"), event(run="r1"))
    acme.report(event(run="r2", agent="a", seat="s", provider="p", model="m"), through=acme.new_workspace("dev"))
    assert acme.owner.get("summary", **{label: value})["pending"] == 1
    assert acme.summary(**{label: value})["calls"] == 1
    assert [(g[label], g["calls"]) for g in acme.summary(group_by=label)["groups"]] == [(other, 2), (value, 1)]
    for route in ("events", "runs", "timeseries"):
        (only,) = acme.owner.get(route, **{label: value})["results"]
        assert only.get("calls", 1) == 1


@pytest.mark.parametrize(
    ("start", "end", "calls"),
    [
        (at(0), at(3600), 2),
        (at(0.000001), at(3600.000001), 2),
        (at(3599), at(3599), 0),
        ("2026-12-01", "2026-12-02", 3),
        ("2026-12-01T12:00:00 01:00", "", 2),
        ("0001-01-01", "9999-12-31", 4),
    ],
)
def test_from_is_inclusive_and_to_is_exclusive(acme, start, end, calls):
    acme.report(*(event(seconds) for seconds in (0, 3599, 3600, 14 * 3600)))
    assert acme.summary(**{"from": start, "to": end})["calls"] == calls


@pytest.mark.parametrize(
    ("query", "field", "status"),
    [
        ({"from": "2026-12-01T10:00"}, "from", 400),
        ({"from": "2026-12-02", "to": "2026-12-01"}, "to", 400),
        ({"group_by": "run"}, "group_by", 400),
        ({"modle": "m1"}, "modle", 400),
        ({"agent": ["a", "b"]}, "agent", 400),
        ({"agent": "a\x00"}, "agent", 400),
        ({"workspace": "nowhere"}, "workspace", 404),
    ],
)
def test_a_bad_filter_is_refused_and_never_ignored(acme, query, field, status):
    assert list(faults(acme.owner.send("GET", "summary", **query), status)) == [field]


def test_a_timeseries_has_a_summary_for_each_period(acme):
    acme.report(*(event(seconds, read=10**6, **SONNET) for seconds in (0, 1800, 7200, 86400)))
    acme.run_job()

    def periods(**query):
        return [(p["start"], p["calls"], p["savings_usd"]) for p in acme.owner.get("timeseries", **query)["results"]]

    assert periods() == [("2026-12-01T00:00:00Z", 3, "8.1"), ("2026-12-02T00:00:00Z", 1, "2.7")]
    hours = periods(interval="hour", **{"from": at(1), "to": at(86400)})
    assert hours == [("2026-12-01T10:00:00Z", 1, "2.7"), ("2026-12-01T12:00:00Z", 1, "2.7")]


def test_pages_of_events_and_runs_miss_nothing_where_times_tie(acme):
    sent = [event(n // 5, run=f"r{n % 4}") for n in range(14)]
    acme.report(*sent[:7])
    acme.report(*sent[7:], through=acme.new_workspace("dev"))
    listed = acme.owner.all_of("events", limit=3)
    assert [call["id"] for call in listed] == [call["id"] for call in reversed(sent)]
    runs = acme.owner.all_of("runs", limit=3)
    assert [(run["workspace"], run["run"]) for run in runs[:2]] == [("dev", "r1"), ("dev", "r0")]
    assert (len(runs), sum(run["calls"] for run in runs)) == (8, 14)
    assert len(acme.owner.get("events", run="r1", outcome="miss")["results"]) == 4


def test_runs_are_listed_and_summed_within_a_range(acme):
    acme.report(*(event(seconds, read=1, run=run) for seconds, run in ((0, "a"), (10, "b"), (20, "b"), (30, "b"))))
    runs = acme.owner.all_of("runs", **{"from": at(5), "to": at(25)})
    assert [(run["run"], run["calls"]) for run in runs] == [("b", 2)]
    assert len(acme.owner.all_of("events", run="b", **{"from": at(15)})) == 2


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL plans for the size of the table.")
@pytest.mark.parametrize(("path", "query"), [("runs", {"agent": "mira"}), ("events", {"run": "r"})])
def test_a_runs_calls_are_found_by_its_index(acme, path, query):
    acme.report(event(read=1, run="r", agent="mira"))
    acme.run_job()
    with CaptureQueriesContext(connection) as queries:
        assert len(acme.owner.all_of(path, **query)) == 1
    of_runs = [each["sql"] for each in queries if '"run" IN' in each["sql"]]
    plans = [str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()) for sql in of_runs]
    assert plans
    assert all("event_run (workspace_id=? AND run=?)" in plan for plan in plans)


def test_a_run_is_summed_up_before_the_job_has_seen_it(acme):
    acme.report(
        event(0, write=10**6, run="earlier", session="s", **SONNET),
        event(900, write=10**6, run="r", session="s", **SONNET),
    )
    at_once = acme.agent.get("runs/r")
    assert (at_once["savings_usd"], at_once["invalidation_reasons"]) == ("-0.75", {"expired": 1})
    assert acme.owner.get("summary")["pending"] == 2
    acme.run_job()
    assert acme.agent.get("runs/r") == at_once
    assert acme.new_workspace("dev").send("GET", "runs/r").status_code == 404


def test_whole_hours_are_read_from_rollups(acme):
    acme.report(event(read=1))
    acme.run_job()
    with CaptureQueriesContext(connection) as queries:
        assert acme.owner.get("summary", **{"from": at(-90000), "to": at(90000)})["calls"] == 1
    (only,) = [query["sql"] for query in queries if "diagnostics_event" in query["sql"]]
    assert '"todo" IS NOT NULL' in only


def test_an_empty_repeat_does_not_drop_a_filter(acme):
    assert faults(acme.owner.send("GET", "summary", agent=["nobody", ""])) == {"agent": "can be given only once"}


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only its index holds hashes of runs.")
def test_runs_whose_hashes_collide_stay_apart(acme):
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT array_agg('r' || n) FROM generate_series(1, 300000) n"
            " GROUP BY hashtext('r' || n) HAVING COUNT(*) = 2 LIMIT 1"
        )
        ((one, other),) = cursor.fetchone()
    acme.report(event(0, read=1, run=one), event(1, read=1, run=other), event(2, read=1, run=other))
    assert [(run["run"], run["calls"]) for run in acme.owner.all_of("runs")] == [(other, 2), (one, 1)]
    assert acme.agent.get(f"runs/{one}")["calls"] == len(acme.owner.all_of("events", run=one)) == 1


def test_any_range_sums_the_calls_within_it(acme):
    rng, days = random.Random(1), 86400
    times = [-rng.randrange(40 * days) for _ in range(400)]
    acme.report(*(event(seconds, read=n, agent=f"a{n % 2}") for n, seconds in enumerate(times)))
    acme.run_job()
    for _ in range(25):
        start, end = sorted(rng.randrange(-41 * days, days) for _ in "ab")
        query, within = {"from": at(start), "to": at(end)}, [n for n, time in enumerate(times) if start <= time < end]
        for grouping in ({}, {"group_by": "agent"}):
            summary = acme.owner.get("summary", **query, **grouping)
            assert (summary["calls"], summary["tokens"]["cache_read"]) == (len(within), sum(within))
        per_day = Counter(at(times[n])[:10] for n in within)
        assert {p["start"][:10]: p["calls"] for p in acme.owner.get("timeseries", **query)["results"]} == per_day
