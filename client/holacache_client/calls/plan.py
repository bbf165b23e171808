"""One model call, from its plan to its event."""

import hashlib
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from holacache_client.calls import fallback
from holacache_client.calls.invalidation import note_usage, predates_sorted_keys, reason_for, snapshot_of
from holacache_client.calls.renewable import CachedCall, KeepAliveState
from holacache_client.calls.replies import Reply
from holacache_client.moments import Moment
from holacache_client.notices import Notices
from holacache_client.planning.dialects import Api
from holacache_client.planning.keys import HASH_BYTES, Hasher, Scope
from holacache_client.planning.planner import Hints, PlannedRequest, plan_request
from holacache_client.planning.prompt import Json, Position
from holacache_client.planning.safeguards import uncached, unplanned
from holacache_client.prefixes.watch import PrefixWatch
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision
from holacache_client.rules.dimensions import PolicyTarget, labels_to_send
from holacache_client.rules.events import BypassReason, Event, InvalidationReason, Status, as_latency_ms
from holacache_client.rules.labels import ID_LENGTH, SHORTEST_UNIQUE_ID, as_label
from holacache_client.rules.segments import Segment
from holacache_client.rules.usage import Usage
from holacache_client.sensitive.memory import MARKED_TEXTS
from holacache_client.state.call_log import CallLog, Entry
from holacache_client.state.snapshots import CallSnapshot


class Subject(NamedTuple):
    """What is called, and by whom."""

    api: Api
    target: PolicyTarget
    scope: Scope
    # Any other names that the caller gave. Those of dimensions go into the event.
    names: Mapping[str, str]


