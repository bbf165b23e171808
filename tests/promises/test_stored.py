"""What each release stored opens, whole, in this one."""

import json
import shutil

import pytest

from tests.installation import DATABASE_URL, kill
from tests.promises.stored import RELEASES, client_of, reports

every_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)


def within(old, new):
    """`new`, without the fields that later releases have added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: within(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def without_pending(report):
    """After an upgrade, stored events count as pending until the job has gone over them."""
    if isinstance(report, dict):
        return {name: without_pending(value) for name, value in report.items() if name != "pending"}
    if isinstance(report, list):
        return [without_pending(item) for item in report]
    return report


@every_release
def test_a_database_and_a_clients_call_log(release, installation):
    """On PostgreSQL, the database is moved there first."""
    expected = json.loads((release / "expected.json").read_text())
    installation.output("restore", release / "backup.zip", HOLACACHE_DATABASE_URL="")
    if DATABASE_URL:
        assert "Copied" in installation.output("move-to-postgresql")
        assert "already holds" in installation.run("move-to-postgresql").stderr
        (installation.home / "holacache.sqlite3").unlink()
    installation.use(expected["keys"])
    installation.web()
    found = reports(installation)
    assert found["audit?limit=1000"]["results"].pop()["action"] == "tenant.restored"
    assert without_pending(within(expected["reports"], found)) == without_pending(expected["reports"])
    assert installation.agent.post("events", json={"events": [expected["repeat"]]}).json()["duplicates"] == 1
    assert installation.output("rollups", "verify")
    (installation.folder / "now.jsonl").write_bytes(installation.owner.get("audit/export").content)
    trust = ("--public-key", release / "audit-keys.json")
    assert "Whole" in installation.output("audit", "verify", release / "audit.jsonl", *trust)
    assert "extends" in installation.output(
        "audit", "verify", "now.jsonl", *trust, "--checkpoint", release / "audit.jsonl"
    )

    worker = installation.start("worker", "--beat")
    installation.settled_summary()
    kill(worker)
    settled = reports(installation)
    # The worker may also have changed the advice and the ledger.
    for path in expected["reports"]:
        if path.startswith(("summary", "timeseries", "events", "runs", "compliance")):
            assert within(expected["reports"][path], settled[path]) == expected["reports"][path]

    (state := installation.folder / "state").mkdir()
    shutil.copy(release / "prompt-cache.sqlite3", state)
    with client_of(installation.port, expected["keys"]["agent_key"], state) as cache:
        assert (cache.flush(30), cache.outbox()) == (True, (0, 0))
    run = installation.agent.get("runs/r-2").json()
    assert (run["calls"], run["tokens"]["cache_read"], run["tokens"]["cache_write"]) == (2, 1400, 1400)
