"""Notes which revision of the policy each person's Claude Code last ran under."""

from collections.abc import Collection
from operator import attrgetter

from diagnostics.storage.calls import Call
from diagnostics.storage.store import EventStore
from holacache_client.rules.claude_code import is_claude_code

_UPDATE = """
    UPDATE diagnostics_label SET last_time = %s, last_policy_revision = %s, last_team_id = %s
    WHERE workspace_id = %s AND id = %s
"""
# A log does not show which settings the tool had, so telemetry that did outranks it, whichever came later.
_BY_TELEMETRY = f"{_UPDATE} AND (COALESCE(last_time, 0) <= %s OR (last_policy_revision IS NULL AND %s))"
_BY_LOG = f"{_UPDATE} AND COALESCE(last_time, 0) <= %s AND last_policy_revision IS NULL"


def note_people(store: EventStore, calls: Collection[Call]) -> None:
    with_user = [call for call in calls if call.user_id]
    if not with_user:
        return
    series_ids = {series_id for series_id, target in store.targets(with_user).items() if is_claude_code(target)}
    by_log: dict[int | None, Call] = {}
    by_telemetry: dict[int | None, Call] = {}
    for call in sorted(with_user, key=attrgetter("time")):
        if call.series_id in series_ids:
            is_from_log = call.source == "import" and call.policy_revision is None
            latest = by_log if is_from_log else by_telemetry
            latest[call.user_id] = call
    store.execute_many(_BY_LOG, [_row(call) for call in by_log.values()])
    rows = [(*_row(call), call.policy_revision is not None) for call in by_telemetry.values()]
    store.execute_many(_BY_TELEMETRY, rows)


def _row(call: Call) -> tuple[int | None, ...]:
    return call.time, call.policy_revision, call.team_id, call.workspace_id, call.user_id, call.time
