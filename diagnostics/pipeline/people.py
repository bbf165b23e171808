"""Notes which revision of the policy each person's Claude Code last ran under."""

from collections.abc import Collection
from operator import attrgetter

from diagnostics.storage.calls import Call
from diagnostics.storage.store import EventStore
from holacache_client.rules.claude_code import is_claude_code

_UPDATE = """
    UPDATE diagnostics_label SET last_time = %s, last_policy_revision = %s, last_team_id = %s
    WHERE workspace_id = %s AND id = %s AND COALESCE(last_time, 0) <= %s
"""


def note_people(store: EventStore, calls: Collection[Call]) -> None:
    with_user = [call for call in calls if call.user_id]
    if not with_user:
        return
    series_ids = {series_id for series_id, target in store.targets(with_user).items() if is_claude_code(target)}
    oldest_first = sorted(with_user, key=attrgetter("time"))
    latest = {call.user_id: call for call in oldest_first if call.series_id in series_ids}
    rows = [
        (call.time, call.policy_revision, call.team_id, store.workspace_id, user_id, call.time)
        for user_id, call in latest.items()
    ]
    store.execute_many(_UPDATE, rows)
