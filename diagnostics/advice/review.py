"""One seat's trials, and the advice that follows from them."""

from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from diagnostics.advice.habits import Habits
from diagnostics.advice.items import Bar, Change, Kind
from diagnostics.pricing.book import StoredPrice
from diagnostics.replay.bills import Bill
from diagnostics.replay.engine import SeatReplay
from diagnostics.replay.observer import CacheBehaviour, CacheObservation
from diagnostics.replay.prediction import chosen_in
from diagnostics.replay.simulator import Scenario
from diagnostics.storage.calls import Call
from holacache.catalog.prices import EXACT
from holacache_client.rules.durations import spell_duration
from holacache_client.rules.settings import SWITCHED_OFF

FEWEST_CALLS = 100
# The most by which a replay's cost may be wrong, as a share. `benchmarks/advice.py` holds it to that.
REPLAY_ERROR = Decimal("0.03")
_SMALLEST_GAIN = Decimal("0.01")
_CODE_FIXES: dict[Kind, tuple[str, tuple[str, ...], str]] = {
    "unstable_instructions": (
        "instructions",
        ("system", "instructions"),
        "In the agent's code, move clocks and per-call values out of the system prompt, to after the history.",
    ),
    "unstable_tools": (
        "tools",
        ("tools",),
        "In the agent's code, keep the tools and their order the same in a session.",
    ),
}


class Proposal(NamedTuple):
    kind: Kind
    saving: Decimal
    change: Change
    summary: str
    picture: str
    bars: list[Bar]


