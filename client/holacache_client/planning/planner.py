"""The planner: from a request and a decision to the request to send, and what may be said of it."""

from typing import Any, NamedTuple, get_args

from msgspec import Struct

from holacache_client.planning import boundaries
from holacache_client.planning.boundaries import Bypass, Markers
from holacache_client.planning.dialects import DIALECTS, Api
from holacache_client.planning.keys import HASH_BYTES, Hasher, Scope, key_parts, missing_from, shared_parts, tag_for
from holacache_client.planning.layout import Layout
from holacache_client.planning.prompt import TAG_BLOCK, Edits, Json, Position, Prompt
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.consents import accepts_retention, retention_of_marker
from holacache_client.rules.decision import Decision
from holacache_client.rules.events import BypassReason
from holacache_client.rules.segments import MAX_SEGMENTS, Segment

_GATE_ORDER = get_args(BypassReason)
_MOST_LEADING_SEGMENTS = 8


class Hints(NamedTuple):
    """What the session's previous call left behind."""

    written: Position | None = None
    # Whether any call of the session has held marked data, which a stored conversation may then hold.
    sensitive: bool = False


class PlannedRequest(Struct, kw_only=True):
    """`request` is the one to send. Every other field is metadata."""

    request: Json
    bypass_reason: BypassReason | None
    explanation: str
    requested: bool | None = None
    ttl_seconds: int | None = None
    prefix_tokens: int | None = None
    reuse_key: str | None = None
    segments: list[Segment] = []
    # Every stable segment's hash, by piece, and the number of the first turn.
    hashes: list[bytes] = []
    first_turn: int = 1
    parameters: dict[str, Any] = {}
    hints: Hints = Hints()


def plan_request(
    api: Api, request: Json, decision: Decision, bundle: Bundle | None, scope: Scope, hints: Hints | None = None
) -> PlannedRequest:
    """Never changes `request`. Under a bypass that leaves it alone, the answer holds the very same object."""
    return _Planner(api, request, decision, bundle, scope, hints or Hints()).plan()


def without_caching(api: Api, request: Json, decision: Decision, bundle: Bundle | None) -> Json:
    """With none of the caller's markers, and with the provider's switch for no caching."""
    dialect = DIALECTS[api](bundle.catalog.find(decision.provider, decision.model) if bundle else None)
    prompt = dialect.read(request)
    removed = {position for position, _ in dialect.caller_markers(prompt)}
    return dialect.write(prompt, Edits(removed=removed, overrides=True, only_at_markers=True))


