"""Real processes on a bad night. Afterwards, each acknowledged event counts once, and the rollups equal a recount."""

import os
import signal
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count

import httpx2
import psycopg
import pytest

from tests.installation import DATABASE_URL, Installation, descendants, free_port
from tests.organisation import M1_PRICE, SONNET, event
from tests.servers import on_postgresql, postgres_server, redis_server, small_disk
from tests.waiting import eventually

BATCH = 200


def batch(number, **fields):
    return [
        event(n, read=100 * (n % 7), write=1, id=f"b{n}", session=f"s{n % 9}", agent=f"a{n % 3}", **SONNET | fields)
        for n in range(number * BATCH, (number + 1) * BATCH)
    ]


class Sender(threading.Thread):
    """Sends each batch until it is acknowledged, and never again."""

    def __init__(self, installation):
        super().__init__()
        self.installation = installation
        self.acknowledged = 0
        self.answers = Counter()
        # It ends once the batch in hand is acknowledged or, if it gives up, at that batch's next failure.
        self.is_done = False
        self.gives_up = False

    def run(self):
        for number in count():
            while not self._send(number):
                if self.gives_up:
                    return
                time.sleep(0.05)
            self.acknowledged += 1
            if self.is_done:
                return
            time.sleep(0.02)

    def _send(self, number):
        try:
            status = self.installation.agent.post("events", json={"events": batch(number)}).status_code
        except httpx2.TransportError:
            status = "no answer"
        self.answers[status] += 1
        return status == 200

    def goes_on(self):
        so_far = self.acknowledged
        eventually(lambda: self.acknowledged > so_far + 3)


@contextmanager
def traffic(installation):
    (sender := Sender(installation)).start()
    try:
        sender.goes_on()
        eventually(lambda: installation.owner.get("summary").json()["calls"])
        yield sender
        sender.goes_on()
    except BaseException:
        sender.gives_up = True
        raise
    finally:
        sender.is_done = True
        sender.join()
    assert set(sender.answers) <= {200, 503, "no answer"}
    summary = installation.settled_summary()
    assert summary["calls"] == summary["tokens"]["cache_write"] == sender.acknowledged * BATCH
    assert "equal a recount" in installation.output("rollups", "verify")
    assert installation.owner.get("set-aside").json()["results"] == []


def is_frozen_in_a_batch(installation, part):
    """Stops a part, and lets it go on unless it holds the workspace's lock."""
    os.killpg(part, signal.SIGSTOP)
    try:
        installation.sql("UPDATE diagnostics_stream SET last_seq = last_seq", lock_seconds=1)
    except (sqlite3.OperationalError, psycopg.errors.LockNotAvailable):
        return True
    os.killpg(part, signal.SIGCONT)
    return False


