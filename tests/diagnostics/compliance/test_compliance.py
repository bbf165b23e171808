import csv
import hashlib
import io
import json
import random
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone
from typer.testing import CliRunner

from holacache.audit.verify import verify_export
from holacache.cli.commands import app
from tests.clock import START, stopped_at
from tests.diagnostics.dashboard.pages import csv_rows
from tests.organisation import SONNET, Organisation, at, event, unzipped

HOUR = 3600
CLASSES = ("before_enrolment", "covered", "unverifiable", "violations", "unrequested")
GPT = {"provider": "openai", "model": "gpt-5.5"}
GEMINI = {"provider": "google", "model": "gemini-3.8-flash"}
SPLIT = {"uncached": 1, "cache_read": 0, "cache_write": 30, "cache_write_by_ttl": {"300": 20, "3600": 10}}

# Each call is an agent of its own. Times are seconds from enrolment.
HISTORY = {
    "imported": ("before_enrolment", event(-86400, read=10, source="import", **SONNET)),
    "too-early": ("violations", event(HOUR - 1, write=10, requested=True, **SONNET)),
    "at-the-grant": ("covered", event(HOUR, write=10, requested=True, ttl_seconds=300, **SONNET)),
    "by-an-alias": ("covered", event(HOUR + 9, read=10, **SONNET | {"model": "claude-sonnet-4-6[1m]"})),
    "longer-ttl": ("violations", event(HOUR + 20, write=10, requested=True, ttl_seconds=3600, **SONNET)),
    "longer-write": ("violations", event(HOUR + 30, ttl_seconds=300, usage=SPLIT, **SONNET)),
    "not-cached": (None, event(HOUR + 40, uncached=10, requested=False, **SONNET)),
    "before-revoking": ("covered", event(3 * HOUR - 1, read=10, **SONNET)),
    "at-revoking": ("violations", event(3 * HOUR, read=10, requested=False, **SONNET)),
    "after-the-lease": ("violations", event(3 * HOUR + 900, status="failed", requested=True, usage=None, **SONNET)),
    "before-lapsing": ("covered", event(2 * HOUR - 1, read=10, requested=True, **GPT)),
    "lapsed": ("violations", event(2 * HOUR, read=10, requested=True, **GPT)),
    "on-its-own": ("unrequested", event(2 * HOUR + 5, read=10, requested=False, **GPT)),
    "unknown-retention": ("unverifiable", event(HOUR + 50, read=10, **GEMINI)),
    "never-consented": ("unrequested", event(HOUR + 60, read=10, provider="deepseek", model="deepseek-chat")),
}


@pytest.fixture
def fleet(db):
    with stopped_at(START):
        acme = Organisation("acme")
        acme.new_workspace("dev")
        acme.consent(workspace="dev", max_retention_seconds=None)
        acme.purge()
    with stopped_at(START + timedelta(hours=1)):
        claude = acme.consent(max_retention_seconds=300, approved_by="=Legal", notice_version="2026-11")
        acme.consent("openai", 86400, expires_at=at(2 * HOUR))
        acme.consent("google", 3600)
    with stopped_at(START + timedelta(hours=3)):
        acme.owner.post(f"consents/{claude['id']}/revoke")
    return acme


def play(acme, seed=0):
    """Shuffled, in small batches, and each call once more as a later report that lacks its counts."""
    chance, events = random.Random(seed), [call | {"agent": name} for name, (_, call) in HISTORY.items()]
    events += [{name: call[name] for name in ("id", "provider", "model")} | {"time": at(5 * HOUR)} for call in events]
    events += chance.sample(events, 8)
    chance.shuffle(events)
    with stopped_at(START + timedelta(hours=6)):
        for start in range(0, len(events), 3):
            acme.report(*events[start : start + 3])
            acme.run_job(batch_size=2, batches=chance.randrange(4))
    acme.run_job()


