"""The real client and SDKs in front of the fake provider, with a tenant in the test's own process as their server."""

import itertools
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

import msgspec
from django.utils import timezone

from holacache_client import Holacache
from holacache_client.rules.bundle import Bundle
from tests.client.conversations import Conversation, marker, text
from tests.client.fakes.control import Control
from tests.client.fakes.prefix_cache import PrefixCache
from tests.client.fakes.provider import Provider
from tests.client.routes import ROUTES
from tests.clock import stopped_at

# About 4,000 tokens.
HANDBOOK = "Answer as the handbook says. " * 552


class Work(NamedTuple):
    """Conversations that all have the same instructions."""

    route: str = "anthropic"
    conversations: int = 12
    turns: int = 1
    pause: int = 20
    # The TTL of the agent's own marker on its instructions, if it sets one.
    own_ttl: str | None = "5m"
    names_sessions: bool = True
    # Whether the instructions start with the time.
    has_clock: bool = False

    def instructions(self):
        words = f"It is {timezone.now()}. {HANDBOOK}" if self.has_clock else HANDBOOK
        if self.own_ttl and self.route == "anthropic":
            return [text(words, **marker(self.own_ttl))]
        return words


class Agent:
    """The agent `faq`. The test's database is in one transaction, so a relay stands between it and the tenant."""

    def __init__(self, organisation, cache, relay, provider, clock):
        self.provider = provider
        self._organisation, self._cache, self._relay, self._clock = organisation, cache, relay, clock
        self._names = itertools.count()

    def do(self, work):
        """Work under the present policy, from a cold cache. Returns the summary of those calls."""
        self._clock.shift(timedelta(days=1))
        self.provider.cache = PrefixCache()
        self._relay.bundle = _bundle_of(self._organisation)
        self._cache._runtime._polling.run_now(30)
        start = timezone.now() - timedelta(seconds=1)
        route = ROUTES[work.route]
        client = route.connect(self._cache, self.provider.url, seat="chat")
        for number in range(work.conversations):
            name = next(self._names)
            # Three people take turns, and a run has four conversations.
            names = {"principal": f"u-{number % 3}", "run": f"r-{name // 4}"}
            if work.names_sessions:
                names["session"] = f"s-{name}"
            conversation = Conversation(work.instructions(), tools=(), steps=[])
            for turn in range(work.turns):
                conversation.steps.append(("user", f"Question {turn} of conversation {name}?"))
                with self._cache.scope(**names):
                    route.send(client, conversation)
                conversation.steps.append(("reply", "It depends."))
                self._clock.shift(work.pause)
        assert self._cache.flush(30)
        self._organisation.report(*msgspec.to_builtins(self._relay.events, str_keys=True))
        self._relay.events.clear()
        return self._organisation.summary(**{"from": start.isoformat()})


def _bundle_of(organisation):
    """With a lease that outlasts any work, so that the agent need not poll during it."""
    bundle = msgspec.json.decode(organisation.agent.download("policy"), type=Bundle)
    return msgspec.structs.replace(bundle, lease_seconds=86_400)


def cost_of(summary):
    return float(Decimal(summary["input_cost_usd"]))


@contextmanager
def faq_agent(organisation, state_dir):
    with ExitStack() as stack:
        clock = stack.enter_context(stopped_at(timezone.now()))
        relay, provider = stack.enter_context(Control()), stack.enter_context(Provider())
        relay.bundle = _bundle_of(organisation)
        cache = stack.enter_context(Holacache("faq", url=relay.url, key="key-1", state_dir=state_dir, threads=False))
        assert cache.ready()
        yield Agent(organisation, cache, relay, provider, clock)
