"""One renewal, from its start to its event."""

import time
import uuid
from datetime import UTC, datetime

from msgspec.structs import replace

from holacache_client.calls.replies import Reply
from holacache_client.moments import Moment
from holacache_client.planning.dialects import Api, usage_format_of
from holacache_client.planning.prompt import Json
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES, PolicyTarget
from holacache_client.rules.events import Event, Status
from holacache_client.rules.labels import ID_LENGTH, as_label
from holacache_client.rules.usage import COUNT_LIMIT, Usage, normalise_usage
from holacache_client.state.call_log import CallLog, Entry

# What a renewal's event takes from that of the real call.
_INHERITED = (
    *PolicyTarget._fields,
    *REPORT_ONLY_NAMES,
    *("session", "run", "principal", "reuse_key", "requested", "ttl_seconds", "prefix_tokens", "policy_revision"),
)


def renewal_event(real: Event) -> Event:
    """What all of a call's renewals have in common."""
    inherited = {name: getattr(real, name) for name in _INHERITED}
    return Event(id=real.id, time=real.time, purpose="keep_alive", **inherited)


def left_an_entry(status: Status | None, usage: Usage | None) -> bool:
    return status == "ok" and usage is not None and bool(usage.cache_read or usage.cache_write)


class Attempt:
    def __init__(self, api: Api, common: Event, call_log: CallLog) -> None:
        self.started = Moment.now()
        self._common = common
        self._call_log = call_log
        self._reply = Reply(api)
        self.usage: Usage | None = None
        self.status: Status = "cancelled"

    def take(self, data: Json) -> None:
        self.status = "failed"
        self._reply.take(data)
        self.status = self._reply.status or "ok"
        usage = normalise_usage(usage_format_of(self._reply.api), self._reply.usage)
        if usage != Usage():
            self.usage = usage

    @property
    def only_read(self) -> bool:
        usage = self.usage
        return self.status == "ok" and usage is not None and bool(usage.cache_read) and not usage.cache_write

    @property
    def ignored_prewarm(self) -> bool:
        """Whether it got an answer, as it may from a gateway that drops the options that it does not know."""
        return self._reply.api == "openai-responses" and self.usage is not None and bool(self.usage.output)

    def record(self) -> None:
        latency_ms = round((time.monotonic() - self.started.monotonic) * 1000)
        event = replace(
            self._common,
            id=self._event_id(),
            time=datetime.fromtimestamp(self.started.wall, UTC),
            status=self.status,
            service_tier=as_label(self._reply.service_tier),
            latency_ms=min(max(latency_ms, 0), COUNT_LIMIT - 1),
            usage=self.usage,
        )
        for each in self._reply.calls(event):
            self._call_log.record(Entry(replace(each, purpose="keep_alive"), reason=None, chain="", snapshot=None))

    def _event_id(self) -> str:
        """The reply's own, as for a real call, so that a gateway's report of it merges with this one."""
        reply_id = self._reply.id
        if isinstance(reply_id, str) and not self._call_log.has_seen(reply_id):
            return as_label(reply_id, ID_LENGTH) or uuid.uuid4().hex
        return uuid.uuid4().hex
