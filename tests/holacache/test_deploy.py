import json
import os
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import httpx2
import psycopg
import pytest
from django.test import Client

from holacache.logs import JsonFormatter
from tests.clock import clock_variables
from tests.installation import COMMAND, Installation, descendants, free_port, is_running
from tests.organisation import SONNET, event
from tests.paths import REPOSITORY
from tests.servers import Daemon, on_postgresql, on_sqlite, postgres_server, program, redis_server
from tests.waiting import eventually

SECRETS = {"HOLACACHE_SECRET_KEY": "0123456789abcdef" * 4, "POSTGRES_PASSWORD": "fedcba9876543210"}


def compose_config(folder, **variables):
    is_plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    command = ["docker", "compose"] if is_plugin else [program("docker-compose")]
    shutil.copy(REPOSITORY / "docker-compose.yml", folder)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    options = {"cwd": folder, "env": {"PATH": os.environ["PATH"]}, "capture_output": True, "text": True}
    return subprocess.run([*command, "config", "--format", "json"], **options)


@on_postgresql
@pytest.mark.database
def test_the_compose_files_commands_and_health_checks_run_as_plain_processes(tmp_path):
    assert [compose_config(tmp_path, **{name: value}).returncode > 0 for name, value in SECRETS.items()] == [True] * 2
    services = json.loads(compose_config(tmp_path, **SECRETS).stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["web"]
    account = services["postgres"]["environment"]
    with (
        postgres_server(account["POSTGRES_USER"], account["POSTGRES_PASSWORD"]) as postgres,
        redis_server() as redis,
        Installation(tmp_path) as installation,
    ):
        # The image makes a database that is named after its user.
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {account['POSTGRES_USER']}")

        def here(name):
            """The service, with only its addresses changed."""
            places = {"postgres:5432": f"127.0.0.1:{postgres.port}", "redis:6379": f"127.0.0.1:{redis.port}"}
            places |= {
                "0.0.0.0": "127.0.0.1",
                "8000": str(installation.port),
                "/tmp/": f"{tmp_path}/{name}-",
                "$$": "$",
            }
            service = json.loads(
                re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], json.dumps(services[name]))
            )
            # The container's own file system is read-only.
            system = {"PATH": f"{Path(COMMAND).parent}:{os.defpath}", "HOLACACHE_HOME": "/proc/nowhere"}
            service["environment"] |= system
            installation.env = service["environment"] | clock_variables()
            return service

        def is_healthy(name):
            service = here(name)
            kind, *command = service["healthcheck"]["test"]
            # On the real clock, as are the times of the files that it looks at.
            return not subprocess.run(
                command, shell=kind == "CMD-SHELL", env=service["environment"], capture_output=True
            ).returncode

        assert "one-time link" in installation.output(*here("migrate")["command"][1:])
        installation.init()
        parts = []
        for name in ("web", "beat", "worker"):
            assert not is_healthy(name)
            parts.append(installation.start(*here(name)["command"][1:]))
            eventually(lambda name=name: is_healthy(name))
        installation.agent.post("events", json={"events": [event(read=10**6, **SONNET)]})
        assert installation.settled_summary()["input_cost_usd"] == "0.3"
        assert "WRONG" not in installation.output("doctor", HOLACACHE_URL=installation.url)
        # As `docker compose stop` does.
        for part in parts:
            part.terminate()
        for part in parts:
            part.wait(30)


