"""The planner: from a request and a decision to the request to send, and what may be said of it."""

import hashlib
from typing import Any, NamedTuple, get_args

from msgspec import Struct

from holacache_client.planning import boundaries, cautions
from holacache_client.planning.boundaries import Bypass, Markers
from holacache_client.planning.dialects import DIALECTS, Api
from holacache_client.planning.dialects.base import Dialect
from holacache_client.planning.key_order import with_sorted_keys
from holacache_client.planning.keys import (
    HASH_BYTES,
    OFFLINE_KEY,
    Hasher,
    Scope,
    key_parts,
    missing_from,
    shared_parts,
    tag_for,
)
from holacache_client.planning.layout import Layout, json_as_given
from holacache_client.planning.prompt import TAG_BLOCK, WHOLE_REQUEST, Edits, Json, Position, Prompt
from holacache_client.planning.safeguards import capability_of, exceeds_consent, without_caching
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import is_too_short
from holacache_client.rules.segments import MAX_SEGMENTS, Segment

_GATE_ORDER = get_args(BypassReason)
# A choice: of an event's segments, a quarter at most are tools and instructions. The rest are the latest turns.
_MOST_LEADING_SEGMENTS = MAX_SEGMENTS // 4


class Hints(NamedTuple):
    """What the session's previous call left behind."""

    # Where its last marker was.
    written: Position | None = None
    # Whether any call of the session has held marked data, which a stored conversation may then hold.
    sensitive: bool = False


class SentPrefix(NamedTuple):
    """The prompt of a call that the provider may cache, for finding out what changes between calls."""

    dialect: Dialect
    # Without markers or tags, and with its tools in the order in which they are sent.
    prompt: Prompt
    # Unlike the segment's hash, it changes with the order of keys. It is unkeyed, and stays in memory.
    tools_hash: bytes
    # The same for all calls that may share their tools and instructions. None where only one session's calls may.
    shared_key: str | None

    @classmethod
    def of(cls, dialect: Dialect, prompt: Prompt, shared_key: str | None) -> "SentPrefix":
        return cls(dialect, prompt, hashlib.sha256(json_as_given(prompt.pieces[0].blocks)).digest(), shared_key)

    @property
    def has_tools(self) -> bool:
        return bool(self.prompt.pieces[0].blocks)

    def named_tools(self) -> list[tuple[str, Json]]:
        return self.dialect.named_tools(self.prompt.pieces[0].blocks)


class PlannedRequest(Struct, kw_only=True):
    """`request` is the one to send. Every other field but `prefix` is metadata."""

    request: Json
    bypass_reason: BypassReason | None
    explanation: str
    requested: bool | None = None
    ttl_seconds: int | None = None
    # Of all its markers. `ttl_seconds` is the longest.
    shortest_ttl: int | None = None
    # The first block that is tainted or restricted.
    sensitive_from: Position | None = None
    prefix_tokens: int | None = None
    reuse_key: str | None = None
    segments: list[Segment] = []
    # Every stable segment's hash, by piece, and the number of the first turn.
    hashes: list[bytes] = []
    first_turn: int = 1
    parameters: dict[str, Any] = {}
    hints: Hints = Hints()
    prefix: SentPrefix | None = None
    # What to tell the caller once, by kind.
    warnings: dict[str, str] = {}


def plan_request(
    api: Api, request: Json, decision: Decision, bundle: Bundle | None, scope: Scope, hints: Hints | None = None
) -> PlannedRequest:
    """Never changes `request`. Under a bypass that leaves it alone, the answer holds the very same object."""
    return _Planner(api, request, decision, bundle, scope, hints or Hints()).plan()


def _positions(markers: Markers) -> set[Position]:
    return {position for position, _ in markers}


