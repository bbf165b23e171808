"""Gives each combination of labels its series, up to a cap that keeps a runaway label from swamping the rollups."""

from collections.abc import Collection

from django.conf import settings

from diagnostics.database import WorkspaceSql
from diagnostics.storage.calls import Labels
from holacache.catalog.capabilities import SHIPPED_CATALOG

OVERFLOW = "_other"

_SHIPPED_PROVIDERS = {row.provider for row in SHIPPED_CATALOG.rows}
_Names = tuple[str | None, ...]
_SELECT = "SELECT name, id FROM diagnostics_series WHERE workspace_id = %s AND name IN ({})"


def series_ids(sql: WorkspaceSql, wanted: Collection[_Names], bound_agent: str | None) -> dict[_Names, int]:
    """A series is created if it is new. The caller holds the workspace's lock."""
    ids = _existing(sql, wanted)
    if not (missing := sorted((labels for labels in wanted if labels not in ids), key=_name)):
        return ids
    ((count,),) = sql.fetch("SELECT COUNT(*) FROM diagnostics_series WHERE workspace_id = %s", sql.workspace_id)
    room = max(settings.MAX_SERIES - count, 0)
    homes = {labels: labels for labels in missing[:room]}
    # The rest lose their agent and seat, but keep the model that prices and classes them while a reserve lasts.
    # A key that is bound to an agent must know its own calls again, and there are only so many keys.
    caller = (bound_agent, OVERFLOW) if bound_agent else (OVERFLOW, None)
    by_model = {labels: (*caller, *labels[2:]) for labels in missing[room:]}
    kept, reserve = (
        set(_existing(sql, set(by_model.values()))),
        settings.MAX_SERIES * 11 // 10 - max(count, settings.MAX_SERIES),
    )
    for labels, home in by_model.items():
        if home not in kept and (reserve := reserve - 1) < 0:
            row = SHIPPED_CATALOG.find(str(labels[2]), str(labels[3]))
            provider = labels[2] if labels[2] in _SHIPPED_PROVIDERS else OVERFLOW
            home = (*caller, provider, row.model if row else OVERFLOW)
        homes[labels] = home
        kept.add(home)
    known = _existing(sql, set(homes.values()))
    if new := sorted(set(homes.values()) - known.keys(), key=_name):
        columns = dict(zip(Labels._fields, zip(*new, strict=True), strict=True))
        sql.insert("diagnostics_series", {"name": list(map(_name, new)), **columns})
        known |= _existing(sql, new)
    return ids | {labels: known[home] for labels, home in homes.items()}


def _name(labels: _Names) -> str:
    return " ".join([label or "" for label in labels])


def _existing(sql: WorkspaceSql, wanted: Collection[_Names]) -> dict[_Names, int]:
    by_name = {_name(labels): labels for labels in wanted}
    return {by_name[name]: series_id for name, series_id in sql.fetch_among(_SELECT, by_name)}
