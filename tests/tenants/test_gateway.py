"""What one sender does takes no thread from another."""

import asyncio
import socket
import threading
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from django import db

from tenants.gateway import bodies, lanes
from tests.organisation import event
from tests.waiting import eventually


def open_post(tenant, *headers):
    connection = socket.create_connection(("127.0.0.1", urlsplit(tenant.url).port), timeout=30)
    lines = ["POST /api/v1/events HTTP/1.1", "Host: x", f"Authorization: Bearer {tenant.keys['agent_key']}", *headers]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def test_senders_that_go_silent_hold_up_nobody(live_tenant):
    with ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(open_post(live_tenant, "Content-Length: 1000")).sendall(b'{"events":')
        assert live_tenant.agent.post("events", json={"events": [event()]}, timeout=5).json()["accepted"] == 1
        assert live_tenant.agent.get(f"{live_tenant.url}/healthz", timeout=5).status_code == 200


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_past_the_limit_gets_its_413_once_it_has_all_been_sent(live_tenant, is_chunked):
    connection = HTTPConnection("127.0.0.1", urlsplit(live_tenant.url).port, timeout=30)
    headers = {"Authorization": f"Bearer {live_tenant.keys['agent_key']}"}
    if not is_chunked:
        headers["Content-Length"] = 40 * 2**20
    connection.request("POST", "/api/v1/events", (b" " * 2**20 for _ in range(40)), headers)
    assert connection.getresponse().status == 413
    connection.close()


def test_a_body_that_is_declared_too_large_is_refused_before_it_is_sent(live_tenant):
    with open_post(live_tenant, f"Content-Length: {10**10}") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("limit", ["SILENCE_SECONDS", "BODY_SECONDS"])
def test_a_slow_body_has_a_deadline(monkeypatch, limit):
    async def trickle():
        while True:
            yield b"x"
            await asyncio.sleep(0.05)

    monkeypatch.setattr(bodies, limit, 0.01)
    with pytest.raises(TimeoutError):
        asyncio.run(bodies.receive(trickle(), None, limit=100))


def test_an_owner_has_a_share_of_a_lane_and_owners_take_turns(monkeypatch):
    monkeypatch.setattr(lanes, "MOST_WAITING", 3)
    lane, may_end, started = lanes.Lane("test", threads=2, share=1), threading.Event(), []

    def work(name):
        return lambda: (started.append(name), may_end.wait(30))

    async def scenario():
        turns = [lane.submit("busy", work("busy"))]
        eventually(lambda: started)
        turns += [lane.submit("busy", work(f"busy {number}")) for number in range(3)]
        with pytest.raises(lanes.LaneFull):
            lane.submit("busy", work("too many"))
        assert await lane.submit("quiet", lambda: "answered").done == "answered"
        assert (lane.withdraw(turns[0]), lane.withdraw(turns.pop(2))) == (False, True)
        may_end.set()
        await asyncio.gather(*(turn.done for turn in turns))

    asyncio.run(scenario())
    assert started == ["busy", "busy 0", "busy 2"]


def test_a_statement_that_runs_too_long_can_be_stopped(transactional_db):
    def endless():
        try:
            db.connection.cursor().execute(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT MAX(i) FROM n"
            )
        finally:
            db.connection.close()

    async def scenario():
        turn = lanes.Lane("test", threads=1, share=1).submit("", endless)
        while not turn.done.done():
            lanes.interrupt(turn)
            await asyncio.sleep(0.05)
        await turn.done

    with pytest.raises(db.OperationalError):
        asyncio.run(scenario())
