"""A PostgreSQL, a Redis and a disk that a test may break, and an nginx. Each is its own, on a free port."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.installation import DATABASE_URL, free_port
from tests.waiting import eventually

on_postgresql = pytest.mark.skipif(not DATABASE_URL, reason="HOLACACHE_DATABASE_URL is not set")
on_sqlite = pytest.mark.skipif(bool(DATABASE_URL), reason="the run on SQLite covers it")
# Options for a new process. PostgreSQL and PgBouncer refuse to run as root.
_NOT_AS_ROOT = {"user": "postgres"} if os.geteuid() == 0 else {}


def program(name):
    installed = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    return shutil.which(name, path=installed) or pytest.skip(f"{name} is not installed")


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


class Daemon:
    def __init__(self, port, *command, **options):
        self.port, self._command, self._options = port, [str(each) for each in command], options

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, **self._options)
        eventually(self.is_ready)
        return self

    def is_ready(self):
        return is_listening(self.port)

    def stop(self, *unused):
        self.process.terminate()
        self.process.wait(30)

    __enter__, __exit__ = start, stop


def redis_server():
    return Daemon(port := free_port(), program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")


class Postgres(Daemon):
    def is_ready(self):
        return subprocess.run([program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(self.port)]).returncode == 0

    def stop(self, *unused):
        """As in a crash, so that it recovers from its log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(30)

    __exit__ = stop


@contextmanager
def postgres_server(user="postgres", password="secret", parent=None):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        Path(folder, "password").write_text(password)
        if _NOT_AS_ROOT:
            shutil.chown(folder, "postgres")
            shutil.chown(f"{folder}/password", "postgres")
        initdb = [program("initdb"), "-D", "data", "-U", user, "--pwfile=password", "--auth=scram-sha-256"]
        initdb += ["--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(initdb, cwd=folder, check=True, stdout=subprocess.DEVNULL, **_NOT_AS_ROOT)
        port = free_port()
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
        with Postgres(port, *command, cwd=folder, stderr=subprocess.DEVNULL, **_NOT_AS_ROOT) as server:
            server.url = f"postgresql://{user}:{password}@127.0.0.1:{port}/postgres"
            yield server


@contextmanager
def small_disk(megabytes):
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]).returncode:
            pytest.skip("a full disk needs the right to mount one")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def pgbouncer():
    """In transaction mode, in front of HOLACACHE_DATABASE_URL. It hands its connections round, to show any mix-up."""
    database = urlsplit(DATABASE_URL)
    login = f"user={database.username}" + (f" password={database.password}" if database.password else "")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        settings = Path(folder, "pgbouncer.ini")
        lines = ["[databases]", f"* = host={database.hostname} port={database.port or 5432} {login}", "[pgbouncer]"]
        lines += ["listen_addr = 127.0.0.1", f"listen_port = {(port := free_port())}", "unix_socket_dir ="]
        lines += ["auth_type = any", "pool_mode = transaction", "server_round_robin = 1", "min_pool_size = 2"]
        settings.write_text("\n".join(lines))
        settings.chmod(0o644)
        with Daemon(port, program("pgbouncer"), settings, stderr=subprocess.DEVNULL, **_NOT_AS_ROOT) as pooler:
            yield pooler