class Plan:
    """Send `request`, then give this plan and the reply to `Holacache.report`."""

    # Set while the caller reads the reply. The call then counts as cancelled if it is dropped, or the client closes.
    is_streaming = False

    def __init__(
        self,
        subject: Subject,
        request: Json,
        decide: Callable[[], tuple[Decision, Bundle | None]],
        call_log: CallLog,
        notices: Notices,
        watch: PrefixWatch,
        keeps_alive: bool = False,
    ) -> None:
        self._subject = subject
        self._call_log = call_log
        self._notices = notices
        self._started = Moment.now()
        # A list, because `pop` lets exactly one of several threads report the call.
        self._unreported = [True]
        self._decision: Decision | None = None
        self._bundle: Bundle | None = None
        self._previous: CallSnapshot | None = None
        self._recipe: fallback.Recipe | None = None
        # Whether the call was sent again because its thinking blocks no longer matched the tag.
        self._was_resent = False
        self._tools_were_reordered = False
        self._session_hash = _session_hash(subject)
        self.reply = Reply(subject.api)

        self._planned = PlannedRequest(
            request=request, bypass_reason="policy_unavailable", explanation="holacache itself failed."
        )
        with notices.contained("plan a request"):
            try:
                self._decision, self._bundle = decide()
                self._plan(request, self._decision)
            except Exception:
                self._send_unplanned(request, self._decision)
                raise
        if prefix := self._planned.prefix:
            with notices.contained("watch the prefix"):
                session = subject.scope.session
                self._tools_were_reordered = watch.see(subject.target, session, prefix, self._planned.hashes)
        self.keep_alive: KeepAliveState | None = None
        if keeps_alive:
            state = KeepAliveState(subject.scope.session, self._session_hash, self._decision, self._bundle, call=None)
            self.keep_alive = state
            with notices.contained("prepare a renewal"):
                state.call = self._as_cached_call(decide)

    def _as_cached_call(self, decide: Callable[[], tuple[Decision, Bundle | None]]) -> CachedCall | None:
        planned = self._planned
        subject = self._subject
        if not (planned.reuse_key and planned.ttl_seconds and subject.scope.session):
            return None
        return CachedCall(
            api=subject.api,
            model=labels_to_send(subject.target._asdict())["model"],
            scope=subject.scope,
            session=subject.scope.session,
            chain=self._session_hash,
            started=self._started,
            reuse_key=planned.reuse_key,
            shortest_ttl=planned.shortest_ttl or planned.ttl_seconds,
            longest_ttl=planned.ttl_seconds,
            sensitive_from=planned.sensitive_from,
            decide=decide,
        )

    def _plan(self, request: Json, decision: Decision) -> None:
        subject = self._subject
        self._previous = self._call_log.previous(self._session_hash)
        hints = _hints_from(self._previous)
        if subject.api == "anthropic":
            planned, self._recipe = fallback.plan_with_credit(request, decision, self._bundle, subject.scope, hints)
        else:
            planned = plan_request(subject.api, request, decision, self._bundle, subject.scope, hints)
        if planned.bypass_reason:
            self._notices.bypass(planned.bypass_reason, planned.explanation)
        for kind, message in planned.warnings.items():
            self._notices.once(kind, message)
        self._planned = planned

    def _send_unplanned(self, request: Json, decision: Decision | None) -> None:
        if decision is None:
            self._planned.request = uncached(request)
            return
        subject = self._subject
        # Nothing shows where marked data is in a request that was not read, so any that the process has may be there.
        may_be_sensitive = bool(MARKED_TEXTS or subject.scope.sensitive_tools or _hints_from(self._previous).sensitive)
        self._planned.bypass_reason = decision.bypass_reason or self._planned.bypass_reason
        self._planned.request = unplanned(subject.api, request, decision, self._bundle, may_be_sensitive)

    @property
    def provider(self) -> str:
        return self._subject.target.provider

    @property
    def request(self) -> Json:
        return self._planned.request

    @property
    def bypass_reason(self) -> BypassReason | None:
        return self._planned.bypass_reason

    @property
    def explanation(self) -> str:
        return self._planned.explanation

    @property
    def reuse_key(self) -> str | None:
        return self._planned.reuse_key

    @property
    def prefix_tokens(self) -> int | None:
        return self._planned.prefix_tokens

    @property
    def segments(self) -> list[Segment]:
        return self._planned.segments

    def __repr__(self) -> str:
        return f"<Plan {self.provider}/{self._subject.target.model}: {self.bypass_reason or 'cached'}>"

    def __del__(self) -> None:
        # A stream that was dropped without being closed.
        if self.is_streaming:
            self.finish("cancelled")

    def owns_prefix_change(self) -> bool:
        """Whether holacache may have changed the conversation's start. If so, the session remembers it."""
        # With no previous call here, another machine may have made it.
        self._was_resent = self._previous is None or self._has_changed_start(self._previous)
        return self._was_resent

    def _has_changed_start(self, previous: CallSnapshot) -> bool:
        tag_has_changed = previous.retagged or previous.reuse_key != self._planned.reuse_key
        return predates_sorted_keys(previous, self._planned) or tag_has_changed

    def take(self, data: Json) -> None:
        """Read the provider's reply, or one event of its stream."""
        with self._notices.contained("read a reply"):
            self.reply.take(data)
            if self.reply.credit_token and self._recipe:
                fallback.remember(self.reply.credit_token, self._recipe)

    def fail(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self.finish("failed")
        else:
            # A cancelled task, Ctrl-C or a closed generator.
            self.finish("cancelled")

    def disown(self) -> None:
        """In a child process: the call is the parent's to report."""
        self._unreported.clear()

    def finish(self, status: Status) -> None:
        """Record the call. Only the first ending counts."""
        try:
            self._unreported.pop()
        except IndexError:
            return
        with self._notices.contained("record a call"):
            event = self._event(status)
            side_calls: list[Event] = []
            with self._notices.contained("read a call's iterations"):
                event, *side_calls = self.reply.calls(event)
            snapshot = reason = None
            with self._notices.contained("compare a call with the one before"):
                snapshot, reason = self._compare(event)
            if reason is None and self._tools_were_reordered and event.outcome == "miss":
                # The first call of a session. Its hashes equal those of the call that it failed to read.
                reason = "tools"
            if reason in (None, "unexplained", "expired"):
                reason = self.reply.diagnosed_reason or reason
            # The server may have seen calls of this session that this machine has not, and so find a reason.
            if reason != "unexplained":
                event.invalidation_reason = reason
            self._call_log.record(Entry(event, reason, self._session_hash, snapshot))
            for side_call in side_calls:
                self._call_log.record(Entry(side_call))
            if self.keep_alive and self.keep_alive.after_finish:
                self.keep_alive.after_finish(event)
                # It holds the prefix, which must not outlive its renewals in a stream that the caller keeps.
                self.keep_alive.after_finish = None

    def _event(self, status: Status) -> Event:
        subject = self._subject
        planned = self._planned
        labels: dict[str, Any] = labels_to_send({**subject.names, **subject.target._asdict()})
        event = Event(
            id=self._event_id(),
            time=datetime.fromtimestamp(self._started.wall, UTC),
            **labels,
            run=as_label(subject.scope.run, ID_LENGTH),
            session=as_label(subject.scope.session, ID_LENGTH),
            status=status,
            provider_request_id=as_label(self.reply.request_id, ID_LENGTH),
            service_tier=as_label(self.reply.service_tier),
            requested=planned.requested,
            ttl_seconds=planned.ttl_seconds,
            prefix_tokens=planned.prefix_tokens,
            latency_ms=as_latency_ms(time.monotonic() - self._started.monotonic),
            bypass_reason=planned.bypass_reason,
            reuse_key=planned.reuse_key,
            usage=self._usage(),
        )
        if self.keep_alive:
            event.can_keep_alive = self.keep_alive.can_keep_alive
        if self._bundle:
            event.policy_revision = self._bundle.revision
            # Without a bundle, the hashes are not under the workspace's key.
            event.segments = planned.segments or None
        if self._bundle and subject.scope.principal:
            event.principal = Hasher(self._bundle.hashing_key).digest({"principal": subject.scope.principal})
        return event

    def _event_id(self) -> str:
        reply_id = self.reply.id
        is_in_catalog = bool(self._decision and self._decision.marker)
        may_be_a_local_server = self._subject.api == "openai-chat" and not is_in_catalog
        if may_be_a_local_server and len(str(reply_id)) < SHORTEST_UNIQUE_ID:
            reply_id = None
        return self._call_log.event_id_for(reply_id)

    def _usage(self) -> Usage | None:
        with self._notices.contained("read a call's usage"):
            return self.reply.counts()
        return None

    def _compare(self, event: Event) -> tuple[CallSnapshot | None, InvalidationReason | None]:
        """What to remember for the session's next call, and why this one lost tokens."""
        bundle = self._bundle
        previous = self._previous
        if bundle is None or self._decision is None:
            return None, None
        # The provider may have stored even a call that did not end well, so marked data is remembered.
        if event.status != "ok" and not self._planned.hints.sensitive:
            return None, None
        call = snapshot_of(self._planned, bundle, self._decision, self._subject.scope, self._started.wall)
        call.retagged = self._was_resent or (previous is not None and self._has_changed_start(previous))
        if event.usage is None or event.outcome not in ("hit", "miss"):
            # It cached nothing, so the next call is compared with the last one that did.
            if previous and previous.held_tokens:
                return replace(previous, retagged=call.retagged, sensitive=call.sensitive), None
            return call, None
        call.first_read_tokens = event.first_read_tokens
        call.last_held_tokens = event.held_tokens
        note_usage(call, previous, event.usage, event.ttl_seconds, bundle.catalog)
        # Calls with no session may be of different conversations, so the previous one says nothing of a loss.
        if previous is None or self._subject.scope.session is None:
            return call, None
        return call, reason_for(previous, call, self._planned, bundle.catalog)


def _session_hash(subject: Subject) -> str:
    """The key of the session's snapshot in the call log. It omits the workspace, so that a change of that shows."""
    scope = subject.scope
    principal = None if scope.session else scope.principal
    names = (subject.target.agent, subject.target.seat, scope.session, principal)
    return hashlib.sha256(ascii(names).encode()).digest()[:HASH_BYTES].hex()


def _hints_from(previous: CallSnapshot | None) -> Hints:
    if previous is None:
        return Hints()
    return Hints(previous.written and Position(*previous.written), previous.sensitive)
