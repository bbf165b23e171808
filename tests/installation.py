"""The real `holacache` command in real processes, with a home, a database and a queue of its own."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import uuid
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import httpx2
import psycopg
import redis

from tests.launcher import COMMAND, run_command
from tests.waiting import eventually

DATABASE_URL = os.environ.get("HOLACACHE_DATABASE_URL")
REDIS_URL = os.environ.get("HOLACACHE_REDIS_URL")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def descendants(pid):
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
    parents = dict(map(int, line.split()) for line in table.splitlines())
    found = [pid]
    for parent in found:
        found += [child for child, its_parent in parents.items() if its_parent == parent]
    return found[1:]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def kill(process):
    """Ends a process with all that it started. A graceful stop takes seconds, and has tests of its own."""
    if process.poll() is None:
        for pid in (process.pid, *descendants(process.pid)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    process.wait(30)


class Terminal(ExitStack):
    """A user's folder and environment, from which to run commands and call one server's API."""

    def __init__(self, folder, env):
        super().__init__()
        self.folder, self.env, self.url = folder, dict(env), env["HOLACACHE_URL"]

    def run(self, *arguments, **env):
        return run_command(map(str, arguments), self.env | env, self.folder)

    def output(self, *arguments, **env):
        result = self.run(*arguments, **env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def init(self, tenant="acme"):
        keys = json.loads(self.output("init", "--tenant", tenant, "--workspace", "prod", "--json"))
        return self.use(keys)

    def use(self, keys):
        self.keys, self.tenant = keys, keys["tenant"]
        self.env |= {"HOLACACHE_KEY": keys["agent_key"], "HOLACACHE_ADMIN_KEY": keys["admin_key"]}
        self.agent = self.client(keys["agent_key"], f"{self.url}/api/v1")
        self.owner = self.client(keys["admin_key"], f"{self.url}/api/v1/tenants/{self.tenant}")
        return keys

    def client(self, key, base_url):
        headers = {"Authorization": f"Bearer {key}"}
        return self.enter_context(httpx2.Client(base_url=base_url, headers=headers, timeout=60, trust_env=False))

    def settled_summary(self):
        return eventually(lambda: (summary := self.owner.get("summary").json())["pending"] == 0 and summary)


class Installation(Terminal):
    """Starts empty, or as a copy of `original`, which has run `init` and has no process running."""

    def __init__(self, folder, original=None):
        self.home, self.log = folder / "home", folder / "log"
        self.port, self.name = free_port(), f"holacache_test_{uuid.uuid4().hex}"
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HOLACACHE_", "DJANGO_"))}
        env |= {"HOLACACHE_HOME": str(self.home), "HOLACACHE_URL": f"http://127.0.0.1:{self.port}", "COLUMNS": "120"}
        super().__init__(folder, env)
        if DATABASE_URL:
            self._create_database(template=original.name if original else "template1")
        if REDIS_URL:
            self.env |= {"HOLACACHE_REDIS_URL": REDIS_URL, "HOLACACHE_REDIS_PREFIX": f"{self.name}:"}
            self.redis = self.enter_context(redis.Redis.from_url(REDIS_URL))
            self.callback(self.lose_queue)
        if original:
            shutil.copytree(original.home, self.home)
            self.use(original.keys)

    def _create_database(self, template):
        self.administer(f"CREATE DATABASE {self.name} TEMPLATE {template}")
        self.callback(self.administer, f"DROP DATABASE {self.name} WITH (FORCE)")
        query = urlsplit(DATABASE_URL).query
        server = DATABASE_URL.partition("?")[0].rpartition("/")[0]
        self.env["HOLACACHE_DATABASE_URL"] = f"{server}/{self.name}?{query}".removesuffix("?")

    def connect_through(self, port):
        """Have the processes that start from now on reach the database through a pooler."""
        url = urlsplit(self.env["HOLACACHE_DATABASE_URL"])
        self.env["HOLACACHE_DATABASE_URL"] = url._replace(netloc=f"{url.username}@127.0.0.1:{port}").geturl()

    def administer(self, sql):
        with psycopg.connect(DATABASE_URL, autocommit=True) as connection:
            connection.execute(sql)

    def sql(self, statement, lock_seconds=30):
        if url := self.env.get("HOLACACHE_DATABASE_URL"):
            database = psycopg.connect(url)
            database.execute(f"SET LOCAL lock_timeout = '{lock_seconds}s'")
        else:
            database = sqlite3.connect(self.home / "holacache.sqlite3", lock_seconds)
        with closing(database):
            database.execute(statement)
            database.commit()

    def queue_keys(self):
        return self.redis.keys(f"{self.name}:*")

    def lose_queue(self):
        for key in self.queue_keys():
            self.redis.delete(key)

    def start(self, *arguments):
        with self.log.open("a") as log:
            command = [COMMAND, *map(str, arguments)]
            process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=log, stderr=log)
        self.callback(kill, process)
        return process

    def serve(self):
        announced = self.log.read_text().count("is ready") if self.log.exists() else 0
        process = self.start("serve", "--port", self.port)
        eventually(lambda: self.log.read_text().count("is ready") > announced or process.poll() is not None)
        assert process.poll() is None, self.log.read_text()
        return process

    def set_up_link(self):
        return re.findall(r"one-time link: (\S+)", self.log.read_text())[-1]

    def web(self, port=None, *options):
        process = self.start("web", "--port", port or self.port, *options)
        eventually(lambda: self.answers(port or self.port))
        return process

    def answers(self, port):
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).status_code == 200
