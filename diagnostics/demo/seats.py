"""The demo's agents. Their figures are made up, so that each shows something on the dashboard."""

from typing import NamedTuple


class Seat(NamedTuple):
    """One role of a simulated agent: where it runs, how often it calls, and how large its prompts are."""

    workspace: str
    agent: str
    seat: str
    provider: str
    model: str
    sessions_a_day: int
    system_tokens: int
    turn_tokens: int
    tool_tokens: int = 0
    # Each is the least and the most.
    calls_a_session: tuple[int, int] = (1, 1)
    pause_seconds: tuple[int, int] = (1, 1)
    # The least and the most seconds of a longer pause, which follows about one call in five.
    break_seconds: tuple[int, int] | None = None
    # Whether its system prompt holds the time, and so changes with every call.
    has_clock: bool = False
    # The day of the demo, from 0, on which a release adds such a clock.
    clock_from_day: int | None = None
    # The name of its release, if that is not the week's.
    release: str | None = None
    # The last day of the demo, from 0, on which it calls. None if it never stops.
    last_day: int | None = None

    @property
    def static_tokens(self) -> int:
        """The tokens that come before the conversation."""
        return self.tool_tokens + self.system_tokens

    def is_active_on(self, day: int) -> bool:
        return self.last_day is None or day <= self.last_day

    def as_of(self, day: int) -> "Seat":
        if self.clock_from_day is None or day < self.clock_from_day:
            return self
        return self._replace(has_clock=True, release="faq-2.0")


# By agent.
TEAMS = {
    "support": "support",
    "translator": "support",
    "faq": "support",
    "coder": "platform",
    "watcher": "platform",
    "sentinel": "platform",
    "scheduler": "product",
    "tutor": "product",
    "analyst": "research",
    "librarian": "research",
    "indexer": "research",
}

SEATS = [
    Seat(
        workspace="prod",
        agent="support",
        seat="chat",
        provider="anthropic",
        model="claude-sonnet-4-6",
        sessions_a_day=26,
        calls_a_session=(4, 14),
        pause_seconds=(15, 150),
        tool_tokens=5200,
        system_tokens=9000,
        turn_tokens=700,
    ),
    Seat(
        workspace="prod",
        agent="support",
        seat="triage",
        provider="anthropic",
        model="claude-haiku-4-5",
        sessions_a_day=22,
        system_tokens=900,
        turn_tokens=250,
    ),
    Seat(
        workspace="prod",
        agent="coder",
        seat="implement",
        provider="anthropic",
        model="claude-opus-5-5",
        sessions_a_day=6,
        calls_a_session=(20, 55),
        pause_seconds=(5, 90),
        tool_tokens=14000,
        system_tokens=6000,
        turn_tokens=2200,
    ),
    Seat(
        workspace="prod",
        agent="coder",
        seat="review",
        provider="openai",
        model="gpt-5.6-sol",
        sessions_a_day=7,
        calls_a_session=(5, 14),
        pause_seconds=(10, 200),
        tool_tokens=4000,
        system_tokens=11000,
        turn_tokens=2600,
    ),
    # A clock in its system prompt.
    Seat(
        workspace="prod",
        agent="scheduler",
        seat="brief",
        provider="anthropic",
        model="claude-sonnet-4-6",
        sessions_a_day=9,
        calls_a_session=(4, 9),
        pause_seconds=(40, 120),
        tool_tokens=600,
        system_tokens=21000,
        turn_tokens=900,
        has_clock=True,
    ),
    # Its sessions are one call long and share their instructions, to which a release adds a clock.
    Seat(
        workspace="prod",
        agent="faq",
        seat="answer",
        provider="anthropic",
        model="claude-sonnet-4-6",
        sessions_a_day=120,
        system_tokens=18000,
        turn_tokens=300,
        clock_from_day=28,
    ),
    # Pauses that outlast its TTL.
    Seat(
        workspace="prod",
        agent="analyst",
        seat="research",
        provider="anthropic",
        model="claude-opus-5-5",
        sessions_a_day=3,
        calls_a_session=(8, 18),
        pause_seconds=(200, 1100),
        tool_tokens=3000,
        system_tokens=30000,
        turn_tokens=2500,
    ),
    # Quick turns and a few short breaks, which keep-alives bridge for less than the longer TTL does.
    Seat(
        workspace="prod",
        agent="tutor",
        seat="lesson",
        provider="anthropic",
        model="claude-opus-5-5",
        sessions_a_day=3,
        calls_a_session=(8, 16),
        pause_seconds=(15, 120),
        break_seconds=(320, 800),
        tool_tokens=2000,
        system_tokens=24000,
        turn_tokens=1800,
    ),
    # This and the next are both ambient, but the policy comes to say so only of the sentinel.
    Seat(
        workspace="prod",
        agent="watcher",
        seat="monitor",
        provider="anthropic",
        model="claude-sonnet-4-6",
        sessions_a_day=24,
        tool_tokens=2000,
        system_tokens=5000,
        turn_tokens=400,
    ),
    Seat(
        workspace="prod",
        agent="sentinel",
        seat="audit",
        provider="anthropic",
        model="claude-sonnet-4-6",
        sessions_a_day=8,
        tool_tokens=1000,
        system_tokens=4000,
        turn_tokens=400,
    ),
    # Its provider's consent is revoked.
    Seat(
        workspace="prod",
        agent="translator",
        seat="documents",
        provider="bedrock",
        model="us.anthropic.claude-sonnet-4-6",
        sessions_a_day=6,
        calls_a_session=(5, 12),
        pause_seconds=(10, 60),
        system_tokens=16000,
        turn_tokens=1500,
    ),
    Seat(
        workspace="staging",
        agent="librarian",
        seat="search",
        provider="google",
        model="gemini-3.8-flash",
        sessions_a_day=10,
        calls_a_session=(3, 9),
        pause_seconds=(10, 120),
        tool_tokens=2500,
        system_tokens=24000,
        turn_tokens=1200,
    ),
    # In no catalog, and silent for the last week.
    Seat(
        workspace="staging",
        agent="indexer",
        seat="label",
        provider="self-hosted",
        model="labeller-7b",
        sessions_a_day=4,
        calls_a_session=(2, 5),
        pause_seconds=(5, 30),
        system_tokens=1500,
        turn_tokens=300,
        last_day=22,
    ),
]
