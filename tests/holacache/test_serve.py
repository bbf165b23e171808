import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.installation import REDIS_URL, descendants, free_port, is_running
from tests.organisation import SONNET, event
from tests.servers import on_postgresql
from tests.waiting import eventually


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.any_database
def test_serve_works_and_leaves_no_process_behind(installation, ending):
    server = installation.serve()
    installation.init()
    assert installation.agent.post("events", json={"events": [event(read=10**6, **SONNET)]}).json()["accepted"] == 1
    assert installation.settled_summary()["input_cost_usd"] == "0.3"
    children = descendants(server.pid)
    assert len(children) >= 3

    server.send_signal(ending)
    assert server.wait(30) == (-ending if ending == signal.SIGKILL else 0)
    eventually(lambda: not any(map(is_running, children)), seconds=60 if ending == signal.SIGKILL else 0)
    assert "Traceback" not in installation.log.read_text()
    assert installation.home.stat().st_mode & 0o077 == 0
    assert set(installation.folder.iterdir()) == {installation.home, installation.log}


@pytest.mark.any_database
def test_serve_restarts_a_part_that_is_killed(initialised):
    server = initialised.serve()
    for child in descendants(server.pid)[:2]:
        os.kill(child, signal.SIGKILL)
    eventually(lambda: initialised.log.read_text().count("starting it again") == 2)
    eventually(lambda: initialised.answers(initialised.port))
    initialised.agent.post("events", json={"events": [event(read=1)]})
    assert initialised.settled_summary()["calls"] == 1


def one_line_error(result):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.any_database
def test_a_taken_port_gets_one_line_with_the_fix(installation):
    with socket.create_server(("127.0.0.1", installation.port), reuse_port=True):
        line = one_line_error(installation.run("serve", "--port", installation.port))
    assert f"Port {installation.port} is in use" in line
    assert "--port" in line


@pytest.mark.any_database
def test_an_unwritable_home_gets_one_line_with_the_fix(installation):
    # Not even root can make a folder inside a file.
    (installation.folder / "file").touch()
    result = installation.run("serve", "--port", installation.port, HOLACACHE_HOME=f"{installation.folder}/file/home")
    assert "Set HOLACACHE_HOME" in one_line_error(result)


@pytest.mark.parametrize(
    ("name", "value"),
    [("DATABASE_URL", "mysql://x"), ("DATABASE_URL", "postgresql://127.0.0.1:{port}/x"), ("LEASE_SECONDS", "15m")],
)
@pytest.mark.any_database
def test_a_bad_setting_gets_one_line_that_names_it(installation, name, value):
    result = installation.run("migrate", **{f"HOLACACHE_{name}": value.format(port=installation.port)})
    assert f"HOLACACHE_{name}" in one_line_error(result)


def test_init_creates_what_is_missing_even_beside_itself(installation):
    with ThreadPoolExecutor() as pool:
        arguments = ("init", "--tenant", "acme", "--workspace", "prod", "--json")
        runs = [json.loads(text) for text in pool.map(lambda _: installation.output(*arguments), range(3))]
    assert all(list(keys) == ["tenant", "workspace", "admin_key", "agent_key"] for keys in runs)
    assert len({keys["agent_key"] for keys in runs}) == 3
    lines = installation.output("init", "--tenant", "acme", "--workspace", "dev").splitlines()
    assert [line.partition("=")[0] for line in lines[1:]] == [
        f"export HOLACACHE_{n}" for n in ("URL", "KEY", "ADMIN_KEY")
    ]
    assert "--tenant must be" in one_line_error(installation.run("init", "--tenant", "My Org", "--workspace", "w"))


def test_a_change_through_one_web_process_shows_in_the_next_poll_of_another(initialised):
    keys, other_port = initialised.keys, free_port()
    initialised.web()
    initialised.web(other_port)
    other = initialised.client(keys["agent_key"], f"http://127.0.0.1:{other_port}/api/v1")

    def consents_after(previous):
        response = other.get("policy", headers={"If-None-Match": previous.headers["ETag"]})
        assert response.status_code == 200
        return response, len(response.json()["consents"])

    poll = other.get("policy")
    consent = initialised.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": 300}).json()
    poll, count = consents_after(poll)
    assert count == 1
    initialised.owner.post(f"consents/{consent['id']}/revoke")
    assert consents_after(poll)[1] == 0


def test_concurrent_senders_and_admins_count_each_call_once_and_never_fork_the_ledger(live_tenant):
    events = [event(n, read=100 * (n % 7), write=50, session=f"s{n % 5}", **SONNET) for n in range(600)]

    def send(number):
        live_tenant.owner.put("policy", json={"defaults": {"expected_reuses": number}}).raise_for_status()
        return live_tenant.agent.post("events", json={"events": events[number % 3 :: 1 + number % 2]}).json()

    with ThreadPoolExecutor(6) as pool:
        assert sum(answer["accepted"] for answer in pool.map(send, range(12))) == 600
    summary = live_tenant.settled_summary()
    assert (summary["calls"], summary["tokens"]["cache_write"]) == (600, 30000)
    assert [entry["seq"] for entry in live_tenant.owner.get("audit").json()["results"]] == list(range(1, 17))


@pytest.mark.any_database
def test_a_chunked_body_is_read(live_tenant):
    chunks = iter([b'{"events": [', json.dumps(event()).encode(), b"]}"])
    assert live_tenant.agent.post("events", content=chunks).json()["accepted"] == 1


@pytest.mark.skipif(not REDIS_URL, reason="HOLACACHE_REDIS_URL is not set")
def test_workers_on_redis_catch_up_after_the_queue_is_lost(initialised):
    initialised.web()
    initialised.start("beat")
    initialised.agent.post("events", json={"events": [event(n, read=10**6, **SONNET) for n in range(1000)]})
    eventually(lambda: f"{initialised.name}:celery".encode() in initialised.queue_keys())
    assert initialised.owner.get("summary").json()["pending"] == 1000

    initialised.lose_queue()
    initialised.start("worker")
    initialised.start("worker")
    assert initialised.settled_summary()["input_cost_usd"] == "300"


@on_postgresql
def test_a_database_that_is_away_gives_503_until_it_is_back(initialised):
    initialised.web()
    etag = {"If-None-Match": initialised.agent.get("policy").headers["ETag"]}
    initialised.administer(f"ALTER DATABASE {initialised.name} ALLOW_CONNECTIONS false")
    initialised.administer(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{initialised.name}'"
    )
    for response in (
        initialised.agent.get("policy", headers=etag),
        initialised.agent.post("events", json={"events": []}),
        initialised.agent.get(f"{initialised.url}/readyz"),
    ):
        assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    assert initialised.agent.get(f"{initialised.url}/healthz").status_code == 200

    initialised.administer(f"ALTER DATABASE {initialised.name} ALLOW_CONNECTIONS true")
    eventually(lambda: initialised.agent.get("policy", headers=etag).status_code == 304)


@pytest.mark.any_database
def test_a_folder_with_other_files_keeps_its_mode_and_ours_are_private(installation):
    installation.home.mkdir()
    installation.home.chmod(0o755)
    (installation.home / "notes").touch()
    installation.init()
    assert installation.home.stat().st_mode & 0o777 == 0o755
    assert not any(path.stat().st_mode & 0o077 for path in installation.home.iterdir() if path.name != "notes")
