"""Gives each agent, seat and model its series, up to a cap that keeps a runaway label from swamping the rollups."""

from collections.abc import Collection

from django.conf import settings

from diagnostics.database import WorkspaceSql
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG

# Stands in for a label that was lost to the cap.
OVERFLOW = "_other"
# Past the cap, this many series in a hundred more are kept for calls that at least keep their model.
_RESERVE_PERCENT = 10

_SHIPPED_PROVIDERS = {row.provider for row in SHIPPED_CATALOG.rows}
_SELECT = "SELECT name, id FROM diagnostics_series WHERE workspace_id = %s AND name IN ({})"

# A `PolicyTarget`'s values. Ingest makes one for each event, and a plain tuple is the quickest to make and to hash.
Values = tuple[str | None, ...]


def series_ids(sql: WorkspaceSql, wanted: Collection[Values], bound_agent: str | None) -> dict[Values, int]:
    """The id of each combination's series, which is created if it is new. The caller holds the workspace's lock."""
    ids = _existing(sql, wanted)
    missing = sorted((values for values in wanted if values not in ids), key=series_name)
    if not missing:
        return ids
    ((count,),) = sql.fetch("SELECT COUNT(*) FROM diagnostics_series WHERE workspace_id = %s", sql.workspace_id)
    room = max(settings.MAX_SERIES - count, 0)
    stored_as = {values: values for values in missing[:room]}
    stored_as |= _overflow_series(sql, missing[room:], count, bound_agent)
    known = _existing(sql, set(stored_as.values()))
    if new := sorted(set(stored_as.values()) - known.keys(), key=series_name):
        _create(sql, new)
        known |= _existing(sql, new)
    return ids | {values: known[stored] for values, stored in stored_as.items()}


def series_name(values: Values) -> str:
    """The unique key of a series, as it is stored. No label holds a space."""
    return " ".join(value or "" for value in values)


def _overflow_series(
    sql: WorkspaceSql, over_cap: list[Values], count: int, bound_agent: str | None
) -> dict[Values, Values]:
    """The series that each combination over the cap is stored in.

    They lose their agent and seat. While the reserve lasts they keep their model, which prices them.
    """
    # A key that is bound to an agent must know its own calls again, and there are only so many keys.
    caller = (bound_agent, OVERFLOW) if bound_agent else (OVERFLOW, None)
    targets = {values: PolicyTarget._make(values) for values in over_cap}
    stored_as: dict[Values, Values] = {
        values: (*caller, target.provider, target.model) for values, target in targets.items()
    }
    kept = set(_existing(sql, set(stored_as.values())))
    reserve = settings.MAX_SERIES * _RESERVE_PERCENT // 100 - max(count - settings.MAX_SERIES, 0)
    for values, target in targets.items():
        if stored_as[values] not in kept:
            reserve -= 1
            if reserve < 0:
                stored_as[values] = (*caller, *_shipped_names(target.provider, target.model))
        kept.add(stored_as[values])
    return stored_as


def _shipped_names(provider: str, model: str) -> tuple[str, str]:
    """The catalog has only so many providers and models, so these cannot run away."""
    row = SHIPPED_CATALOG.find(provider, model)
    shipped_provider = provider if provider in _SHIPPED_PROVIDERS else OVERFLOW
    shipped_model = row.model if row else OVERFLOW
    return shipped_provider, shipped_model


def _create(sql: WorkspaceSql, new: list[Values]) -> None:
    columns: dict[str, list[str | None]] = {"name": [series_name(values) for values in new]}
    for position, dimension_name in enumerate(PolicyTarget._fields):
        columns[dimension_name] = [values[position] for values in new]
    sql.insert("diagnostics_series", columns)


def _existing(sql: WorkspaceSql, wanted: Collection[Values]) -> dict[Values, int]:
    by_name = {series_name(values): values for values in wanted}
    return {by_name[name]: series_id for name, series_id in sql.fetch_among(_SELECT, by_name)}
