"""Names what is wrong with a set-up, and the fix. It changes no data."""

import os
import shutil
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from holacache import home
from holacache.cli.options import AsJson
from holacache.cli.project import load_django, open_database
from holacache.cli.tables import counted, print_json
from holacache.errors import SetupError

_LEAST_FREE_BYTES = 500 * 2**20
_LONGEST_LAG_SECONDS = 120


def doctor(as_json: AsJson = False) -> None:
    """Check the settings, database, queue, jobs and server. The exit status is 1 if something is wrong."""
    results: dict[str, list[str]] = {}
    checks: list[Callable[[], Iterator[str]]] = [_settings, _storage, _queue, _server, _database, _jobs]
    for examine in checks:
        name = examine.__name__.lstrip("_")
        try:
            results[name] = list(examine())
        except SetupError as error:
            # The checks that follow need this one.
            results[name] = [str(error)]
            break
    if as_json:
        print_json(results)
    for name, problems in () if as_json else results.items():
        typer.echo("\n".join(f"WRONG  {name}: {problem}" for problem in problems) or f"ok     {name}")
    raise typer.Exit(any(results.values()))


def check(deploy: Annotated[bool, typer.Option("--deploy", help="Add the checks for production.")] = False) -> None:
    """Run Django's system checks. A warning fails them."""
    from django.core.management import execute_from_command_line

    load_django()
    execute_from_command_line(["holacache", "check", "--fail-level=WARNING", *(["--deploy"] * deploy)])


def _settings() -> Iterator[str]:
    load_django()
    from django.conf import settings

    from holacache.audit.keyring import load_keyring

    load_keyring(settings.SECRET_KEY)
    if len(settings.SECRET_KEY) < 50:
        yield "The secret key is short. Set HOLACACHE_SECRET_KEY to what `openssl rand -hex 32` prints."
    if settings.REDIS_URL and os.environ.get("HOLACACHE_DATABASE_URL") and not os.environ.get("HOLACACHE_SECRET_KEY"):
        yield "Each host would make a secret key of its own. Set HOLACACHE_SECRET_KEY to the same on all of them."
    if settings.PUBLIC_URL.startswith("http://"):
        yield "Keys and passwords would travel in clear. Put TLS in front, and set HOLACACHE_PUBLIC_URL to https://."


def _storage() -> Iterator[str]:
    if (folder := home.location()).exists():
        if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
            yield f"Only {free // 2**20} MB are free for {folder}. Make room, or shorten the retention."
        for path in (folder / name for name in (home.DATABASE, home.SECRET_KEY)):
            if path.exists() and folder.stat().st_mode & 0o011 and path.stat().st_mode & 0o077:
                yield f"Other users can read {path}. Run: chmod 600 {path}"


def _queue() -> Iterator[str]:
    from django.conf import settings

    from holacache.celery import app

    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0, timeout=5)
    except Exception as error:
        setting = "HOLACACHE_REDIS_URL" if settings.REDIS_URL else "HOLACACHE_HOME"
        yield f"It cannot be reached ({type(error).__name__}), so no job runs. Start it, or correct {setting}."


def _server() -> Iterator[str]:
    import httpx2

    try:
        if (status := httpx2.get(f"{home.server_url()}/readyz", timeout=5).status_code) != 200:
            yield f"{home.server_url()}/readyz answers {status}. Look at the server's log, and check HOLACACHE_URL."
    except (httpx2.HTTPError, httpx2.InvalidURL):
        yield f"Nothing answers at {home.server_url()}. Start `holacache serve`, or correct HOLACACHE_URL."


def _database() -> Iterator[str]:
    if open_database():
        yield "A later holacache has migrated it. Upgrade this one."


def _jobs() -> Iterator[str]:
    from django.conf import settings
    from django.db.models import Count
    from django_scopes import scopes_disabled

    from diagnostics.monitoring.figures import job_metrics
    from diagnostics.storage.models.events import Series

    figures = {metric.name.removeprefix("holacache_"): int(metric.samples[0].value) for metric in job_metrics()}
    if (lag := figures["job_lag_seconds"]) > _LONGEST_LAG_SECONDS:
        waiting = counted(figures["pending_events"], "event")
        yield f"The job is {lag:,} s and {waiting} behind. Start `holacache beat` and enough workers."
    if events := figures["set_aside_events"]:
        yield f"The job failed on {counted(events, 'event')}. See its log, upgrade, and run: holacache rollups retry"
    with scopes_disabled():
        sizes = Series.objects.values_list("workspace__tenant__slug", "workspace__slug").annotate(size=Count("id"))
        for tenant, workspace, _ in sizes.filter(size__gte=settings.MAX_SERIES):
            yield f"{tenant}/{workspace} is at its series cap. Fix the label, then raise HOLACACHE_MAX_SERIES."
