"""What an auditor asks: who made a key, who let a member in, and what a download proves."""

import json
import re
import shutil
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone
from typer.testing import CliRunner

from holacache.cli.commands import app
from tenants.models import Member
from tests.clock import stopped_at
from tests.organisation import SONNET, event, unzipped

pytestmark = pytest.mark.any_database


def verify(*arguments):
    result = CliRunner().invoke(app, ["audit", "verify", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def test_removing_a_member_can_revoke_their_keys(acme):
    owner, admin = acme.member("owner"), acme.member("admin")
    admin.submit("settings/keys/new", name="Laptop", role="viewer")
    assert "admin@acme.example" in owner.read("settings/keys")
    with acme.scope():
        path = f"settings/members/{Member.objects.get(role='admin').id}"
    assert "Also revoke the 1 key that they made “Laptop”" in owner.read(path)
    owner.submit(path, role="none", revoke_keys="on")
    assert [key["created_by"] for key in acme.owner.all_of("keys")] == ["command:init"] * 2


def test_joining_names_the_inviter_and_writes_to_no_other_ledger(acme, stranger):
    invitation = acme.member("owner").submit("settings/invitations/new", note="n", role="viewer")
    guest = stranger.member("viewer")
    before = stranger.actions()
    guest.submit(re.search(r"/join/\S+", invitation)[0])
    assert stranger.actions() == before
    assert acme.owner.all_of("audit")[-1]["after"] == {"role": "viewer", "invited_by": "user:owner@acme.example"}


def test_evidence_holds_no_call_from_outside_its_period_after_a_purge(acme):
    hour = timezone.now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=2)
    acme.report(*(event(time=(hour + timedelta(minutes=each)).isoformat(), read=5, **SONNET) for each in (10, 50, 70)))
    acme.run_job()
    with stopped_at(timezone.now() + timedelta(days=100)):
        acme.purge()
        start = (hour + timedelta(minutes=30)).isoformat()
        files = unzipped(acme.owner.download("compliance/evidence", **{"from": start}))
    _, finding = files["findings.csv"].decode().splitlines()
    assert '"1","5"' in finding
    assert "This leaves out 2 calls" in files["report.html"].decode()


@pytest.fixture
def evidence(acme, tmp_path):
    path = tmp_path / "evidence.zip"
    path.write_bytes(acme.owner.download("compliance/evidence"))
    shutil.unpack_archive(path, tmp_path / "folder")
    return path


def test_an_unzipped_folder_is_checked_however_it_is_named(evidence, tmp_path):
    folder = tmp_path / "folder"
    (folder / ".DS_Store").touch()
    status, output = verify(folder)
    assert (status, 'not here: [".DS_Store"]' in output) == (0, True)
    status, output = verify(shutil.copy(folder / "ledger.jsonl", tmp_path), "--json")
    assert json.loads(output)["unchecked_files"] == ["consents.csv", "findings.csv", "report.html"]

    (folder / "findings.csv").write_text("")
    for given in (folder, folder / "ledger.jsonl"):
        assert verify(given) == (1, 'NOT WHOLE. "findings.csv" is not the file that was signed.\n')


def test_a_tenants_export_is_whole_and_evidence_is_a_checkpoint(acme, evidence, tmp_path):
    export = tmp_path / "export"
    export.write_bytes(acme.owner.download("export"))
    for earlier in (evidence, tmp_path / "folder"):
        status, output = verify(export, "--checkpoint", earlier)
        assert (status, "It extends" in output, 'not here: ["events/", "tables/"]' in output) == (0, True, True)
    assert verify(evidence, "--checkpoint", export)[0] == 1


def test_a_zip_that_cannot_be_read_gets_a_sentence(evidence):
    with zipfile.ZipFile(evidence, "a") as archive:
        archive.getinfo("ledger.jsonl").flag_bits |= 1
        archive.comment = b"so that the directory is written again"
    assert verify(evidence) == (1, "NOT WHOLE. The zip is damaged, or has a password.\n")
