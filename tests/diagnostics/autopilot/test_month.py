"""The month whose figures are in docs/autopilot.md."""

import pytest

from tests.diagnostics.autopilot.simulation import bill, pauses_of_a_day

DAYS_WITH_LONG_PAUSES = range(8, 20)
MONTH = [pauses_of_a_day(number in DAYS_WITH_LONG_PAUSES, seed=number) for number in range(30)]


@pytest.mark.parametrize(
    "settings",
    [["ttl_seconds"], pytest.param(["ttl_seconds", "keep_alive_seconds"], marks=pytest.mark.slow)],
    ids=["TTL", "both"],
)
def test_it_follows_the_pauses_and_ends_cheaper_than_either_fixed_ttl(acme, agent, settings):
    agent.opts_in = "keep_alive_seconds" in settings
    acme.owner.put("workspaces/prod/autopilot", {"enabled": True, "settings": settings})
    served = []
    for day in MONTH:
        served.append(agent.settings())
        agent.work(day)
        agent.daily_job()

    fixed = {ttl: sum(bill(day, ttl) for day in MONTH) for ttl in (300, 3600)}
    changes = {number + 1: now for number, now in enumerate(served) if number and now != served[number - 1]}
    print(f"Fixed: {fixed}. Autopilot: {agent.paid}. TTL and keep-alive, from day: {changes}")
    assert agent.paid < min(fixed.values())
    assert served[DAYS_WITH_LONG_PAUSES.start] == served[-1] == (300, 0)
    assert served[DAYS_WITH_LONG_PAUSES.stop] != (300, 0)
    steps = acme.owner.all_of("workspaces/prod/autopilot/steps")
    assert [step["action"] for step in steps] == ["applied", "undone"]