@on_sqlite
def test_behind_nginx_with_tls_as_the_docs_have_it(initialised):
    folder, port = initialised.folder, free_port()
    public = initialised.env["HOLACACHE_PUBLIC_URL"] = f"https://127.0.0.1:{port}"
    initialised.env["HOLACACHE_ACCESS_LOG"] = "on"
    assert "no issues (0 silenced)" in initialised.output("check", "--deploy")
    certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    certify += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run([program("openssl"), *certify.split()], cwd=folder, check=True, capture_output=True)
    site = re.search(r"```nginx\n(.*?)```", (REPOSITORY / "docs/deploying.md").read_text(), re.DOTALL)[1]
    site = (
        site.replace("443", f"127.0.0.1:{port}").replace("8000", str(initialised.port)).replace("/etc/tls", str(folder))
    )
    paths = "".join(
        f"{name}_temp_path {folder}/{name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} {site} }}"
    )
    keys = initialised.keys
    initialised.serve()
    initialised.enter_context(Daemon(port, program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"))
    trusting = ssl.create_default_context(cafile=folder / "cert.pem")
    browser = initialised.enter_context(httpx2.Client(base_url=public, verify=trusting, trust_env=False))

    form = browser.get(link := initialised.set_up_link())
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.text)[1]
    fields = {"csrfmiddlewaretoken": token, "email": "o@acme.example", "password": "correct horse battery"}
    page = browser.post(link, data=fields, headers={"Origin": public}, follow_redirects=True)
    assert (str(page.url), page.status_code) == (f"{public}/t/acme/", 200)
    assert "max-age" in page.headers["Strict-Transport-Security"]
    assert all(cookie.secure for cookie in browser.cookies.jar)
    assert initialised.agent.get(f"{initialised.url}/sign-in").headers["Location"] == f"{public}/sign-in"
    owner = {"Authorization": f"Bearer {keys['admin_key']}"}
    assert browser.get("/api/v1/tenants/acme/keys?limit=1", headers=owner).json()["next"].startswith(public)
    large = {
        "content": b"{}".ljust(2**21),
        "headers": {"Authorization": f"Bearer {keys['agent_key']}", "Content-Type": "application/json"},
    }
    assert browser.post("/v1/traces", **large).status_code == 200
    assert browser.get("/metrics").status_code == 401

    entries = [json.loads(line) for line in initialised.log.read_text().splitlines() if line.startswith("{")]
    (entry,) = (each for each in entries if each.get("request_id") == form.headers["X-Request-ID"])
    assert (entry["route"], entry["status"]) == ("/set-up/<str:token>", 200)
    assert not any(secret in json.dumps(entries) for secret in (link[-20:], keys["admin_key"], fields["password"]))


def test_a_failure_is_logged_with_its_request_id_and_no_text(acme, monkeypatch, caplog):
    monkeypatch.setattr("diagnostics.ingest.api.ingest", lambda *arguments: {}["c4nary"])
    client = Client(raise_request_exception=False, headers={"Authorization": f"Bearer {acme.agent.key}"})
    response = client.post("/api/v1/events", {"events": []}, "application/json")
    (line,) = map(JsonFormatter().format, caplog.records)
    entry = json.loads(line)
    assert (entry["status"], entry["error"], entry["request_id"]) == (500, "KeyError", response["X-Request-ID"])
    assert "c4nary" not in line


@on_sqlite
def test_sigterm_finishes_a_request_in_flight(initialised):
    key, server = initialised.keys["agent_key"], initialised.serve()
    body = json.dumps({"events": [event()]}).encode()
    with socket.create_connection(("127.0.0.1", initialised.port)) as connection:
        head = (
            f"POST /api/v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(body)}\r\n"
        )
        connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(999)
        parts = descendants(server.pid)
        server.terminate()
        # The worker has had its signal, and so has the web server.
        eventually(lambda: not is_running(parts[1]))
        connection.sendall(body)
        assert b"200 OK" in connection.recv(999)
    assert server.wait(30) == 0


@pytest.mark.slow
def test_doctor_names_what_is_wrong_and_the_fix(installation):
    def problems(**env):
        result = installation.run("doctor", "--json", **env)
        found = {name: " ".join(each) for name, each in json.loads(result.stdout).items() if each}
        assert result.returncode == bool(found)
        return found

    installation.env["HOLACACHE_SECRET_KEY"] = SECRETS["HOLACACHE_SECRET_KEY"]
    assert "Set it to on or off" in problems(HOLACACHE_PASSWORDS="maybe")["settings"]
    found = problems(HOLACACHE_REDIS_URL=f"redis://127.0.0.1:{installation.port}")
    assert "HOLACACHE_REDIS_URL" in found["queue"]
    assert "serve" in found["server"]
    assert "migrate" in found["database"]
    assert "holacache migrate" in installation.run("rollups", "verify").stderr
    installation.init()
    installation.web()
    installation.agent.post("events", json={"events": [event()]})
    assert problems() == {}
    installation.sql("UPDATE diagnostics_event SET received = received - 600")
    assert "enough workers" in problems()["jobs"]


def test_only_the_probes_answer_a_host_that_is_not_allowed(db, client, settings):
    settings.ALLOWED_HOSTS = ["cache.example"]
    paths = ("/healthz", "/readyz", "/api/v1/policy", "/api/v1/openapi.json")
    for host, statuses in (("cache.example", [200, 200, 401, 200]), ("127.0.0.1", [200, 200, 400, 400])):
        assert [client.get(path, headers={"Host": host}).status_code for path in paths] == statuses
    assert "HOLACACHE_ALLOWED_HOSTS" in client.get("/sign-in", headers={"Host": "other.example"}).json()["detail"]
