"""The ids of labels that this process has seen, so that most batches need not look theirs up.

The workspace's stamp says whether they still hold. It is random, where a counter could come to the same value twice
after a rollback or a failover. Every caller holds the workspace's lock.
"""

import secrets
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from diagnostics.database import WorkspaceSql

# Choices. That many names take about 2 MB, and twice as much if they are as long as can be.
_MOST_WORKSPACES = 8
_MOST_NAMES = 15_000
_STAMP_BITS = 63

Ids = dict[str | None, int]


@dataclass
class KnownLabels:
    stamp: int | None = None
    by_dimension: dict[str, Ids] = field(default_factory=lambda: defaultdict(dict))
    # How many each dimension has in the database, seen or not.
    counts: dict[str, int] = field(default_factory=dict)
    is_anyone_erased: bool = False


@lru_cache(maxsize=_MOST_WORKSPACES)
def _remembered(workspace_id: int) -> KnownLabels:
    return KnownLabels()


def known_labels(sql: WorkspaceSql) -> KnownLabels:
    """What is remembered and still holds. The caller adds to it."""
    ((stamp,),) = sql.fetch("SELECT labels_stamp FROM diagnostics_stream WHERE workspace_id = %s", sql.workspace_id)
    known = _remembered(sql.workspace_id)
    is_too_large = sum(map(len, known.by_dimension.values())) > _MOST_NAMES
    if stamp is None or stamp != known.stamp or is_too_large:
        known.stamp = stamp
        known.by_dimension.clear()
        known.counts.clear()
    return known


def stamp_labels(sql: WorkspaceSql) -> int:
    """Make every process forget the workspace's labels. Returns the new stamp."""
    stamp = secrets.randbits(_STAMP_BITS)
    sql.execute("UPDATE diagnostics_stream SET labels_stamp = %s WHERE workspace_id = %s", stamp, sql.workspace_id)
    return stamp
