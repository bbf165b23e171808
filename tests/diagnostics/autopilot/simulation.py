"""An agent that follows the served decision, and a provider's cache and bill that share no code with the replay."""

import random
from datetime import timedelta
from decimal import Decimal

from django.utils import timezone

from diagnostics import tasks
from tests.organisation import SONNET, event

PREFIX = 50_000
GROWTH = 1_000
# Dollars for a million tokens of Claude Sonnet 4.6.
READ_RATE = Decimal("0.3")
WRITE_RATES = {300: Decimal("3.75"), 3600: Decimal("6")}
RENEWAL_MARGIN = 30
CONVERSATIONS_A_DAY = 8
DAY = timedelta(days=1)


def pauses_of_a_day(has_long_pauses, seed, conversations=CONVERSATIONS_A_DAY):
    """For each conversation of five calls: four pauses of 20 s to 3 min, or two of those and two of 6 to 15 min."""
    chance = random.Random(seed)
    day = []
    for _ in range(conversations):
        pauses = [chance.randint(20, 180) for _ in range(4)]
        if has_long_pauses:
            pauses[1::2] = [chance.randint(360, 900) for _ in range(2)]
        day.append(pauses)
    return day


def uses_of_the_cache(pauses, ttl, horizon=0):
    """The second, the tokens read and written, and whether it is a renewal, for each request of a conversation."""
    now, held, expires_at = 0, 0, 0
    for number, pause in enumerate([*pauses, float("inf")]):
        prefix = PREFIX + number * GROWTH
        read = held if now < expires_at else 0
        yield now, read, prefix - read, False
        held, expires_at = prefix, now + ttl
        interval = ttl - RENEWAL_MARGIN
        for wait in range(interval, horizon + 1, interval):
            if wait < pause:
                yield now + wait, held, 0, True
                expires_at = now + wait + ttl
        now += pause


def bill(day, ttl, horizon=0):
    uses = [use for pauses in day for use in uses_of_the_cache(pauses, ttl, horizon)]
    return sum(read * READ_RATE + written * WRITE_RATES[ttl] for _, read, written, _ in uses) / 10**6


class Agent:
    def __init__(self, organisation, clock, opts_in=False):
        self.organisation, self.clock, self.opts_in = organisation, clock, opts_in
        self.says_so = True
        self.paid = Decimal(0)

    def settings(self, seat="chat"):
        decision = self.organisation.decide(agent="mira", seat=seat)
        return decision["ttl_seconds"], decision["keep_alive_seconds"]

    def work(self, day, seat="chat"):
        """Hold a day's conversations under the policy that is served now, and let that day pass."""
        ttl, horizon = self.settings(seat)
        if not self.opts_in:
            horizon = 0
        self.paid += bill(day, ttl, horizon)
        revision = self.organisation.agent.get("policy")["revision"]
        labels = {"agent": "mira", "seat": seat, "ttl_seconds": ttl, "policy_revision": revision, **SONNET}
        if self.opts_in and self.says_so:
            labels["can_keep_alive"] = True
        events = []
        for number, pauses in enumerate(day):
            start = timezone.now() + timedelta(minutes=10 * number)
            for second, read, written, is_renewal in uses_of_the_cache(pauses, ttl, horizon):
                time = (start + timedelta(seconds=second)).isoformat()
                purpose = {"purpose": "keep_alive"} if is_renewal else {}
                session = f"{seat}-{start:%j}-{number}"
                events.append(event(read=read, write=written, time=time, session=session, **labels, **purpose))
        self.clock.shift(DAY)
        self.organisation.report(*events)

    def work_for(self, days, has_long_pauses, conversations=CONVERSATIONS_A_DAY):
        for seed in range(days):
            self.work(pauses_of_a_day(has_long_pauses, seed, conversations))

    def daily_job(self):
        """What the workers' sweep starts."""
        self.organisation.run_job()
        tasks.watch(self.organisation.id)
        tasks.study()