class _Planner:
    """Plans one request."""

    def __init__(
        self, api: Api, request: Json, decision: Decision, bundle: Bundle | None, scope: Scope, hints: Hints
    ) -> None:
        self.api = api
        self.decision = decision
        self.bundle = bundle
        self.scope = scope
        self.hints = hints
        self.capability = capability_of(decision, bundle)
        self.dialect = DIALECTS[api](self.capability)
        # The prompt as the caller wrote it. The layout has it with its tools sorted.
        self.given = self.dialect.read(request)
        self.layout = Layout(self.dialect, self.dialect.in_canonical_order(self.given), scope.sensitive_tools)
        self.continues_stored_prompt = self.dialect.continues_stored_prompt(request)
        self.is_sensitive = self.layout.sensitive is not None or (self.continues_stored_prompt and hints.sensitive)
        self.ttl_seconds = self.dialect.ttl_to_ask(decision.ttl_seconds)
        self.minimum = decision.min_prefix_tokens or 0
        self.callers_markers = list(self.dialect.caller_markers(self.layout.prompt))
        # Those of the caller's markers that are sent on.
        self.kept_markers: Markers = []
        if decision.caller_markers == "keep":
            self.kept_markers = self._before_sensitive_data(self.callers_markers)
        # An empty prefix is too short even where the model has no minimum.
        self.is_short = self.layout.is_short_before(self.layout.end, max(self.minimum, 1))
        # Whether the provider's own marker, at the end of the prompt, is left on beside ours.
        self.provider_marks_tail = False
        # Each closed gate, with its explanation.
        self.gates: dict[BypassReason, str] = {}

    def plan(self) -> PlannedRequest:
        self._close_gates()
        added: list[Position] = []
        # A bad breakpoint outranks a small prefix, so markers are chosen even then.
        if self.gates.keys() <= {"size"}:
            added = self._choose_markers()
        if not self.gates and self.bundle and not self._exceeds_consent(self.kept_markers):
            return self._with_markers(self.bundle, added)
        if self._exceeds_consent(self._before_sensitive_data(self.callers_markers)):
            explanation = "A marker that the caller set keeps the prefix longer than any consent allows."
            self.gates.setdefault("retention", explanation)
        return self._bypass()

    def _close_gates(self) -> None:
        """To the decision's gate, add those that depend on the request."""
        decision = self.decision
        if decision.bypass_reason:
            self.gates[decision.bypass_reason] = decision.explanation
        if self.capability and not self.dialect.caches_implicitly:
            if not self.dialect.takes_markers:
                self.gates.setdefault("capability", f"holacache cannot mark this model through the API {self.api}.")
            elif self.continues_stored_prompt:
                self.gates.setdefault("capability", "holacache cannot mark a conversation that the provider stores.")
        if problem := self.dialect.ttl_problem(decision.ttl_seconds):
            self.gates.setdefault("ttl", problem)
        if missing := missing_from(self.scope, decision):
            names = " or ".join(missing)
            self.gates["partition"] = f"The call does not name its {names}, by which the policy keeps caches apart."
        if self.continues_stored_prompt:
            if self.is_sensitive:
                self.gates["sensitivity"] = "The stored conversation holds tainted or restricted data."
        elif self.is_short:
            self._close_size_gate(self.layout.prefix_tokens)

    def _close_size_gate(self, tokens: int) -> None:
        size = f"about {tokens} tokens, and the minimum is {self.minimum}"
        if self.layout.cut_short:
            self.gates["sensitivity"] = f"Tainted or restricted data ends the prefix after {size}."
        else:
            self.gates["size"] = f"The stable prefix that can be marked is {size}."

    def _choose_markers(self) -> list[Position]:
        """Where our own markers go. It closes a gate if they cannot be set."""
        limit = self.decision.max_breakpoints or 0
        if self.dialect.takes_markers:
            # Providers refuse a request with too many, and the latest cover the most.
            self.kept_markers = self.kept_markers[-limit:]
        try:
            if self.decision.mode == "expert":
                wanted = self._expert_boundaries(limit)
            elif self.dialect.takes_markers and not self.continues_stored_prompt:
                wanted = boundaries.automatic(self.layout, self.minimum, self.hints.written)
                self.provider_marks_tail = self._needs_providers_marker(wanted)
            else:
                return []
            if self.provider_marks_tail and WHOLE_REQUEST not in _positions(self.kept_markers):
                # It takes one of the slots.
                limit -= 1
            if not wanted and not self.provider_marks_tail and not self.gates:
                self._close_size_gate(min(self.layout.prefix_tokens, self.minimum - 1))
            ttl = self.ttl_seconds or 0
            return boundaries.fit_among_callers(self.layout, wanted, self.kept_markers, ttl, limit)
        except Bypass as bypass:
            self.gates[bypass.reason] = bypass.explanation
            return []

    def _needs_providers_marker(self, wanted: list[Position]) -> bool:
        """Whether our markers alone would cache less than the provider does by itself, and it is safe to let it."""
        layout = self.layout
        overrides = self.decision.caller_markers == "replace"
        if self.is_sensitive or not self.dialect.marks_tail_itself(self.given.request, overrides):
            return False
        if not wanted or layout.has_unmarkable_results(layout.end):
            return True
        # No marker of ours can reach the entry that the provider's marker wrote in the call before.
        return layout.has_unmarkable_results(layout.end_one_call_ago())

    def _expert_boundaries(self, limit: int) -> list[Position]:
        wanted = boundaries.expert(self.layout, self.decision.breakpoints, limit)
        # Again, for the error that names the first breakpoint for which the caller's markers leave no room.
        elsewhere = [position for position, _ in self.kept_markers if position not in wanted]
        boundaries.expert(self.layout, self.decision.breakpoints, limit - len(elsewhere))
        last = wanted[0]
        if self.layout.is_short_through(last, self.minimum):
            return []
        return wanted

    def _before_sensitive_data(self, markers: Markers) -> Markers:
        sensitive = self.layout.sensitive
        return [(position, ttl) for position, ttl in markers if sensitive is None or position < sensitive]

    def _exceeds_consent(self, markers: Markers) -> bool:
        ttls = {ttl for _, ttl in markers}
        return any(exceeds_consent(ttl, self.decision, self.bundle) for ttl in ttls)

    def _bypass(self) -> PlannedRequest:
        reason = min(self.gates, key=_GATE_ORDER.index)
        request = self.given.request
        sent_markers = self.callers_markers
        must_not_cache = "retention" in self.gates or "sensitivity" in self.gates
        if self.decision.suppress_caching or (must_not_cache and self.decision.mode != "off"):
            request = without_caching(self.api, request, self.decision, self.bundle)
            sent_markers = []
        elif self.is_sensitive and reason != "off":
            request, sent_markers = self._ended_at_sensitive_data()
        planned = self._describe(request, sent_markers, reason, self.gates[reason], None)
        may_be_cached = planned.requested or (self.dialect.caches_implicitly and not self.decision.suppress_caching)
        if may_be_cached and not self.is_short:
            # With no tag, every call may read what any other one cached.
            planned.prefix = SentPrefix.of(self.dialect, self.given, shared_key="")
        return planned

    def _ended_at_sensitive_data(self) -> tuple[Json, Markers]:
        """The request as given, without the markers at or after the marked data. Also the markers that are left."""
        kept: Markers = []
        # Positions among the tools are those of the sorted list, which a bypass does not send.
        if self.layout.sensitive and self.layout.sensitive.piece > 0:
            kept = self._before_sensitive_data(self.callers_markers)
        removed = _positions(list(self.dialect.caller_markers(self.given)))
        if kept:
            removed = {position for position in removed if position.piece > 0} - _positions(kept)
        return self.dialect.write(self.given, Edits(removed=removed, only_at_markers=True)), kept

    def _with_markers(self, bundle: Bundle, added: list[Position]) -> PlannedRequest:
        decision = self.decision
        hasher = Hasher(bundle.hashing_key)
        parts = key_parts(bundle, decision, self.scope)
        reuse_key = hasher.digest(parts)
        first_key = reuse_key
        if decision.share_instructions:
            # A key that differed by session would keep the shared instructions apart too.
            first_key = hasher.digest(shared_parts(parts))
        tool_tag, first_tag, second_tag = self._tags(added, first_key, reuse_key)
        marker_ttl = self.ttl_seconds if self.dialect.takes_markers else None
        edits = Edits(
            removed=_positions(self.callers_markers) - _positions(self.kept_markers),
            added=set(added),
            ttl_seconds=marker_ttl,
            tool_tag=tool_tag,
            first_tag=first_tag,
            second_tag=second_tag,
            key=first_key,
            overrides=decision.caller_markers == "replace",
            keeps_markers=bool(self.kept_markers),
            only_at_markers=not (self.continues_stored_prompt or self.provider_marks_tail),
        )
        prompt = with_sorted_keys(self.layout.prompt)
        request = self.dialect.write(prompt, edits)
        our_markers = [(position, self.ttl_seconds or 0) for position in added]
        planned = self._describe(request, self.kept_markers + our_markers, None, decision.explanation, reuse_key)
        planned.requested = True
        planned.ttl_seconds = planned.ttl_seconds or marker_ttl
        planned.warnings = self._warnings(marker_ttl)
        is_shared = decision.share_instructions or decision.sharing != "session"
        planned.prefix = SentPrefix.of(self.dialect, prompt, first_key if is_shared else None)
        return planned

    def _warnings(self, marker_ttl: int | None) -> dict[str, str]:
        callers_ttls = [ttl for _, ttl in self.callers_markers] + self.dialect.ttls_by_option(self.given.request)
        warnings = {
            "caller's prefix": cautions.about_tag(self.decision, self.callers_markers, self.given.first_turn),
            "caller's TTL": cautions.about_ttl(self.decision, callers_ttls, marker_ttl),
        }
        return {kind: message for kind, message in warnings.items() if message}

    def _tags(self, added: list[Position], first_key: str, reuse_key: str) -> tuple[str | None, str | None, str | None]:
        """The tags for the first tool, for the start of the instructions, and for their end."""
        tool_tag = first_tag = second_tag = None
        if self._tools_are_an_entry():
            tool_tag = tag_for(first_key)
        if self.continues_stored_prompt and self.api == "gemini":
            # A request that names cached content may have no instructions of its own.
            return tool_tag, None, None
        tag_holds_a_marker = any(position.block == TAG_BLOCK for position in added)
        # Only where markers decide what is cached are the tools sure to come first.
        tools_carry_the_tag = tool_tag is not None and self.dialect.takes_markers
        if tag_holds_a_marker or not tools_carry_the_tag:
            first_tag = tag_for(first_key)
        if self.decision.share_instructions:
            second_tag = tag_for(reuse_key)
        return tool_tag, first_tag, second_tag

    def _tools_are_an_entry(self) -> bool:
        """Whether the tag goes into a tool. It must not depend on which markers fit, or it would move between calls."""
        tools = self.layout.pieces[0]
        if not any(self.dialect.tagged_tool(tool, "-") for tool in tools.blocks):
            return False
        tokens = self.layout.tokens_before(Position(1, 0))
        if not self.dialect.takes_markers:
            # The provider may put tools first, and the size is an estimate.
            return tokens >= self.minimum / 2
        if any(position.piece == 0 for position, _ in self.kept_markers):
            return True
        if not any(self.dialect.can_mark(tools, tool) for tool in tools.blocks):
            return False
        if self.decision.mode == "expert":
            return "tools" in self.decision.breakpoints
        return tokens >= self.minimum

    def _describe(
        self, request: Json, markers: Markers, reason: BypassReason | None, explanation: str, reuse_key: str | None
    ) -> PlannedRequest:
        """The request that is sent, with the metadata for its event."""
        layout = self.layout
        hashes = self._stable_hashes()
        marked = [position for position, _ in markers if position.piece < len(layout.pieces)]
        prefix_tokens: int | None = layout.prefix_tokens
        # Reported, such an estimate would make a replay take the call for too short to cache.
        only_seems_short = is_too_short(prefix_tokens, self.minimum) and not self.is_short
        if self.continues_stored_prompt or only_seems_short:
            prefix_tokens = None
        return PlannedRequest(
            request=request,
            bypass_reason=reason,
            explanation=explanation,
            requested=bool(markers) or self.dialect.asks_by_option(request),
            ttl_seconds=max((ttl for _, ttl in markers), default=None) or None,
            shortest_ttl=min((ttl for _, ttl in markers), default=None) or None,
            sensitive_from=layout.sensitive,
            prefix_tokens=prefix_tokens,
            reuse_key=reuse_key,
            segments=self._segments(hashes, {position.piece for position in marked}),
            hashes=hashes,
            first_turn=layout.prompt.first_turn,
            parameters=layout.parameters,
            hints=Hints(max(marked, default=None), self.is_sensitive or self.hints.sensitive),
        )

    def _stable_hashes(self) -> list[bytes]:
        """The chained hash of each piece of the stable prefix."""
        hashing_key = self.bundle.hashing_key if self.bundle else OFFLINE_KEY
        pieces = self.layout.end.piece
        if self.continues_stored_prompt:
            # The turns in the request are not the ones that come first.
            pieces = min(pieces, self.layout.prompt.first_turn)
        return list(Hasher(hashing_key).chain(self.layout.encoded[:pieces]))

    def _segments(self, hashes: list[bytes], marked_pieces: set[int]) -> list[Segment]:
        """The tools and instructions, then as many of the latest turns as an event can hold."""
        layout = self.layout
        first_turn = layout.prompt.first_turn
        leading = [number for number in range(min(first_turn, len(hashes))) if layout.encoded[number]]
        if len(leading) > _MOST_LEADING_SEGMENTS:
            # The first and the last few. Hashes are chained, so a change in between still shows.
            leading = [leading[0], *leading[1 - _MOST_LEADING_SEGMENTS :]]
        room_for_turns = MAX_SEGMENTS - len(leading)
        turns = range(first_turn, len(hashes))[-room_for_turns:]
        return [
            Segment(
                id=layout.prompt.segment_id(number),
                hash=hashes[number][:HASH_BYTES].hex(),
                tokens=layout.tokens_before(Position(number + 1, 0)),
                marked=number in marked_pieces,
            )
            for number in (*leading, *turns)
        ]
