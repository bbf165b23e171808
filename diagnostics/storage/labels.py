"""From the names of teams, users and releases to their ids, and back."""

from collections.abc import Collection, Iterable, Sequence

from django.conf import settings

from diagnostics.database import WorkspaceSql
from diagnostics.storage.calls import Call
from diagnostics.storage.series import OVERFLOW
from tenants.privacy.erased_users import ERASED, without_erased
from tenants.privacy.models import ErasedUser

# A choice: a workspace holds this many times as many names of each dimension as it may have series.
_NAMES_PER_SERIES = 5
_SELECT_AN_ERASED_USER = f"SELECT 1 FROM {ErasedUser._meta.db_table} WHERE tenant_id = %s LIMIT 1"
_SELECT_NAMES = "SELECT id, name FROM diagnostics_label WHERE workspace_id = %s AND id IN ({})"


def label_ids(sql: WorkspaceSql, dimension: str, names: Collection[str | None]) -> dict[str | None, int]:
    """The id of each name, which is stored if it is new. An erased user has none. The caller holds the lock."""
    wanted = {name for name in names if name}
    ids = _existing(sql, dimension, wanted)
    missing = wanted - ids.keys()
    if dimension == "user" and missing:
        missing = _without_erased(sql, missing)
    if not missing:
        return ids
    counting = "SELECT COUNT(*) FROM diagnostics_label WHERE workspace_id = %s AND dimension = %s"
    ((count,),) = sql.fetch(counting, sql.workspace_id, dimension)
    room = max(settings.MAX_SERIES * _NAMES_PER_SERIES - count, 0)
    in_order = sorted(missing)
    ids |= _create(sql, dimension, in_order[:room])
    if past_cap := in_order[room:]:
        overflow = _existing(sql, dimension, [OVERFLOW]) or _create(sql, dimension, [OVERFLOW])
        ids |= dict.fromkeys(past_cap, overflow[OVERFLOW])
    return ids


def _without_erased(sql: WorkspaceSql, names: set[str]) -> set[str]:
    """Most tenants have erased nobody, and are spared the hashing and the ORM's query."""
    if sql.fetch(_SELECT_AN_ERASED_USER, sql.workspace.tenant_id):
        return without_erased(names)
    return names - {ERASED}


def _create(sql: WorkspaceSql, dimension: str, names: Sequence[str]) -> dict[str | None, int]:
    sql.insert("diagnostics_label", {"dimension": [dimension] * len(names), "name": names})
    return _existing(sql, dimension, names)


def _existing(sql: WorkspaceSql, dimension: str, names: Collection[str]) -> dict[str | None, int]:
    select = f"SELECT name, id FROM diagnostics_label WHERE workspace_id = %s AND dimension = '{dimension}'"
    return dict(sql.fetch_among(select + " AND name IN ({})", names))


def label_names(sql: WorkspaceSql, calls: Iterable[Call]) -> dict[int | None, str | None]:
    """By id, for the labels of these calls."""
    ids = {label_id for call in calls for label_id in call.label_ids if label_id}
    return dict(sql.fetch_among(_SELECT_NAMES, ids))
