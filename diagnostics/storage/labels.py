"""From the names of teams, users and releases to their ids, and back."""

from collections.abc import Collection, Iterable

from django.conf import settings

from diagnostics.database import WorkspaceSql
from diagnostics.storage.calls import Call
from diagnostics.storage.series import OVERFLOW
from tenants.privacy.erased_users import without_erased

# A choice: a workspace holds this many times as many names of each dimension as it may have series.
_NAMES_PER_SERIES = 5
_SELECT_NAMES = "SELECT id, name FROM diagnostics_label WHERE workspace_id = %s AND id IN ({})"


def label_ids(sql: WorkspaceSql, dimension: str, names: Collection[str | None]) -> dict[str | None, int]:
    """The id of each name, which is stored if it is new. An erased user has none. The caller holds the lock."""
    wanted = {name for name in names if name}
    ids = _existing(sql, dimension, wanted)
    missing = wanted - ids.keys()
    if dimension == "user" and missing:
        missing = without_erased(missing)
    if not missing:
        return ids
    counting = "SELECT COUNT(*) FROM diagnostics_label WHERE workspace_id = %s AND dimension = %s"
    ((count,),) = sql.fetch(counting, sql.workspace_id, dimension)
    room = max(settings.MAX_SERIES * _NAMES_PER_SERIES - count, 0)
    stored_as = {name: name if index < room else OVERFLOW for index, name in enumerate(sorted(missing))}
    stored_names = set(stored_as.values())
    if new := sorted(stored_names - _existing(sql, dimension, stored_names).keys()):
        sql.insert("diagnostics_label", {"dimension": [dimension] * len(new), "name": new})
    known = _existing(sql, dimension, stored_names)
    return ids | {name: known[stored] for name, stored in stored_as.items()}


def _existing(sql: WorkspaceSql, dimension: str, names: Collection[str]) -> dict[str | None, int]:
    select = f"SELECT name, id FROM diagnostics_label WHERE workspace_id = %s AND dimension = '{dimension}'"
    return dict(sql.fetch_among(select + " AND name IN ({})", names))


def label_names(sql: WorkspaceSql, calls: Iterable[Call]) -> dict[int | None, str | None]:
    """By id, for the labels of these calls."""
    ids = {label_id for call in calls for label_id in call.label_ids if label_id}
    return dict(sql.fetch_among(_SELECT_NAMES, ids))