def classes(acme, **filters):
    report = acme.owner.get("compliance", **filters)
    assert report["pending"] == 0
    return {name: report[name]["calls"] for name in CLASSES if report[name]["calls"]}


def purge_everything(acme):
    with stopped_at(timezone.now() + timedelta(days=100)):
        acme.purge()
    assert acme.owner.get("events")["results"] == []


@pytest.mark.parametrize("seed", range(4))
def test_each_call_of_a_shuffled_history_has_its_class_before_and_after_a_purge(fleet, seed):
    play(fleet, seed)
    expected = {name: {kind: 1} if kind else {} for name, (kind, _) in HISTORY.items()}
    assert {name: classes(fleet, agent=name) for name in HISTORY} == expected
    report = fleet.owner.get("compliance")
    assert report["violations"] == {"calls": 6, "tokens": 70}
    assert [each["agent"] for each in report["findings"] if each["within_lease"]] == ["at-revoking"]
    assert all(each["first_time"] == each["last_time"] for each in report["findings"])

    purge_everything(fleet)
    play(fleet, seed + 1)
    assert {name: classes(fleet, agent=name) for name in HISTORY} == expected
    assert fleet.owner.get("compliance") == report


def test_a_range_is_exact_until_the_purge_and_then_hides_nothing(fleet):
    fleet.report(*(event(seconds, write=5, **SONNET) for seconds in (100, 200, 300)))
    fleet.run_job()
    middle = {"from": at(150), "to": at(250)}
    assert (classes(fleet, **middle), fleet.summary(**middle)["calls"]) == ({"violations": 1}, 1)
    assert classes(fleet, **{"from": at(110), "to": at(120)}) == {}
    purge_everything(fleet)
    assert (classes(fleet, **middle), fleet.summary(**middle)["calls"]) == ({"violations": 3}, 3)


def test_a_repeat_that_moves_a_call_moves_the_findings_times(fleet):
    last = event(300, write=5, **SONNET)
    for events in ([event(100, write=5, **SONNET), last], [last | {"time": at(200)}]):
        fleet.report(*events)
        fleet.run_job()
    (finding,) = fleet.owner.get("compliance")["findings"]
    assert (finding["calls"], finding["last_time"]) == (2, "2026-12-01T10:03:20Z")


def test_a_call_that_is_dated_ahead_is_judged_again_when_its_consent_ends(acme):
    consent = acme.consent()
    acme.report(event(write=5, time=(timezone.now() + timedelta(hours=1)).isoformat(), **SONNET))
    acme.run_job()
    assert classes(acme) == {"covered": 1}
    acme.owner.post(f"consents/{consent['id']}/revoke")
    acme.run_job()
    assert classes(acme) == {"violations": 1}


@pytest.mark.parametrize(("path", "query"), [("workspaces/prod/models", SONNET), ("workspaces/prod", {})])
def test_a_deletion_hides_no_violation_even_one_that_was_not_classed_yet(fleet, path, query):
    fleet.report(event(5, write=5, **SONNET))
    fleet.owner.ok("DELETE", path, **query)
    assert fleet.summary()["calls"] == 0
    if path == "workspaces/prod":
        fleet.new_workspace("prod")
    assert classes(fleet) == {"violations": 1}
    assert fleet.owner.get("compliance", workspace="prod")["violations"]["calls"] == 1
    assert "1 call went beyond consent" in fleet.member("auditor").read("compliance", period="all", workspace="prod")


def test_a_tenants_own_row_cannot_make_a_violation_the_providers_doing(fleet):
    fleet.report(event(5, write=5, **SONNET))
    fleet.owner.post("models", SONNET | {"caching": "implicit"})
    fleet.run_job()
    assert classes(fleet) == {"violations": 1}


def test_no_edit_of_the_catalog_lifts_a_violation(acme):
    acme.consent("acme", 300)
    row = {"provider": "acme", "model": "m1", "caching": "explicit"}
    acme.owner.post("models", row | {"retention_seconds": {"default": 86400}})
    acme.report(event(write=5, time=timezone.now().isoformat()))
    for edit in ({}, {"retention_seconds": {"default": 60}}):
        acme.run_job()
        acme.owner.post("models", row | edit)
    acme.run_job()
    assert classes(acme) == {"violations": 1}


