"""One workspace's events. Every statement here costs what its batch costs, however long the history is."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from diagnostics.database import WorkspaceSql, in_index_order
from diagnostics.storage.calls import COLUMNS, RESULT_COLUMNS, Call
from diagnostics.storage.cold_starts import ColdStarts
from diagnostics.storage.labels import label_names
from diagnostics.storage.models.events import NEW, RULES_VERSION, STALE
from diagnostics.storage.packing import Unpacker, release_bases
from diagnostics.storage.renewals import Renewals
from diagnostics.storage.sessions import Sessions
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.merging import Merged

_SELECT_CALLS = f"SELECT {', '.join(COLUMNS)} FROM diagnostics_event WHERE workspace_id = %s"


class _SeriesLatest(Struct, gc=False):
    """The columns of `Series` that describe its latest calls. `id` comes last, as `update` expects."""

    last_time: int | None
    last_outcome: str | None
    last_bypass_reason: str | None
    last_policy_revision: int | None
    last_prefix_tokens: int | None
    last_reason_time: int | None
    last_reason: str | None
    id: int


_LATEST_COLUMNS = [name for name in _SeriesLatest.__struct_fields__ if name != "id"]


class EventStore(WorkspaceSql):
    """Reads and writes a workspace's events, receipts and series."""

    def lock(self) -> int:
        """Hold the workspace until the transaction ends, and flag it for the job. Returns the last `seq`."""
        self.execute(
            "INSERT INTO diagnostics_stream (workspace_id, last_seq, has_work, rules_version)"
            " VALUES (%s, 0, TRUE, %s) ON CONFLICT (workspace_id) DO UPDATE SET has_work = TRUE",
            self.workspace_id,
            RULES_VERSION,
        )
        rows = self.fetch("SELECT last_seq FROM diagnostics_stream WHERE workspace_id = %s", self.workspace_id)
        (last_seq,) = rows[0]
        return int(last_seq)

    def is_deleted(self) -> bool:
        return not self.fetch("SELECT 1 FROM tenants_workspace WHERE id = %s AND deleted_at IS NULL", self.workspace_id)

    def set_last_seq(self, seq: int) -> None:
        self.execute("UPDATE diagnostics_stream SET last_seq = %s WHERE workspace_id = %s", seq, self.workspace_id)

    def set_idle(self) -> None:
        """Clear the flag that `lock` sets, so that sweeps pass the workspace by."""
        self.execute("UPDATE diagnostics_stream SET has_work = FALSE WHERE workspace_id = %s", self.workspace_id)

    def targets(self, calls: Iterable[Call]) -> dict[int, PolicyTarget]:
        """By series id."""
        return self.series_targets({call.series_id for call in calls})

    def series_targets(self, ids: Collection[int]) -> dict[int, PolicyTarget]:
        columns = ", ".join(PolicyTarget._fields)
        select = f"SELECT id, {columns} FROM diagnostics_series WHERE workspace_id = %s AND id IN ({{}})"
        return {series_id: PolicyTarget(*values) for series_id, *values in self.fetch_among(select, ids)}

    def as_sent(self, calls: Collection[Call]) -> list[Merged]:
        """The events that these unpacked calls were made from."""
        targets = self.targets(calls)
        names = label_names(self, calls)
        return [call.as_sent(targets[call.series_id], names) for call in calls]

    def receipts(self, digests: Collection[bytes]) -> dict[bytes, int]:
        """The `seq` that each of the known digests leads to."""
        select = "SELECT digest, seq FROM diagnostics_receipt WHERE workspace_id = %s AND digest IN ({})"
        return dict(self.fetch_among(select, digests))

    def add_events(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self.insert("diagnostics_event", columns)

    def add_receipts(self, seqs: dict[bytes, int]) -> None:
        self.insert("diagnostics_receipt", {"digest": list(seqs), "seq": list(seqs.values())})

    def remove(self, calls: Collection[Call], keeps_packed: Collection[int] = ()) -> None:
        """Delete events, and have the job look again at the calls that were compared with them.

        `keeps_packed` has the seq of each that is about to be stored again with the same short form.
        """
        self.mark_stale(Sessions(self).neighbour_seqs({call.seq for call in calls}))
        self.mark_stale(ColdStarts(self).seqs_after([call for call in calls if call.cold_start]))
        self.mark_stale(Renewals(self).unlink(calls))
        release_bases(self, [call for call in calls if call.seq not in keeps_packed])
        self.erase(calls)

    def erase(self, calls: Collection[Call]) -> None:
        """Delete events, and nothing else."""
        self._for_seqs("DELETE FROM diagnostics_event", [call.seq for call in calls])

    def unpack(self, calls: Iterable[Call]) -> None:
        Unpacker(self).unpack(calls)

    def neighbours(self, calls: Collection[Call], is_locked: bool) -> list[Call]:
        """The other events that come just before or after these in their sessions."""
        return self.calls(Sessions(self).around(calls, is_locked))

    def deleted_series_ids(self) -> set[int]:
        select = "SELECT id FROM diagnostics_series WHERE workspace_id = %s AND erased_until_seq IS NOT NULL"
        return {series_id for (series_id,) in self.fetch(select, self.workspace_id)}

    def is_behind(self, size: int) -> bool:
        """Whether this many new events wait for the job."""
        select = f"SELECT 1 FROM diagnostics_event WHERE workspace_id = %s AND todo = {NEW} LIMIT 1 OFFSET %s"
        return bool(self.fetch(select, self.workspace_id, size - 1))

    def calls(self, seqs: Collection[int]) -> list[Call]:
        return list(starmap(Call, self.fetch_among(_SELECT_CALLS + " AND seq IN ({})", seqs)))

    def pending(self, limit: int) -> list[Call]:
        """The earliest calls that wait for the job."""
        sql = f"{_SELECT_CALLS} AND todo IS NOT NULL ORDER BY time LIMIT %s"
        with in_index_order():
            return list(starmap(Call, self.fetch(sql, self.workspace_id, limit)))

    def mark_stale(self, seqs: Iterable[int]) -> None:
        """Have the job look at these events again. One that is still new stays new."""
        self._for_seqs(f"UPDATE diagnostics_event SET todo = COALESCE(todo, {STALE})", seqs)

    def _for_seqs(self, statement: str, seqs: Iterable[int]) -> None:
        rows = [(self.workspace_id, seq) for seq in seqs]
        self.execute_many(f"{statement} WHERE workspace_id = %s AND seq = %s", rows)

    def save_results(self, calls: Iterable[Call]) -> None:
        """Store the job's results, and clear `todo`."""
        results_and_seq = attrgetter(*RESULT_COLUMNS, "seq")
        rows = [(None, *results_and_seq(call)) for call in calls]
        self.update("diagnostics_event", "seq", ("todo", *RESULT_COLUMNS), rows)

    def note_latest(self, calls: Collection[Call]) -> None:
        """Bring up to date what each series says of its latest call, and of its latest invalidation."""
        columns = ", ".join(_SeriesLatest.__struct_fields__)
        select = f"SELECT {columns} FROM diagnostics_series WHERE workspace_id = %s AND id IN ({{}})"
        rows = self.fetch_among(select, {call.series_id for call in calls})
        by_series = {latest.id: latest for latest in starmap(_SeriesLatest, rows)}
        for call in sorted(calls, key=attrgetter("time")):
            if call.is_renewal:
                continue
            latest = by_series[call.series_id]
            if (latest.last_time or 0) <= call.time:
                latest.last_time = call.time
                latest.last_outcome = call.outcome
                latest.last_bypass_reason = call.bypass_reason
                latest.last_policy_revision = call.policy_revision
                latest.last_prefix_tokens = call.prefix_tokens
            if call.reason and (latest.last_reason_time or 0) <= call.time:
                latest.last_reason_time = call.time
                latest.last_reason = call.reason
            elif latest.last_reason_time == call.time:
                # A late event can take a reason away again.
                latest.last_reason_time = None
                latest.last_reason = None
        self.update("diagnostics_series", "id", _LATEST_COLUMNS, [astuple(latest) for latest in by_series.values()])
