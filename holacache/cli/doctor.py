"""Names what is wrong with a set-up, and the fix. It changes no data."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Annotated

import typer

from holacache import home
from holacache.cli.options import AsJson
from holacache.cli.project import load_django, open_database, uses_embedded_database
from holacache.cli.tables import print_json
from holacache.errors import SetupError
from holacache_client.cli.wording import counted

_MEGABYTE = 2**20
# Choices: the free disk below which, and the lags of the job and of tenants' checks above which, something is wrong.
_MIN_FREE_BYTES = 500 * _MEGABYTE
_MAX_LAG_SECONDS = 120
_MAX_CHECK_LAG_SECONDS = 600
# A choice: how long to wait for the queue or the server.
_TIMEOUT_SECONDS = 5
# What Django's own deployment check asks for.
_MIN_SECRET_KEY_LENGTH = 50


def doctor(as_json: AsJson = False) -> None:
    """Check the settings, database, queue, jobs, server and data. The exit status is 1 if something is wrong."""
    problems_by_check = _run_checks()
    if as_json:
        print_json(problems_by_check)
    else:
        _print_problems(problems_by_check)
    raise typer.Exit(any(problems_by_check.values()))


def check(deploy: Annotated[bool, typer.Option("--deploy", help="Add the checks for production.")] = False) -> None:
    """Run Django's system checks. A warning fails them."""
    from django.core.management import execute_from_command_line

    load_django()
    arguments = ["holacache", "check", "--fail-level=WARNING"]
    if deploy:
        arguments.append("--deploy")
    execute_from_command_line(arguments)


def _run_checks() -> dict[str, list[str]]:
    """The problems that each check found. One that raises SetupError is the last, since those after it need it."""
    checks: dict[str, Callable[[], Iterator[str]]] = {
        "settings": _settings_problems,
        "storage": _storage_problems,
        "queue": _queue_problems,
        "server": _server_problems,
        "database": _database_problems,
        "jobs": _job_problems,
        "data": _data_problems,
    }
    problems_by_check = {}
    for name, find_problems in checks.items():
        try:
            problems_by_check[name] = list(find_problems())
        except SetupError as error:
            problems_by_check[name] = [str(error)]
            break
    return problems_by_check


def _print_problems(problems_by_check: dict[str, list[str]]) -> None:
    for name, problems in problems_by_check.items():
        if not problems:
            typer.echo(f"ok     {name}")
        for problem in problems:
            typer.echo(f"WRONG  {name}: {problem}")


def _settings_problems() -> Iterator[str]:
    load_django()
    from django.conf import settings

    from holacache.audit.keyring import load_keyring

    # Raises SetupError if the signing keys are not valid.
    load_keyring(settings.SECRET_KEY)
    if len(settings.SECRET_KEY) < _MIN_SECRET_KEY_LENGTH:
        yield "The secret key is short. Set HOLACACHE_SECRET_KEY to what `openssl rand -hex 32` prints."
    may_span_hosts = settings.REDIS_URL and not uses_embedded_database()
    if may_span_hosts and not os.environ.get("HOLACACHE_SECRET_KEY"):
        yield "Each host would make a secret key of its own. Set HOLACACHE_SECRET_KEY to the same on all of them."
    if settings.PUBLIC_URL.startswith("http://"):
        yield "Keys and passwords would travel in clear. Put TLS in front, and set HOLACACHE_PUBLIC_URL to https://."


def _storage_problems() -> Iterator[str]:
    folder = home.location()
    if not folder.exists():
        return
    free_bytes = shutil.disk_usage(folder).free
    if free_bytes < _MIN_FREE_BYTES:
        yield f"Only {free_bytes // _MEGABYTE} MB are free for {folder}. Make room, or shorten the retention."
    others_can_enter = folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH)
    for path in (folder / home.DATABASE, folder / home.SECRET_KEY):
        if path.exists() and others_can_enter and path.stat().st_mode & home.GROUP_AND_OTHERS:
            yield f"Other users can read {path}. Run: chmod 600 {path}"


def _queue_problems() -> Iterator[str]:
    from django.conf import settings

    from holacache.celery import app

    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        setting = "HOLACACHE_REDIS_URL" if settings.REDIS_URL else "HOLACACHE_HOME"
        yield f"It cannot be reached ({type(error).__name__}), so no job runs. Start it, or correct {setting}."


def _server_problems() -> Iterator[str]:
    import httpx2

    url = home.server_url()
    try:
        status = httpx2.get(f"{url}/readyz", timeout=_TIMEOUT_SECONDS).status_code
    except (httpx2.HTTPError, httpx2.InvalidURL):
        yield f"Nothing answers at {url}. Start `holacache serve`, or correct HOLACACHE_URL."
        return
    if status != HTTPStatus.OK:
        yield f"{url}/readyz answers {status}. Look at the server's log, and check HOLACACHE_URL."


def _database_problems() -> Iterator[str]:
    is_from_later_release = open_database()
    if is_from_later_release:
        yield "A later holacache has migrated it. Upgrade this one."


def _job_problems() -> Iterator[str]:
    from django.conf import settings
    from django.db.models import Count
    from django_scopes import scopes_disabled

    from diagnostics.monitoring.figures import job_metrics
    from diagnostics.storage.models.events import Series

    figures = {metric.name: int(metric.samples[0].value) for metric in job_metrics()}
    lag = figures["holacache_job_lag_seconds"]
    if lag > _MAX_LAG_SECONDS:
        waiting = counted(figures["holacache_pending_events"], "event")
        yield f"The job is {lag:,} s and {waiting} behind. Start `holacache beat` and enough workers."
    check_lag = figures["holacache_check_lag_seconds"]
    if check_lag > _MAX_CHECK_LAG_SECONDS:
        late = f"Alerts, advice and the purge are {check_lag:,} s late"
        yield f"{late} for {counted(figures['holacache_due_tenants'], 'tenant')}. Start more workers."
    if events := figures["holacache_set_aside_events"]:
        yield f"The job failed on {counted(events, 'event')}. See its log, upgrade, and run: holacache rollups retry"
    with scopes_disabled():
        sizes = Series.objects.values_list("workspace__tenant__slug", "workspace__slug").annotate(size=Count("id"))
        for tenant, workspace, _ in sizes.filter(size__gte=settings.MAX_SERIES):
            yield f"{tenant}/{workspace} is at its series cap. Fix the label, then raise HOLACACHE_MAX_SERIES."


def _data_problems() -> Iterator[str]:
    from django_scopes import scope

    from diagnostics.otlp.unused import recent_unused
    from tenants.consent.services import miscased_consents, miscased_words
    from tenants.workspaces.models import Tenant, Workspace
    from tenants.workspaces.services import tenant_ids

    for tenant_id in tenant_ids():
        with scope(tenant=tenant_id):
            slug = Tenant.objects.get().slug
            for consent in miscased_consents():
                yield f"{slug}: {miscased_words(consent.provider)}"
            for workspace in Workspace.objects.order_by("slug"):
                for unused in recent_unused([workspace]):
                    yield f"{slug}/{workspace.slug}: {unused}"
