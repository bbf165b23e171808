"""The timeline of a run: for each call, a bar of its input tokens and the words beside it."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from diagnostics.storage.calls import SECOND, Call, from_micros
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.reasons import BYPASSES, LOSSES, Meaning
from tenants.web import formats
from tenants.web.tables import OUTCOME_TONES


class BarSection(NamedTuple):
    """The tokens of one kind in a call's bar. `x` and `width` are percentages of the longest bar."""

    # Read, written or uncached. It is also the CSS class.
    kind: str
    tokens: int | None
    x: str
    width: str


@dataclass
class Step:
    """One call on the timeline. The properties are worked out only for the steps that a page shows."""

    call: Call
    target: PolicyTarget
    # The seconds since the start of the same session's previous call. Renewals do not end a pause.
    pause: int | None
    # The tokens that a bar of full width stands for.
    full_width_tokens: int

    @property
    def time(self) -> datetime:
        return from_micros(self.call.time)

    @property
    def time_words(self) -> str:
        moment = formats.moment(self.time)
        if self.pause is None:
            return moment
        return f"{moment}, after {formats.duration(self.pause)}"

    @property
    def state_words(self) -> str:
        outcome = self.call.outcome
        if not self.call.is_renewal:
            return outcome.capitalize()
        if outcome == "hit":
            return "Keep-alive"
        return f"Keep-alive, {outcome}"

    @property
    def tone(self) -> str:
        if self.call.is_renewal and self.call.outcome == "hit":
            return "plain"
        return OUTCOME_TONES.get(self.call.outcome, "plain")

    @property
    def bar(self) -> list[BarSection]:
        call = self.call
        tokens_by_kind = {"read": call.cache_read, "written": call.cache_write, "uncached": call.uncached}
        sections = []
        left = 0.0
        for kind, tokens in tokens_by_kind.items():
            width = (tokens or 0) / self.full_width_tokens * 100
            sections.append(BarSection(kind, tokens, x=f"{left:.2f}", width=f"{width:.2f}"))
            left += width
        return sections

    @property
    def break_x(self) -> str:
        """Where in the bar the prefix broke, which is where the read stops."""
        read_section = self.bar[0]
        return read_section.width

    @property
    def loss_sentence(self) -> str:
        """Where and why the prefix broke. Empty if it did not."""
        call = self.call
        loss = LOSSES.get(call.reason)
        if loss is None:
            return ""
        sentence = "The prefix broke at its start"
        if call.cache_read:
            sentence = f"The prefix broke after {call.cache_read:,} tokens"
        if call.lost:
            sentence += f", and {call.lost:,} tokens were lost"
        return f"{sentence}: {loss.label.lower()}."

    @property
    def bypass(self) -> Meaning | None:
        return BYPASSES.get(self.call.bypass_reason)


def steps_of(calls: list[Call], targets_by_series: dict[int, PolicyTarget]) -> list[Step]:
    """A step for each call. The calls come in the order of their times."""
    largest_input = max((call.total_input for call in calls), default=0)
    full_width_tokens = max(largest_input, 1)
    previous_times: dict[tuple[object, ...], int] = {}
    steps = []
    for call in calls:
        target = targets_by_series[call.series_id]
        session = (target.agent, target.seat, call.session)
        pause = None
        if session in previous_times:
            pause = round((call.time - previous_times[session]) / SECOND)
        if not call.is_renewal:
            previous_times[session] = call.time
        steps.append(Step(call, target, pause, full_width_tokens))
    return steps
