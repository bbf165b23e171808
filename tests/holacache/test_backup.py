import shutil
import threading

import pytest
from django.db import transaction

from holacache.audit.verify import verify_export
from holacache_client import Holacache
from tests.installation import DATABASE_URL
from tests.organisation import SONNET, event
from tests.waiting import eventually


@pytest.mark.skipif(bool(DATABASE_URL), reason="backup and restore are for the embedded database")
def test_a_backup_of_a_busy_server_restores_whole_and_agents_follow_it(initialised):
    keys = initialised.keys
    initialised.env |= {"HOLACACHE_POLL_SECONDS": "1"}
    server = initialised.serve()
    initialised.owner.put("policy", json={"defaults": {"mode": "automatic"}})
    initialised.output("audit", "rotate-key")
    signing_keys, stop = initialised.agent.get("audit/keys").json(), threading.Event()

    def send():
        while not stop.wait(0.01):
            initialised.agent.post("events", json={"events": [event(read=1) for _ in range(50)]})

    (sender := threading.Thread(target=send)).start()
    eventually(lambda: initialised.owner.get("summary").json()["calls"])
    initialised.output("backup", "backup.zip")
    stop.set()
    sender.join()
    assert (initialised.folder / "backup.zip").stat().st_mode & 0o077 == 0

    initialised.owner.put("policy", json={"defaults": {"mode": "disabled"}})
    cache = Holacache(agent="a", url=initialised.url, key=keys["agent_key"], state_dir=initialised.folder / "state")
    initialised.callback(cache.close)
    eventually(lambda: cache.decide(**SONNET).mode == "disabled")
    assert "Stop `holacache serve` first" in initialised.run("restore", "backup.zip").stderr
    server.terminate()
    server.wait()
    assert "is not from `holacache backup`" in initialised.run("restore", "log").stderr
    initialised.output("audit", "rotate-key")
    rotated = initialised.output("audit", "keys")
    assert "replaced-" in initialised.output("restore", "backup.zip")
    assert initialised.output("audit", "keys") == rotated
    shutil.rmtree(initialised.home)
    initialised.output("restore", "backup.zip")

    initialised.serve()
    eventually(lambda: cache.decide(**SONNET).mode == "automatic")
    summary = initialised.settled_summary()
    assert (summary["calls"] % 50, summary["calls"] > 0, summary["tokens"]["cache_read"]) == (0, True, summary["calls"])
    assert initialised.agent.get("audit/keys").json() == signing_keys
    assert verify_export(initialised.owner.get("audit/export").content.splitlines())


def test_a_database_that_was_put_back_by_other_means_starts_a_new_epoch_by_itself(acme):
    with transaction.atomic():
        acme.consent()
        later = acme.agent.send("GET", "policy")
        transaction.set_rollback(True)
    forgery = '"9' + later["ETag"][1:]
    assert acme.agent.get("policy", headers={"If-None-Match": forgery})["epoch"] == later.json()["epoch"]
    epochs = {acme.agent.get("policy", headers={"If-None-Match": later["ETag"]})["epoch"] for _ in range(2)}
    assert len(epochs - {later.json()["epoch"]}) == len(epochs) == 1
    assert acme.actions().count("tenant.restored") == 1
