"""One renewal, from its start to its event."""

import time
from datetime import UTC, datetime

from msgspec.structs import replace

from holacache_client.calls.replies import Reply
from holacache_client.moments import Moment
from holacache_client.planning.dialects import Api
from holacache_client.planning.prompt import Json
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES, PolicyTarget
from holacache_client.rules.events import Event, Status, as_latency_ms
from holacache_client.rules.labels import as_label
from holacache_client.rules.usage import Usage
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
        # It stays so if the reply cannot be read.
        self.status = "failed"
        self._reply.take(data)
        self.status = self._reply.status or "ok"
        self.usage = self._reply.counts()

    @property
    def only_read(self) -> bool:
        usage = self.usage
        return self.status == "ok" and usage is not None and bool(usage.cache_read) and not usage.cache_write

    @property
    def ignored_prewarm(self) -> bool:
        """Whether it got an answer, as it may from a gateway that drops the options that it does not know."""
        return self._reply.api == "openai-responses" and self.usage is not None and bool(self.usage.output)

    def record(self) -> None:
        event = replace(
            self._common,
            id=self._call_log.event_id_for(self._reply.id),
            time=datetime.fromtimestamp(self.started.wall, UTC),
            status=self.status,
            service_tier=as_label(self._reply.service_tier),
            latency_ms=as_latency_ms(time.monotonic() - self.started.monotonic),
            usage=self.usage,
        )
        for call in self._reply.calls(event):
            self._call_log.record(Entry(call))
