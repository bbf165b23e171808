"""`holacache serve`, and the commands that run its parts one by one: migrate, web, worker and beat."""

import errno
import os
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Annotated

import typer

from holacache import home
from holacache.cli.project import load_django, migrate_database, uses_embedded_database
from holacache.cli.supervisor import Supervisor, end_with_supervisor
from holacache.errors import SetupError

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]

# How long requests in flight have to finish after SIGTERM. It is less than the supervisor's grace period.
_FINISHING_SECONDS = 20
# Granian's backpressure counts connections, and every polling agent keeps one open.
_MAX_CONNECTIONS = 4096
# Where to reach a server that listens on every address.
_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Migrate, then run the web server and the jobs until Ctrl-C."""
    from holacache import settings

    address = _free_address(host, port)
    # In a process that ends, so that the supervisor does not carry Django's 50 MB.
    with ProcessPoolExecutor(max_workers=1, mp_context=get_context("fork")) as pool:
        set_up_path = pool.submit(_migrate).result()
    reachable = _LOOPBACK_OF_WILDCARD.get(address, address)
    url = _http_url(reachable, port)

    def announce() -> None:
        home.remember_url(url)
        message = f"holacache is ready at {url} (API reference: {url}/api/v1/docs)"
        if set_up_path:
            message += f"\nCreate the owner at this one-time link: {settings.PUBLIC_URL or url}{set_up_path}"
        typer.echo(message)
        typer.echo(f"Its home is {home.location()}. Ctrl-C stops it.")
        typer.echo("For keys, run: holacache init --tenant NAME --workspace NAME")

    commands = {
        "web server": ["web", "--host", address, "--port", str(port)],
        "worker": ["worker", "--beat"],
    }
    Supervisor(commands).run(reachable, port, on_ready=announce)


def _http_url(address: str, port: int) -> str:
    is_ipv6 = ":" in address
    if is_ipv6:
        return f"http://[{address}]:{port}"
    return f"http://{address}:{port}"


def migrate() -> None:
    """Bring the database's tables up to date."""
    from django.conf import settings

    if path := _migrate():
        typer.echo(f"Create the owner at this one-time link: {settings.PUBLIC_URL or home.server_url()}{path}")


def _migrate() -> str | None:
    """Migrate. Returns the path of the link that creates the owner, or None if there is an owner."""
    migrate_database()
    from django.db import connection

    from tenants.members.services import operator, set_up_token

    path = None
    if not operator():
        path = f"/set-up/{set_up_token()}"
    connection.close()
    return path


def web(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes answer requests.")] = 1,
) -> None:
    """Run the web server alone."""
    from granian.constants import Interfaces
    from granian.log import LogLevels
    from granian.server import Server

    from holacache.audit.keyring import load_keyring
    from holacache.settings import LOGGING, SECRET_KEY

    # Only so that a bad setting fails here, in one line.
    load_keyring(SECRET_KEY)

    end_with_supervisor()
    _skip_unused_libraries()
    os.environ["DJANGO_SETTINGS_MODULE"] = "holacache.settings"
    server = Server(
        "tenants.gateway.server:application",
        address=_free_address(host, port),
        port=port,
        interface=Interfaces.RSGI,
        websockets=False,
        workers=workers,
        backpressure=_MAX_CONNECTIONS,
        workers_kill_timeout=_FINISHING_SECONDS,
        log_level=LogLevels.warning,
        log_dictconfig={
            "formatters": LOGGING["formatters"],
            "handlers": {name: dict(LOGGING["handlers"]["stderr"]) for name in ("console", "access")},
        },
        respawn_failed_workers=True,
    )
    os.environ["PROMETHEUS_DISABLE_CREATED_SERIES"] = "true"
    if workers == 1:
        server.serve()
    else:
        with _shared_metrics_folder():
            server.serve()


def _skip_unused_libraries() -> None:
    """REST framework imports these if it can, for features that we do not use. They take 15 MB."""
    from holacache.settings import OIDC_ISSUER

    unused = []
    if uses_embedded_database():
        unused.append("psycopg")
    if not OIDC_ISSUER:
        unused.append("requests")
    for name in unused:
        # None makes an import fail.
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


@contextmanager
def _shared_metrics_folder() -> Iterator[None]:
    """Have every web process keep its counters in one folder. A scrape reaches one process, which sums them all."""
    with tempfile.TemporaryDirectory(prefix="holacache-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


def worker(beat: Annotated[bool, typer.Option("--beat", help="Run the schedule too.")] = False) -> None:
    """Run jobs. Start as many as you need."""
    from celery.beat import EmbeddedService
    from celery.exceptions import SecurityWarning

    end_with_supervisor()
    load_django()
    from holacache.celery import app

    if beat:
        # A thread, where Celery's own --beat would take a second process.
        EmbeddedService(app, thread=True, scheduler_cls=app.conf.beat_scheduler).start()  # type: ignore[union-attr]
    # Celery warns root about pickle, which is never accepted here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # Not through Celery's command line, whose shell would take 7 MB.
    celery_worker = app.Worker(
        pool="solo", loglevel="WARNING", quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True
    )
    celery_worker.start()
    raise typer.Exit(celery_worker.exitcode or 0)


def beat() -> None:
    """Run the schedule that wakes the workers."""
    load_django()
    from holacache.celery import app

    app.start(["--quiet", "beat", "--loglevel=WARNING"])


def _free_address(host: str, port: int) -> str:
    """The host's IP address, once its port has proved free. Granian would silently share one with another granian."""
    try:
        # IPv4 sorts before IPv6.
        family, *_, socket_address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        address = str(socket_address[0])
        socket.create_server((address, port), family=family).close()
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what holds it, or choose another with --port.") from None
        cause = getattr(error, "strerror", error)
        raise SetupError(f"Cannot listen on {host}:{port} ({cause}). Choose another --host or --port.") from None
    return address
