import pytest

from tests.organisation import M1_PRICE, SONNET, event

GPT = {"provider": "openai", "model": "gpt-5.5"}


def call(seconds, read=0, write=0, **fields):
    return event(seconds, read, write, **SONNET | {"session": "s"} | fields)


def segments(**hashes):
    return [{"id": name.replace("_", "."), "hash": digit * 16} for name, digit in hashes.items()]


@pytest.mark.parametrize(
    ("calls", "reasons"),
    [
        ([call(0, write=5000), call(9000, read=5000, write=10)], {}),
        ([call(0, write=5000), call(300, read=4999)], {"unexplained": 1}),
        ([call(0, write=5000), call(301, write=5000)], {"expired": 1}),
        ([call(0, write=5000), call(200, read=5000), call(400, write=5000)], {"unexplained": 1}),
        ([call(0, write=5000, ttl_seconds=3600), call(10, read=5000), call(3000, write=5000)], {"unexplained": 1}),
        ([call(0, write=5000), call(900, write=5000, model="claude-opus-4-6")], {"model": 1}),
        ([call(0, write=5000), call(900, write=5000, model="claude-sonnet-4-6[1m]")], {"expired": 1}),
        ([call(0, write=5000), call(1, status="failed"), call(2, usage={"uncached": 9}), call(3)], {"unexplained": 1}),
        ([call(0, write=5000), call(1, session="t"), call(2, seat="t"), call(3, agent="t")], {}),
        ([call(0, write=5000, session=None), call(900, write=5000, session=None)], {}),
        ([call(0, write=5000), call(900, write=5000, invalidation_reason="policy")], {"policy": 1}),
        ([call(0, invalidation_reason="profile", session=None)], {"profile": 1}),
        ([call(0, uncached=5000, **GPT), call(1, read=3977, uncached=2000, **GPT)], {}),
        ([call(0, uncached=5000, **GPT), call(1, read=3976, uncached=2000, **GPT)], {"unexplained": 1}),
        ([call(0, uncached=5000, **GPT), call(1801, uncached=5000, **GPT)], {"expired": 1}),
    ],
)
def test_a_loss_gets_the_first_reason_that_shows(acme, calls, reasons):
    acme.report(*calls)
    assert acme.summary()["invalidation_reasons"] == reasons


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (segments(tools="f", system="f", turn_1="f"), "tools"),
        (segments(system="f", turn_1="f"), "tools"),
        (segments(tools="a", system="f", turn_2="f"), "instructions"),
        (segments(tools="A", system="b", turn_1="f"), "history"),
        (segments(tools="a", system="b", turn_2="f"), "expired"),
        (None, "expired"),
    ],
)
def test_a_changed_segment_comes_before_expiry(acme, after, reason):
    acme.report(call(0, write=5000, segments=segments(tools="a", system="b", turn_1="c")), call(900, segments=after))
    assert acme.summary()["invalidation_reasons"] == {reason: 1}


def test_a_clock_in_the_system_prompt_costs_money(acme):
    acme.report(*(call(70 * n, write=10**6, segments=segments(system=str(n))) for n in range(3)))
    summary = acme.summary()
    assert (summary["invalidation_reasons"], summary["savings_usd"]) == ({"instructions": 2}, "-2.25")
    assert summary["invalidation_cost_usd"] == {"instructions": "6.9"}


def test_only_the_lost_tokens_that_were_sent_again_cost_anything(acme):
    acme.report(event(0, write=10**6, session="s"), event(1, write=100_000, uncached=200_000, session="s"))
    assert acme.summary()["invalidation_cost_usd"] == {"unexplained": None}
    acme.owner.post("prices", M1_PRICE)
    assert acme.summary()["invalidation_cost_usd"] == {"unexplained": "0.59"}


def test_a_late_write_changes_the_verdict_far_down_its_session(acme):
    acme.report(call(0, write=5000), *(call(n, read=5000) for n in range(2, 500)), call(1500, write=5000))
    assert acme.summary()["invalidation_reasons"] == {"expired": 1}
    acme.report(call(1, read=4999, write=1, ttl_seconds=3600))
    acme.run_job(batches=10)
    assert acme.owner.get("summary")["pending"] == 0
    assert acme.summary()["invalidation_reasons"] == {"unexplained": 2}