@pytest.mark.slow
def test_kill_9_of_the_web_server_the_worker_and_then_all(initialised):
    server = initialised.serve()
    with traffic(initialised) as sender:
        for part in descendants(server.pid)[:2]:
            eventually(partial(is_frozen_in_a_batch, initialised, part))
            os.killpg(part, signal.SIGKILL)
            sender.goes_on()
        eventually(lambda: initialised.log.read_text().count("starting it again") == 2)
        eventually(partial(is_frozen_in_a_batch, initialised, descendants(server.pid)[0]))
        for pid in (server.pid, *descendants(server.pid)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        server.wait()
        initialised.serve()
    assert sender.answers["no answer"]


@on_postgresql
@pytest.mark.database
def test_postgresql_crashes_and_redis_is_stopped_and_flushed(tmp_path):
    with postgres_server() as postgres, redis_server() as redis, Installation(tmp_path) as installation:
        installation.env |= {
            "HOLACACHE_DATABASE_URL": postgres.url,
            "HOLACACHE_REDIS_URL": f"redis://127.0.0.1:{redis.port}",
        }
        installation.init()
        parts = [installation.web(), installation.start("worker"), installation.start("beat")]
        with traffic(installation) as sender:
            postgres.stop()
            eventually(lambda: sender.answers[503] > 10)
            postgres.start()
            sender.goes_on()
            redis.stop()
            sender.goes_on()
            eventually(lambda: "redis" in installation.log.read_text().lower())
            redis.start()
        assert [part.poll() for part in parts] == [None] * 3
        assert "secret" not in installation.log.read_text()


@pytest.mark.database
@pytest.mark.slow
def test_a_full_disk(tmp_path):
    with ExitStack() as stack:
        disk = stack.enter_context(small_disk(150))
        database = (
            {"HOLACACHE_DATABASE_URL": stack.enter_context(postgres_server(parent=disk)).url} if DATABASE_URL else {}
        )
        installation = stack.enter_context(Installation(tmp_path))
        installation.env |= database | {"HOLACACHE_HOME": str(disk / "home")}
        installation.init()
        server = installation.serve()
        with traffic(installation) as sender:
            with suppress(OSError), (disk / "ballast").open("wb", buffering=0) as ballast:
                while ballast.write(bytes(2**16)):
                    pass
            eventually(lambda: sender.answers[503] > 30)
            (disk / "ballast").unlink()
        assert server.poll() is None


def test_an_event_that_makes_the_worker_raise_blocks_no_other(initialised):
    initialised.web()
    initialised.agent.post("events", json={"events": batch(0)})
    initialised.sql("UPDATE diagnostics_event SET write_split = 'broken' WHERE call_id = 'b7'")
    initialised.start("worker", "--beat")
    assert initialised.settled_summary()["calls"] == BATCH - 1
    assert [each["id"] for each in initialised.owner.get("set-aside").json()["results"]] == ["b7"]
    assert "equal a recount" in initialised.output("rollups", "verify")

    mended = """replace(CAST("row" AS text), '"broken"', 'null')"""
    initialised.sql(f'UPDATE diagnostics_setaside SET "row" = {mended}{"::jsonb" if DATABASE_URL else ""}')
    assert "1 event again" in initialised.output("rollups", "retry")
    assert initialised.settled_summary()["calls"] == BATCH


@pytest.mark.slow
def test_many_senders_of_the_same_events_beside_a_purge_a_deletion_and_a_price(initialised):
    initialised.serve()
    owner, old, doomed = initialised.owner, batch(0), batch(9, model="claude-opus-5-5")
    initialised.agent.post("events", json={"events": old})
    initialised.settled_summary()
    initialised.sql("UPDATE diagnostics_event SET received = 0")
    initialised.agent.post("events", json={"events": doomed})
    fresh = [[each | {"time": "2026-12-02T10:00:00Z"} for each in batch(number)] for number in range(1, 5)]

    def send(_):
        return sum(
            initialised.agent.post("events", json={"events": each}).json()["accepted"]
            for each in [old, doomed, *fresh] * 4
        )

    def delete_a_model():
        return owner.delete("workspaces/prod/models?provider=anthropic&model=claude-opus-5-5").raise_for_status()

    def add_a_price():
        return owner.post("prices", json=M1_PRICE | SONNET | {"effective_from": "2026-12-02"}).raise_for_status()

    with ThreadPoolExecutor(8) as pool:
        chores = [pool.submit(initialised.output, "purge"), pool.submit(delete_a_model), pool.submit(add_a_price)]
        accepted = sum(pool.map(send, range(5)))
        while not all(chore.done() for chore in chores):
            accepted += send(0)
        assert all(chore.result() for chore in chores)
    assert (accepted, initialised.settled_summary()["calls"]) == (4 * BATCH, 5 * BATCH)
    initialised.output("purge")
    assert len(owner.get("events", params={"limit": 1000}).json()["results"]) == 4 * BATCH
    reads = sum(each["usage"]["cache_read"] for events in fresh for each in events)
    cost = owner.get("summary", params={"from": "2026-12-02"}).json()["input_cost_usd"]
    assert float(cost) == pytest.approx((reads * 0.2 + 4 * BATCH * 2.5) / 10**6)
    assert initialised.output("rollups", "verify")

    whole = initialised.settled_summary()
    initialised.sql("UPDATE diagnostics_rollup SET calls = calls + 1 WHERE span <> 3600")
    assert initialised.run("rollups", "verify").returncode == 1
    initialised.output("rollups", "rebuild")
    assert (initialised.run("rollups", "verify").returncode, initialised.settled_summary()) == (0, whole)


@on_postgresql
def test_two_web_processes_and_two_workers_give_the_figures_of_one(initialised, acme):
    key, ports = initialised.keys["agent_key"], [initialised.port, free_port()]
    for port in ports:
        initialised.start("worker")
        initialised.web(port)
    initialised.start("beat")
    senders = [initialised.client(key, f"http://127.0.0.1:{port}/api/v1") for port in ports]
    batches = [batch(number) for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: senders[n % 2].post("events", json={"events": batches[n // 2]}).raise_for_status(),
                range(23, -1, -1),
            )
        )
    for events in batches:
        acme.report(*events)
    assert initialised.settled_summary() == acme.summary()