class Review:
    def __init__(self, seat: SeatReplay, rules: CacheBehaviour, last_ttl: int | None) -> None:
        """`last_ttl` is that of the seat's latest writes: 0 where they did not say, and None if it cached nothing."""
        self.seat, self._rules, self._habits = seat, rules, Habits(rules)
        decision, latest = seat.decision(), seat.latest
        was_off = latest.last_bypass_reason in (*SWITCHED_OFF, "ambient", "reuse")
        # An agent that has this policy and still does not cache follows a file of its own.
        is_overridden = was_off and decision.emit_markers and latest.last_policy_revision == seat.bundle.revision
        self.is_governed = latest.last_policy_revision is not None and not is_overridden
        chosen = chosen_in(decision) if self.is_governed else {}
        self._ttl = chosen.get("ttl_seconds") or last_ttl or rules.default_ttl
        is_refused = latest.last_bypass_reason in ("retention", "size", "ttl")
        mode = chosen.get("mode", "off" if was_off or (last_ttl is None and not is_refused) else None)
        self._is_off = mode in SWITCHED_OFF
        self._locked = seat.bundle.tenant_policy.get("locked", []) if self.is_governed else []
        self._consented = seat.consented_ttls()
        self.settings: dict[str, Any] = chosen | {"mode": mode, "ttl_seconds": self._ttl}

        # The bills as they were at two recent points, a tenth of the calls apart.
        self._earlier: deque[dict[str, Bill]] = deque(maxlen=2)
        self._next_point = FEWEST_CALLS
        seat.watch = self._watch
        standing = Scenario(**self.settings, consent_limits=seat.consent_limits())
        on = standing._replace(mode="automatic" if self._is_off else mode, consent_limits=None)
        seat.try_out("standing", standing)
        for ttl in {*rules.ttls, self._ttl}:
            seat.try_out(f"ttl {ttl}", on._replace(ttl_seconds=ttl))
        for kind, (part, *_) in _CODE_FIXES.items():
            seat.try_out(kind, on._replace(stable=part))
        if rules.takes_markers:
            seat.try_out("below_minimum", on._replace(is_padded=True))
            if not self._is_off:
                seat.try_out("turn_off", standing._replace(mode="disabled"))
            is_shared = decision.share_instructions or decision.sharing == "workspace"
            if not (self._is_off or is_shared or "share_instructions" in self._locked):
                seat.try_out("share_instructions", standing._replace(share_instructions=True))

    def _watch(self, call: Call, observation: CacheObservation) -> None:
        self._habits.note(call, observation)
        if self.seat.calls > self._next_point:
            self._next_point += max(FEWEST_CALLS, self._next_point // 10)
            self._earlier.append({name: Bill([bill]) for name, (_, bill) in self.seat.trials.items()})

    def proposals(self, prices: Mapping[int, StoredPrice]) -> list[Proposal]:
        bills = {name: bill.money(prices) for name, (_, bill) in self.seat.trials.items()}
        self._costs = {name: money[0] for name, money in bills.items() if money}
        if self.seat.evidence.total() < FEWEST_CALLS or "standing" not in self._costs:
            return []
        self.cost = self._costs["standing"]
        before = {name: bill.money(prices) for name, bill in self._earlier[0].items()} if len(self._earlier) > 1 else {}
        lately = {name: cost - (before.get(name) or [0])[0] for name, cost in self._costs.items()}
        # A fault in the agent's code may have been put right since.
        for name, rival in {"turn_off": "standing", **dict.fromkeys(_CODE_FIXES, f"ttl {self._ttl}")}.items():
            if name in lately and lately[name] >= lately.get(rival, 0):
                del self._costs[name]
        return [*self._of_ttl_and_mode(), *self._of_writes(), *self._of_code()]

    def _gain(self, trial: str, over: str = "standing") -> Decimal | None:
        """None for one that is within the replay's error."""
        if trial not in self._costs or over not in self._costs:
            return None
        gain = EXACT.subtract(self._costs[over], self._costs[trial])
        return gain if gain > max(self.cost * REPLAY_ERROR, _SMALLEST_GAIN) else None

    def _best_ttl(self, ttls: set[int]) -> int | None:
        """The present one, or else the shortest, unless another is clearly cheaper."""
        best = None
        for ttl in sorted(ttls, key=lambda ttl: (ttl != self._ttl, ttl)):
            if self._gain(f"ttl {ttl}") and (best is None or self._gain(f"ttl {ttl}", f"ttl {best}")):
                best = ttl
        return best

    def _of_ttl_and_mode(self) -> Iterator[Proposal]:
        if not self._rules.takes_markers or (self._is_off and "mode" in self._locked):
            return
        ttls = {self._ttl} if "ttl_seconds" in self._locked else {*self._rules.ttls} or {self._ttl}
        # Less than another tool already keeps needs no consent of ours.
        allowed = {
            t for t in ttls if t in self._consented or (not (self.is_governed or self._is_off) and t <= self._ttl)
        }
        permitted, best = self._best_ttl(allowed), self._best_ttl(ttls)
        if permitted and (self._is_off or permitted != self._ttl):
            yield self._switch(permitted)
        if best and best not in allowed:
            proposal, row = self._switch(best), self.seat.capability
            retention = proposal.change.max_retention_seconds = row.retention(best) if row else None
            needed = f"for {spell_duration(retention)}" if retention else "for any time"
            then = f" Then {proposal.change.summary[0].lower()}{proposal.change.summary[1:]}"
            proposal.change.summary = (
                f"If your organisation agrees, let {self.seat.target.provider} keep prompts {needed}."
            )
            proposal.change.summary += then if self._is_off or best != self._ttl else ""
            yield proposal._replace(kind="missing_consent", summary=f"{proposal.summary} No live consent covers that.")

    def _switch(self, ttl: int) -> Proposal:
        habits, (shorter, longer), saving = self._habits, sorted((ttl, self._ttl)), self._gain(f"ttl {ttl}")
        assert saving is not None  # `_best_ttl` gives no other.
        calls, named = self.seat.evidence.total(), spell_duration(ttl)
        kind: Kind
        if self._is_off or ttl == self._ttl or not any(self.seat.trials["standing"][1].tokens()[1:]):
            kind, shorter, longer = "turn_on", 0, ttl
            change = Change(f"Turn caching on, with a TTL of {named}.", "automatic", ttl if self._rules.ttls else None)
            summary = f"{habits.pauses_between(0, ttl):,} of {calls:,} calls came within {named} of the one before."
        else:
            kind = "longer_ttl" if ttl > self._ttl else "shorter_ttl"
            change = Change(f"Use a TTL of {named}, in place of {spell_duration(self._ttl)}.", ttl_seconds=ttl)
            between = f"{habits.pauses_between(shorter, longer):,} of {calls:,} calls came after a pause of"
            between += f" {spell_duration(shorter)} to {spell_duration(longer)}"
            summary = f"{between}, and found the cache expired."
            summary = summary if ttl > self._ttl else f"Only {between}, yet every write paid for the longer TTL."
        return Proposal(
            kind, saving, change, summary, "Calls by the pause before them", habits.pause_bars(shorter, longer)
        )

    def _of_writes(self) -> Iterator[Proposal]:
        _, read, written = self.seat.trials["standing"][1].tokens()
        if (saving := self._gain("turn_off")) and "mode" not in self._locked:
            summary = f"It wrote {written:,} tokens at a premium, and read {read:,}."
            bars = [Bar("Written", written, True), Bar("Read", read, False)]
            yield Proposal("turn_off", saving, Change("Disable caching.", "disabled"), summary, "Cached tokens", bars)
        if saving := self._gain("share_instructions"):
            calls, others = self._habits.could_share, self.seat.evidence.total() - self._habits.could_share
            change = Change("Let the workspace share tools and instructions.", share_instructions=True)
            summary = f"{calls:,} calls wrote tools and instructions that another session had just cached."
            bars = [Bar("Wrote them again", calls, True), Bar("Other calls", others, False)]
            yield Proposal("share_instructions", saving, change, summary, "Calls", bars)

    def _of_code(self) -> Iterator[Proposal]:
        habits, on = self._habits, f"ttl {self._ttl}"
        if self.is_governed and self._rules.takes_markers and self._ttl not in self._consented:
            return

        def gain(kind: str) -> Decimal | None:
            """What the fix itself brings, and not what turning caching on would."""
            return min(self._gain(kind) or 0, self._gain(kind, on) or 0) or None  # type: ignore[return-value]

        then = " Then turn caching on." if self._is_off and self._rules.takes_markers else ""
        for kind, (part, causes, words) in _CODE_FIXES.items():
            if saving := gain(kind):
                summary = f"Its {part} changed before {habits.changes[part]:,} of {habits.compared:,} follow-up calls."
                yield Proposal(
                    kind, saving, Change(words + then), summary, "What changed first", habits.segment_bars(causes)
                )
        if habits.short_calls and (saving := gain("below_minimum")):
            usual, minimum = habits.short_tokens // habits.short_calls, self._rules.minimum
            words = f"In the agent's code, add {minimum - usual:,} tokens of stable content to the prefix."
            summary = (
                f"{habits.short_calls:,} calls had a prefix of about {usual:,} tokens, and the minimum is {minimum:,}."
            )
            bars = [Bar("Its prefix", usual, True), Bar("The minimum", minimum, False)]
            yield Proposal("below_minimum", saving, Change(words + then), summary, "Tokens", bars)
