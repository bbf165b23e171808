"""From the names of teams, users and releases to their ids, and back."""

from collections.abc import Collection, Iterable, Mapping, Sequence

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


def label_ids(sql: WorkspaceSql, names: Mapping[str, Collection[str | None]]) -> dict[str, dict[str | None, int]]:
    """By dimension, the id of each of its names. A new name is stored, and an erased user has none.

    The caller holds the lock.
    """
    wanted = {dimension: {name for name in values if name} for dimension, values in names.items()}
    known: dict[str, dict[str | None, int]] = {dimension: {} for dimension in wanted}
    # One query for all dimensions, since most batches bring no new name.
    dimensions = ", ".join(f"'{dimension}'" for dimension in wanted)
    select = (
        f"SELECT dimension, name, id FROM diagnostics_label WHERE workspace_id = %s AND dimension IN ({dimensions})"
    )
    for dimension, name, label_id in sql.fetch_among(select + " AND name IN ({})", set().union(*wanted.values())):
        known[dimension][name] = label_id
    return {dimension: _with_new_names(sql, dimension, wanted[dimension], known[dimension]) for dimension in wanted}


def _with_new_names(
    sql: WorkspaceSql, dimension: str, wanted: set[str], ids: dict[str | None, int]
) -> dict[str | None, int]:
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