class _Planner:
    def __init__(
        self, api: Api, request: Json, decision: Decision, bundle: Bundle | None, scope: Scope, hints: Hints
    ) -> None:
        self.api, self.decision, self.bundle, self.scope, self.hints = api, decision, bundle, scope, hints
        self.capability = bundle.catalog.find(decision.provider, decision.model) if bundle else None
        self.dialect = DIALECTS[api](self.capability)
        self.given = self.dialect.read(request)
        self.layout = Layout(self.dialect, self.dialect.in_canonical_order(self.given))
        self.continues = self.dialect.holds_prefix_elsewhere(request)
        self.is_sensitive = self.layout.sensitive is not None or (self.continues and hints.sensitive)
        self.minimum = decision.min_prefix_tokens or 0
        self.theirs = list(self.dialect.caller_markers(self.layout.prompt))
        self.kept = self._safe(self.theirs) if decision.caller_markers == "keep" else []
        self.gates: dict[BypassReason, str] = {}

    def plan(self) -> PlannedRequest:
        self._close_gates()
        added = self._choose_markers() if not self.gates.keys() - {"size"} else []
        if not self.gates and self.bundle and not self._exceeds_consent(self.kept):
            return self._shape(self.bundle, added)
        if self._exceeds_consent(self._safe(self.theirs)):
            self.gates.setdefault(
                "retention", "A marker that the caller set keeps the prefix longer than any consent allows."
            )
        return self._bypass()

    def _close_gates(self) -> None:
        decision, dialect, layout, gates = self.decision, self.dialect, self.layout, self.gates
        if decision.bypass_reason:
            gates[decision.bypass_reason] = decision.explanation
        if self.capability and not dialect.caches_unasked and (self.continues or not dialect.marks):
            cause = (
                "a conversation that the provider stores" if dialect.marks else f"this model through the API {self.api}"
            )
            gates.setdefault("capability", f"holacache cannot mark {cause}.")
        if problem := dialect.ttl_problem(decision.ttl_seconds):
            gates.setdefault("ttl", problem)
        if missing := missing_from(self.scope, decision):
            gates["partition"] = f"The call does not name its {' or '.join(missing)}, which the policy parts caches by."
        if self.continues:
            if self.is_sensitive:
                gates["sensitivity"] = "The stored conversation holds tainted or restricted data."
        elif layout.prefix_tokens < max(self.minimum, 1):
            self._too_small(layout.prefix_tokens)

    def _too_small(self, tokens: int) -> None:
        size = f"about {tokens} tokens, and the minimum is {self.minimum}"
        if self.layout.cut_short:
            self.gates["sensitivity"] = f"Tainted or restricted data ends the prefix after {size}."
        else:
            self.gates["size"] = f"The stable prefix that can be marked is {size}."

    def _choose_markers(self) -> list[Position]:
        decision, layout, limit = self.decision, self.layout, self.decision.max_breakpoints or 0
        # Providers refuse a request with too many, and the latest cover the most.
        self.kept = self.kept[-limit:] if self.dialect.marks else self.kept
        try:
            if decision.mode == "expert":
                wanted = boundaries.expert(layout, decision.breakpoints, limit)
                ours = set(wanted)
                boundaries.expert(layout, decision.breakpoints, limit - sum(p not in ours for p, _ in self.kept))
                wanted = wanted if layout.tokens_through(wanted[0]) >= self.minimum else []
            elif self.dialect.marks and not self.continues:
                wanted = boundaries.automatic(layout, self.minimum, self.hints.written)
            else:
                return []
            if not wanted and not self.gates:
                self._too_small(min(layout.prefix_tokens, self.minimum - 1))
            return boundaries.beside_callers(layout, wanted, self.kept, decision.ttl_seconds or 0, limit)
        except Bypass as bypass:
            self.gates[bypass.reason] = bypass.explanation
            return []

    def _safe(self, markers: Markers) -> Markers:
        return [marker for marker in markers if self.layout.sensitive is None or marker[0] < self.layout.sensitive]

    def _exceeds_consent(self, markers: Markers) -> bool:
        if not (self.bundle and self.capability and self.capability.can_cache):
            return False
        consents = [consent for consent in self.bundle.consents if consent.id in self.decision.consent_ids]
        for ttl in {ttl for _, ttl in markers}:
            retention = retention_of_marker(self.capability, ttl)
            if not any(accepts_retention(consent.max_retention_seconds, retention) for consent in consents):
                return True
        return False

    def _bypass(self) -> PlannedRequest:
        reason = min(self.gates, key=_GATE_ORDER.index)
        request, sent = self.given.request, self.theirs
        is_off = self.decision.mode == "off"
        if self.decision.suppress_caching or (not is_off and self.gates.keys() & {"retention", "sensitivity"}):
            request, sent = without_caching(self.api, request, self.decision, self.bundle), []
        elif self.is_sensitive and reason != "off":
            request, sent = self._ended_at_sensitive(self.given)
        return self._describe(request, sent, reason, self.gates[reason], None)

    def _ended_at_sensitive(self, prompt: Prompt) -> tuple[Json, Markers]:
        # Positions among the tools are those of the sorted list, which a bypass does not send.
        kept = self._safe(self.theirs) if self.layout.sensitive and self.layout.sensitive.piece else []
        removed = {position for position, _ in self.dialect.caller_markers(prompt) if position.piece or not kept}
        edits = Edits(removed=removed - {position for position, _ in kept}, only_at_markers=True)
        return self.dialect.write(prompt, edits), kept

    def _shape(self, bundle: Bundle, added: list[Position]) -> PlannedRequest:
        decision, hasher = self.decision, Hasher(bundle.hashing_key)
        parts = key_parts(bundle, decision, self.scope)
        reuse_key = hasher.digest(parts)
        # A key field that differed by session would part the shared instructions too.
        first_key = hasher.digest(shared_parts(parts)) if decision.share_instructions else reuse_key
        tags_tools = self._tools_are_an_entry()
        carried = any(position.block == TAG_BLOCK for position in added)
        may_tag = not (self.continues and self.api == "gemini")
        edits = Edits(
            removed={position for position, _ in self.theirs} - {position for position, _ in self.kept},
            added=set(added),
            ttl_seconds=decision.ttl_seconds if self.dialect.marks else None,
            tool_tag=tag_for(first_key) if tags_tools else None,
            first_tag=tag_for(first_key) if may_tag and (carried or not (tags_tools and self.dialect.marks)) else None,
            second_tag=tag_for(reuse_key) if may_tag and decision.share_instructions else None,
            key=first_key,
            overrides=decision.caller_markers == "replace",
            keeps_markers=bool(self.kept),
            only_at_markers=not self.continues,
        )
        request = self.dialect.write(self.layout.prompt, edits)
        sent = [*self.kept, *((position, decision.ttl_seconds or 0) for position in added)]
        planned = self._describe(request, sent, None, decision.explanation, reuse_key)
        planned.requested, planned.ttl_seconds = True, planned.ttl_seconds or edits.ttl_seconds
        return planned

    def _tools_are_an_entry(self) -> bool:
        """Whether the tag goes into a tool. It must not depend on which markers fit, or it would move between calls."""
        layout, tools = self.layout, self.layout.pieces[0]
        if not any(self.dialect.tagged_tool(tool, "-") for tool in tools.blocks):
            return False
        tokens = layout.tokens_before(Position(1, 0))
        if not self.dialect.marks:
            # The provider may put tools first, and the size is an estimate.
            return tokens >= self.minimum / 2
        if any(position.piece == 0 for position, _ in self.kept):
            return True
        if not any(self.dialect.can_mark(tools, tool) for tool in tools.blocks):
            return False
        return "tools" in self.decision.breakpoints if self.decision.mode == "expert" else tokens >= self.minimum

    def _describe(
        self, request: Json, markers: Markers, reason: BypassReason | None, explanation: str, reuse_key: str | None
    ) -> PlannedRequest:
        layout, prompt = self.layout, self.layout.prompt
        # Of a stored conversation, the turns in the request are not the ones that come first.
        stable = min(layout.end.piece, prompt.first_turn) if self.continues else layout.end.piece
        hashes = list(Hasher(self.bundle.hashing_key).chain(layout.encoded[:stable])) if self.bundle else []
        in_prompt = [position for position, _ in markers if position.piece < len(layout.pieces)]
        marked = {position.piece for position in in_prompt}
        leading = [number for number in range(min(prompt.first_turn, len(hashes))) if layout.encoded[number]]
        if len(leading) > _MOST_LEADING_SEGMENTS:
            leading[1 : 1 - _MOST_LEADING_SEGMENTS] = []
        turns = range(prompt.first_turn, len(hashes))[len(leading) - MAX_SEGMENTS :]
        return PlannedRequest(
            request=request,
            bypass_reason=reason,
            explanation=explanation,
            requested=bool(markers) or self.dialect.asks_by_option(request),
            ttl_seconds=max((ttl for _, ttl in markers), default=None) or None,
            prefix_tokens=None if self.continues else layout.prefix_tokens,
            reuse_key=reuse_key,
            segments=[
                Segment(
                    prompt.segment_id(number),
                    hashes[number][:HASH_BYTES].hex(),
                    layout.tokens_before(Position(number + 1, 0)),
                    number in marked,
                )
                for number in (*leading, *turns)
            ],
            hashes=hashes,
            first_turn=prompt.first_turn,
            parameters=layout.parameters,
            hints=Hints(max(in_prompt, default=None), self.is_sensitive or self.hints.sensitive),
        )
