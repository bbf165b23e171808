import gzip
import json
from itertools import permutations

import pytest

from tests.organisation import at, event, faults

GZIP = {"Content-Encoding": "gzip"}


def test_a_bad_event_never_sinks_its_batch(acme):
    repeated = event(read=5)
    answer = acme.agent.post("events", {"events": [repeated, {"id": "x"}, 7, event(prompt="hi"), repeated, event()]})
    assert (answer["accepted"], answer["duplicates"]) == (2, 1)
    assert [(r["index"], r["field"]) for r in answer["rejected"]] == [(1, "time"), (2, ""), (3, "prompt")]
    assert acme.owner.get("summary")["pending"] == 2
    assert acme.summary()["calls"] == 2


@pytest.mark.parametrize("bad", [rb'"\ud83d"', b'"\xff"', b"1e999", b"[" * 300 + b"]" * 300])
def test_text_that_is_not_even_unicode_sinks_only_its_event(acme, bad):
    body = json.dumps({"events": [event(agent="BAD"), event(agent="𠀋")]}).encode().replace(b'"BAD"', bad)
    answer = acme.agent.post("events", body)
    assert (answer["accepted"], len(answer["rejected"])) == (1, 1)


def test_a_body_may_be_gzipped_or_start_with_a_bom(acme):
    body = json.dumps({"events": [event()]}).encode()
    assert acme.agent.post("events", gzip.compress(body), headers=GZIP)["accepted"] == 1
    assert acme.agent.post("events", b"\xef\xbb\xbf" + body)["duplicates"] == 1


@pytest.mark.parametrize(
    ("body", "headers", "status", "field"),
    [
        ({"events": [{}] * 1001}, {}, 413, "events"),
        (b" " * (8 * 2**20 + 1), {}, 413, "body"),
        (gzip.compress(b" " * (8 * 2**20 + 1)), GZIP, 413, "body"),
        (gzip.compress(b'{"events": []}')[:-5], GZIP, 400, "body"),
        (b"{}", {"Content-Encoding": "br"}, 415, "Content-Encoding"),
        (b'{"events": [', {}, 400, "body"),
        (b'{"events": ' + b"[" * 100_000, {}, 400, "body"),
        ([], {}, 400, "events"),
    ],
    ids=range(8),
)
def test_a_bad_request_is_refused_whole(acme, body, headers, status, field):
    assert field in faults(acme.agent.send("POST", "events", body, headers), status)


def test_a_request_at_the_limits_is_taken(acme):
    body = json.dumps({"events": [event() for _ in range(1000)]}).encode().ljust(8 * 2**20)
    assert acme.agent.post("events", body)["accepted"] == 1000


def test_a_call_counts_once_in_each_workspace(acme, stranger):
    call = event()
    for agent in (acme.agent, acme.new_workspace("dev"), stranger.agent):
        assert agent.post("events", {"events": [call]})["accepted"] == 1
    assert acme.report(call | {"time": at(-86400 * 90)})["duplicates"] == 1
    assert (acme.summary()["calls"], stranger.summary()["calls"]) == (2, 1)


def test_every_field_comes_back_as_it_was_sent(acme):
    sent = event(
        agent="míra", seat="s", run="r", session="x", status="cancelled", source="otlp", provider_request_id="q",
        service_tier="batch", requested=False, ttl_seconds=300, prefix_tokens=0, latency_ms=812, policy_revision=7,
        bypass_reason="size", invalidation_reason="tools", principal="ab" * 8, reuse_key="cd" * 32,
        time="2026-12-01T10:00:00.000001Z", segments=[{"id": "tools", "hash": "ef" * 8, "tokens": 1, "marked": False}],
        usage={"uncached": 2**31 - 1, "cache_read": 0, "cache_write": 3, "output": 4, "cache_write_by_ttl": {"300": 2}},
    )  # fmt: skip
    acme.report(sent)
    assert acme.owner.get("events")["results"][0].items() >= sent.items()


def test_reports_that_share_any_id_merge_the_same_in_every_order(acme):
    reports = [
        event(5, id="span", provider_request_id="req", source="otlp", agent="z", seat="only", usage={"output": 9}),
        event(9, id="msg", source="client", agent="a", usage={"output": 1, "cache_read": 7}),
        event(2, id="msg", provider_request_id="req", source="import", agent="m", seat="imported", run="r1"),
        event(7, id="span", source="import", run="r2"),
    ]
    expected = {"id": "msg", "time": "2026-12-01T10:00:02Z", "agent": "a", "seat": "imported", "run": "r2"}
    for number, order in enumerate(permutations(reports)):
        agent = acme.new_workspace(f"w{number}")
        for report in order:
            acme.report(report, through=agent)
            acme.run_job(batches=number % 2)
        assert acme.report(*order, through=agent)["duplicates"] == 4
        (merged,) = acme.owner.get("events", workspace=f"w{number}")["results"]
        assert merged.items() >= (expected | {"usage": {"output": 9}, "source": "client"}).items()
    assert (acme.summary()["calls"], acme.summary()["tokens"]["cache_read"]) == (24, 0)


def test_a_bound_key_cannot_take_over_another_agents_call(acme):
    call = event(read=5)
    acme.report(call, through=acme.key("agent", agent="mira"))
    assert acme.report(call, through=acme.key("agent", agent="zeta"))["duplicates"] == 1
    assert acme.summary(agent="mira")["calls"] == 1


@pytest.mark.parametrize("model", ["C:Users/alice/secret", "home/alice/merger", "src/main.rs", "api.acme.dev/v1/chat"])
def test_a_path_without_a_root_is_no_model(acme, model):
    assert acme.agent.post("events", {"events": [event(model=model)]})["rejected"][0]["field"] == "model"


@pytest.mark.parametrize("label", ["agent", "team", "user"])
def test_a_bound_key_cannot_replace_anothers_call_by_its_former_id(acme, label):
    acme.report(event(id="old", read=5, source="import", **{label: "mira"}))
    acme.report(event(read=1, source="import", former_id="old"), through=acme.key("agent", **{label: "zeta"}))
    assert acme.summary(**{label: "mira"})["tokens"]["cache_read"] == 5
    acme.report(event(read=7, source="import", former_id="old"), through=acme.key("agent", **{label: "mira"}))
    assert acme.summary(**{label: "mira"})["tokens"]["cache_read"] == 7


def test_a_key_that_is_bound_to_a_user_replaces_a_call_that_names_nobody(acme):
    acme.report(event(id="old", read=5, source="import"))
    acme.report(event(read=7, source="import", former_id="old"), through=acme.key("reporter", user="ann"))
    assert acme.summary()["tokens"]["cache_read"] == 7
