"""When each release made its first call."""

from dataclasses import replace
from datetime import datetime

from django.db.models import Min

from diagnostics.reports.pieces import round_down
from diagnostics.storage.calls import SECOND, WEEK_MICROS, from_micros
from diagnostics.storage.models.labels import Label, LabelRollup
from diagnostics.storage.models.rollups import RENEWAL_OUTCOMES, WEEK
from diagnostics.storage.selection import Selection
from diagnostics.storage.series import OVERFLOW


def new_releases(selection: Selection, span: int) -> dict[str, datetime]:
    """The selected seats' releases that began in the range, oldest first, each with the start of its first `span`."""
    # A release began when it did, whichever of its calls are picked by their outcome or their user.
    seats = replace(selection, column_filters={})
    rows = LabelRollup.objects.filter(dimension="release", calls__gt=0).exclude(outcome__in=RENEWAL_OUTCOMES)
    if "team" in selection.labels:
        rows = rows.filter(team_id__in=selection.label_ids("team"))
    if "release" in selection.labels:
        rows = rows.filter(label_id__in=selection.label_ids("release"))

    # Weeks are the fewest rows that show which releases are older.
    first_week = round_down(selection.start, WEEK_MICROS)
    older = replace(seats, start=0, end=first_week).narrow(rows.filter(span=WEEK))
    older_ids = set(older.values_list("label_id", flat=True).distinct())
    since = replace(seats, start=first_week).narrow(rows.filter(span=span))
    first_times = dict(since.values_list("label_id").annotate(Min("time")))

    labels = Label.objects.filter(workspace__in=selection.workspaces, dimension="release").exclude(name=OVERFLOW)
    names = dict(labels.values_list("id", "name"))
    # Each workspace has its own id for a name.
    seen = {names.get(label_id) for label_id in older_ids}
    start = round_down(selection.start, span * SECOND)
    releases = {}
    for label_id in sorted(first_times, key=lambda label_id: (first_times[label_id], label_id)):
        name = names.get(label_id)
        if name and name not in seen and first_times[label_id] >= start:
            releases[name] = from_micros(first_times[label_id])
        seen.add(name)
    return releases
