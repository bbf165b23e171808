import shutil
import subprocess
from collections import Counter

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from diagnostics.monitoring import figures
from tests.organisation import M1_PRICE, Api, event


def totals(text, name, by=None):
    sums = Counter()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if sample.name == f"holacache_{name}":
                sums[sample.labels.get(by)] += sample.value
    return dict(sums)


def test_a_tenants_series_are_capped_and_keep_their_totals(acme, stranger, monkeypatch):
    monkeypatch.setattr(figures, "MAX_SERIES", 2)
    acme.owner.post("prices", M1_PRICE)
    acme.report(event(read=5, agent="free", model="unpriced"))
    for agent in "abc":
        acme.report(event(read=10**6, agent=agent), event(write=10**6, agent=agent, seat="other"))
    stranger.report(event(read=1))
    for organisation in (acme, stranger):
        organisation.run_job()
    text = acme.owner.send("GET", "metrics").text
    assert totals(text, "calls", "agent") == {"free": 1, "a": 2, "(other)": 4}
    assert totals(text, "tokens", "kind")["cache_read"] == 3_000_005
    assert totals(text, "savings_usd", "agent") == {"a": 1.3, "(other)": 2.6}


def test_the_operators_metrics_need_the_token_from_anywhere_but_this_machine(db, client, settings):
    assert [client.get("/metrics", REMOTE_ADDR=peer).status_code for peer in ("127.0.0.1", "192.0.2.1")] == [200, 401]
    settings.METRICS_TOKEN = "t0ken"
    assert [Api(key).send("GET", "/metrics").status_code for key in ("t0ken", "other", None)] == [200, 401, 401]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH")
def test_two_web_processes_count_as_one_and_promtool_passes_both_pages(initialised):
    key = initialised.keys["agent_key"]
    web = initialised.web(None, "--workers", 2)
    for _ in range(8):
        # A new connection each time, so that both processes answer.
        batch = {"events": [event(read=1), event(id="same"), event(time="soon")]}
        httpx2.post(
            f"{initialised.url}/api/v1/events", json=batch, headers={"Authorization": f"Bearer {key}"}, trust_env=False
        )
    text = initialised.agent.get(f"{initialised.url}/metrics").text
    assert totals(text, "ingested_events_total", "result") == {"accepted": 9, "duplicate": 7}
    assert totals(text, "rejected_events_total", "field")["time"] == 8
    assert totals(text, "http_requests_total", "route")["/api/v1/events"] == 8
    assert totals(text, "pending_events") == {None: 9}
    assert totals(text, "job_lag_seconds")[None] > 0

    initialised.start("worker", "--beat")
    initialised.settled_summary()
    for page in (text, initialised.owner.get("metrics").text):
        checked = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True, text=True)
        assert (checked.returncode, checked.stderr) == (0, "")
    # Only a graceful stop removes the folder in which the processes keep their counters.
    web.terminate()
    web.wait(30)