def test_the_command_checks_the_files_of_the_evidence(acme, tmp_path):
    files = unzipped(acme.owner.download("compliance/evidence", agent="mira"))
    assert json.loads(files["ledger.jsonl"].splitlines()[-2])["after"]["agent"] == "mira"
    for change, status in (({}, 0), ({"findings.csv": b""}, 1), ({"extra.txt": b""}, 1)):
        with zipfile.ZipFile(tmp_path / "evidence.zip", "w") as archive:
            for name, content in (files | change).items():
                archive.writestr(name, content)
        result = CliRunner().invoke(app, ["audit", "verify", str(tmp_path / "evidence.zip")])
        assert (result.exit_code, "NOT WHOLE" in result.stdout) == (status, bool(status))


def test_the_page_shows_the_consents_of_any_day_and_those_that_need_a_look(fleet):
    play(fleet)
    fleet.consent("azure", expires_at=(timezone.now() + timedelta(days=3)).isoformat())
    auditor = fleet.member("auditor")

    def rows(name, **query):
        return list(csv.reader(io.StringIO(auditor.get("compliance", query | {"csv": name}).text)))[1:]

    assert rows("matrix", day="2026-11-30") == []
    then = {row[0]: row[1] for row in rows("matrix", day="2026-12-01")}
    assert then["anthropic"].startswith("Up to 5 min (agreed by =Legal, from 1 Dec")
    assert then["anthropic"].endswith("13:00)")
    assert [row[1][:8] for row in rows("matrix", day="2026-12-02")] == ["No conse", "Up to 1 ", "No conse"]
    assert sorted(row[:3] for row in rows("attention")) == [
        ["About to lapse", "azure", "all"],
        ["Never used", "anthropic", "dev"],
        ["Never used", "azure", "all"],
        ["Never used", "google", "all"],
    ]
    assert "rests on what agents report" in auditor.read("compliance")


def test_the_evidence_is_signed_and_agrees_with_the_report(fleet):
    play(fleet)
    files = unzipped(fleet.owner.download("compliance/evidence", **{"from": at(2 * HOUR), "to": "2026-12-02"}))
    lines = files.pop("ledger.jsonl").splitlines()
    assert verify_export(lines).seq == len(lines) - 1
    signed = json.loads(lines[-2])["after"]["sha256"]
    assert signed == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    findings = csv_rows(files["findings.csv"])
    consents = csv_rows(files["consents.csv"])
    assert {row["agent"] for row in findings if row["class"] == "violations"} == {
        "at-revoking",
        "after-the-lease",
        "lapsed",
    }
    assert {row["approved_by"] for row in consents if row["provider"] != "openai"} == {"", "'=Legal"}
    assert "openai" not in {row["provider"] for row in consents}
    assert b"3 calls went beyond consent" in files["report.html"]


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("consented", "fields", "expected"),
    [
        (300, SONNET, "unverifiable"),
        (3600, SONNET, "covered"),
        (60, SONNET, "violations"),
        (300, SONNET | {"ttl_seconds": 300}, "covered"),
        (300, SONNET | {"usage": SPLIT | {"cache_write_by_ttl": {"300": 20}}}, "unverifiable"),
        (300, {"provider": "bedrock", "model": "anthropic.claude-sonnet-4"}, "covered"),
    ],
)
def test_a_write_of_unknown_ttl_is_covered_only_if_every_ttl_would_be(acme, consented, fields, expected):
    acme.consent(fields["provider"], consented)
    acme.report(event(write=10, time=timezone.now().isoformat(), **fields))
    acme.run_job()
    report = acme.owner.get("compliance")
    assert [name for name in CLASSES if report[name]["calls"]] == [expected]
