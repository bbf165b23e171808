import pytest

from tests.clock import START, stopped_at
from tests.diagnostics.autopilot.simulation import Agent


@pytest.fixture
def agent(acme, monkeypatch):
    # These only cost time here, and the threads that send messages would outlive the test's transaction.
    monkeypatch.setattr("diagnostics.tasks.check_alerts", lambda _: None)
    monkeypatch.setattr("diagnostics.tasks._between_job_turns", lambda: None)
    acme.consent_id = acme.consent()["id"]
    acme.owner.put("policy", {"defaults": {"mode": "automatic"}})
    with stopped_at(START) as clock:
        yield Agent(acme, clock)
