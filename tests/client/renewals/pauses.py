"""Lets pauses pass on a stopped clock. It imports no SDK, so that the frameworks' tests can use it."""

import time


class Pauses:
    def __init__(self, cache, provider, clock, control=None):
        self.cache, self.provider, self.clock, self.control = cache, provider, clock, control

    def pause(self, seconds, step=30):
        for _ in range(seconds // step):
            self.clock.shift(step)
            self.settle()

    def settle(self):
        """Until the keeper has looked at the clock, and its renewals have been recorded."""
        runtime = self.cache._runtime
        if runtime.keeper is None or not runtime.keeper.is_running:
            return
        runtime._renewing.run_now(30)
        deadline = time.monotonic() + 30
        while any(prefix.is_being_renewed for prefix in runtime.keeper._held.all()):
            assert time.monotonic() < deadline
            time.sleep(0.002)

    @property
    def renewals(self):
        return [body for body in self.provider.requests if is_renewal(body)]

    def events(self, purpose=None):
        assert self.cache.flush(30)
        # Clients that share a state file may both send an event, which a real server counts once.
        return list({event.id: event for event in self.control.events if event.purpose == purpose}.values())


def is_renewal(body):
    return body.get("max_tokens") in (0, 1) or "prewarm" in body.get("prompt_cache_options", {})
