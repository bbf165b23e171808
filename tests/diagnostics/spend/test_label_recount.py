"""`holacache rollups verify` and `rebuild`, on the rollups of teams, users and releases."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from diagnostics.pipeline.recount import corrections, rebuild
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.models.rollups import DAY, HOUR, WEEK
from tenants.workspaces.models import Workspace
from tests.clock import stopped_at
from tests.organisation import event

DIMENSIONS = ("team", "user", "release")
ADD_A_TOKEN = "UPDATE diagnostics_labelrollup SET cache_read = cache_read + 1"


def reports(tenant):
    return [tenant.summary(group_by=dimension) for dimension in DIMENSIONS]


def damage(sql):
    """Returns how many rows it changed."""
    with connection.cursor() as cursor:
        cursor.execute(sql)
        assert cursor.rowcount
        return cursor.rowcount


def verify_and_rebuild(tenant):
    """Returns how many rows were wrong."""
    with tenant.scope():
        workspace = Workspace.objects.get()
        wrong_rows = sum(correction.wrong_rows for correction in corrections(workspace))
        assert rebuild(workspace) == wrong_rows
        assert list(corrections(workspace)) == []
    return wrong_rows


@pytest.fixture
def labelled(acme):
    acme.report(
        event(0, read=1, team="t", user="ann", release="1"),
        event(1, read=2, team="t", user="bob", release="1"),
        event(2 * HOUR, read=4, user="ann"),
        event(WEEK + DAY, read=8, team="u", release="2"),
        event(2, read=16),
    )
    acme.run_job()
    return acme


@pytest.mark.parametrize("sql", [ADD_A_TOKEN, "DELETE FROM diagnostics_labelrollup"])
def test_wrong_and_missing_rows_are_found_and_corrected(labelled, sql):
    before = reports(labelled)
    assert verify_and_rebuild(labelled) == 0
    damaged = damage(sql)
    assert reports(labelled) != before
    assert verify_and_rebuild(labelled) == damaged
    assert reports(labelled) == before


def test_a_stray_row_is_found_in_a_week_that_has_nothing_else(labelled):
    before = reports(labelled)
    ten_weeks = 10 * WEEK * 10**6
    moved = damage(f"UPDATE diagnostics_labelrollup SET time = time + {ten_weeks} WHERE dimension = 'release'")
    assert verify_and_rebuild(labelled) == 2 * moved
    assert reports(labelled) == before


def test_a_call_that_waits_for_the_job_is_counted_once(labelled):
    labelled.report(event(3, read=32, team="u"))
    assert verify_and_rebuild(labelled) == 0
    by_team = {group["team"]: group["tokens"]["cache_read"] for group in labelled.summary(group_by="team")["groups"]}
    assert by_team == {"t": 3, "u": 40, None: 20}


def test_an_erased_user_keeps_their_totals_and_gets_no_name_back(labelled):
    labelled.owner.ok("DELETE", "users/ann")
    labelled.report(event(3, read=32, team="t", user="ann"))
    before = reports(labelled)
    assert verify_and_rebuild(labelled) == 0
    assert damage("DELETE FROM diagnostics_labelrollup WHERE dimension = 'user'") == verify_and_rebuild(labelled)
    assert reports(labelled) == before
    assert {group["user"] for group in labelled.summary(group_by="user")["groups"]} == {"bob", None}


def test_purged_hours_stay_and_correct_their_days_and_weeks(labelled):
    with stopped_at(timezone.now() + timedelta(days=100)):
        labelled.purge()
        with labelled.scope():
            assert not EventRow.objects.exists()
        # One in the last purged hour, and one in the next, which can be recounted.
        labelled.report(*(event(WEEK + DAY + later, read=32, team="u", user="ann") for later in (1, HOUR)))
        before = reports(labelled)
        assert verify_and_rebuild(labelled) == 0
        assert damage(f"{ADD_A_TOKEN} WHERE span > {HOUR} OR dimension = 'team' AND cache_read = 32") == (
            verify_and_rebuild(labelled)
        )
        assert reports(labelled) == before
