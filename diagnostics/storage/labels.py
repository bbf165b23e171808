"""From the names of teams, users and releases to their ids, and back."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from django.conf import settings

from diagnostics.database import WorkspaceSql
from diagnostics.storage.calls import Call
from diagnostics.storage.known_labels import Ids, KnownLabels, known_labels, stamp_labels
from diagnostics.storage.series import OVERFLOW
from tenants.privacy.erased_users import ERASED, without_erased
from tenants.privacy.models import ErasedUser

# A choice: a workspace holds this many times as many names of each dimension as it may have series.
_NAMES_PER_SERIES = 5
_SELECT_COUNT_AND_ANY_ERASED = f"""
    SELECT COUNT(*), EXISTS (SELECT 1 FROM {ErasedUser._meta.db_table} WHERE tenant_id = %s)
    FROM diagnostics_label WHERE workspace_id = %s AND dimension = %s
"""
_SELECT_NAMES = "SELECT id, name FROM diagnostics_label WHERE workspace_id = %s AND id IN ({})"


def label_ids(sql: WorkspaceSql, names: Mapping[str, Sequence[str | None]]) -> dict[str, list[int | None]]:
    """For each dimension that has any name, the id of each. A new name is stored, and an erased user has none.

    The caller holds the lock.
    """
    named = {dimension: values for dimension, values in names.items() if any(values)}
    if not named:
        return {}
    known = known_labels(sql)
    columns = {}
    for dimension, values in named.items():
        ids = _ids_of(sql, known, dimension, set(filter(None, values)))
        columns[dimension] = list(map(ids.get, values))
    return columns


def _ids_of(sql: WorkspaceSql, known: KnownLabels, dimension: str, names: set[str]) -> Ids:
    ids = known.by_dimension[dimension]
    ids |= _existing(sql, dimension, names.difference(ids))
    new_names = names.difference(ids)
    if not new_names:
        return ids
    if dimension not in known.counts:
        rows = sql.fetch(_SELECT_COUNT_AND_ANY_ERASED, sql.workspace.tenant_id, sql.workspace_id, dimension)
        known.counts[dimension], known.is_anyone_erased = rows[0]
    if dimension == "user":
        # Most tenants have erased nobody, and are spared the hashing and the ORM's query.
        new_names = without_erased(new_names) if known.is_anyone_erased else new_names - {ERASED}
    room = max(settings.MAX_SERIES * _NAMES_PER_SERIES - known.counts[dimension], 0)
    in_order = sorted(new_names)
    if within_cap := in_order[:room]:
        ids |= _create(sql, known, dimension, within_cap)
    if past_cap := in_order[room:]:
        overflow = _existing(sql, dimension, [OVERFLOW]) or _create(sql, known, dimension, [OVERFLOW])
        # A copy, so that the names past the cap are not remembered.
        return ids | dict.fromkeys(past_cap, overflow[OVERFLOW])
    return ids


def _create(sql: WorkspaceSql, known: KnownLabels, dimension: str, names: Sequence[str]) -> Ids:
    # Should the transaction be rolled back, the stamps will differ, and the new ids will be forgotten.
    known.stamp = stamp_labels(sql)
    known.counts[dimension] += len(names)
    ids = sql.insert_for_ids("diagnostics_label", ("dimension", "name"), [(dimension, name) for name in names])
    return dict(zip(names, ids, strict=True))


def _existing(sql: WorkspaceSql, dimension: str, names: Collection[str]) -> Ids:
    # One dimension at a time. Given several, PostgreSQL reads the workspace's whole index for each name.
    select = f"SELECT name, id FROM diagnostics_label WHERE workspace_id = %s AND dimension = '{dimension}'"
    return dict(sql.fetch_among(select + " AND name IN ({})", names))


def label_names(sql: WorkspaceSql, calls: Iterable[Call]) -> dict[int | None, str | None]:
    """By id, for the labels of these calls."""
    ids = {label_id for call in calls for label_id in call.label_ids if label_id}
    return dict(sql.fetch_among(_SELECT_NAMES, ids))
