"""Makes a folder of what a release stores: `python -m tests.promises.stored`. Never change one that exists."""

import json
import socket
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from holacache_client import Holacache
from tests.client.conversations import CLAUDE, Conversation
from tests.clock import TODAY, start_clock
from tests.installation import Installation

RELEASES = Path(__file__).with_name("releases")
# The client's call log knows its server by its URL, which must be the same whatever port a test has.
URL = "http://holacache.test"
REPORTS = [
    *("summary?group_by=agent", "timeseries?interval=hour", "events?limit=1000", "runs", "compliance", "advice"),
    *("audit?limit=1000", "workspaces", "keys", "consents", "prices", "retention", "alert-channels"),
    *("policy/revisions", "workspaces/prod/policy"),
    *("summary?group_by=team,user", "summary?group_by=release", "budgets", "discounts", "workspaces/prod/autopilot"),
    "reconciliation?from=2026-12-01&to=2026-12-02",
]


@contextmanager
def client_of(port, key, state_dir):
    connect = socket.create_connection
    with (
        mock.patch(
            "socket.create_connection", lambda _, *rest, **options: connect(("127.0.0.1", port), *rest, **options)
        ),
        Holacache("mira", url=URL, key=key, state_dir=state_dir, threads=False) as cache,
    ):
        yield cache


def reports(installation):
    return {path: installation.owner.get(path).raise_for_status().json() for path in REPORTS}


def main(folder, server):
    from tests.diagnostics.fleets import call, conversation, kept_alive, segments
    from tests.organisation import M1_PRICE, event

    keys, process = server.init(), server.serve()
    owner = server.owner
    owner.put("policy", json={"defaults": {"mode": "automatic"}, "locked": ["sharing"]})
    for provider in ("anthropic", "openai"):
        consent = owner.post("consents", json={"provider": provider, "max_retention_seconds": 3600}).json()
    owner.post(f"consents/{consent['id']}/revoke")
    owner.post("prices", json=M1_PRICE)
    owner.post("models", json={"provider": "acme", "model": "m1", "caching": "explicit"})
    events = [
        *conversation(600, 100, run="r-1", segments=segments()),
        event(write=9, agent="é"),
        event(status="failed"),
        *kept_alive([400, 20], horizon=600, session="renewed", seat="tutor", team="web", user="ann", release="1.2"),
        *(call(n * 60, 0, 9000, f"faq-{n}", seat="faq", segments=segments(system=n), user="bob") for n in range(8)),
    ]
    assert server.agent.post("events", json={"events": events}).json()["rejected"] == []
    day = {"day": "2026-12-01", "is_closed": True, "models": [{"model": "m1", "uncached": 5, "billed_usd": "1"}]}
    for method, path, body in [
        ("PUT", "provider-usage", {"provider": "acme", "days": [day]}),
        ("POST", "discounts", {"provider": "anthropic", "percent": "15", "effective_from": "2026-01-01"}),
        ("POST", "budgets", {"monthly_usd": "1000", "team": "web"}),
        ("PUT", "workspaces/prod/autopilot", {"enabled": False, "settings": ["keep_alive_seconds"]}),
        ("DELETE", "users/bob", None),
    ]:
        owner.request(method, path, json=body).raise_for_status()
    server.settled_summary()
    owner.post(f"advice/{owner.post('advice/refresh').json()['results'][0]['id']}/apply").raise_for_status()
    server.output("audit", "rotate-key")
    server.settled_summary()
    (folder / "audit.jsonl").write_bytes(owner.get("audit/export").content)
    expected = {"keys": keys, "reports": reports(server), "repeat": events[0]}
    (folder / "audit-keys.json").write_bytes(server.agent.get("audit/keys").content)
    server.output("backup", folder / "backup.zip")

    with client_of(server.port, keys["agent_key"], server.folder / "state") as cache:
        process.terminate()
        process.wait()
        for number, usage in enumerate([{"cache_creation_input_tokens": 1400}, {"cache_read_input_tokens": 1400}]):
            plan = cache.plan("anthropic", Conversation().request("anthropic", CLAUDE), session="s", run="r-2")
            cache.report(plan, {"id": f"msg_{number}", "usage": usage})
    with closing(sqlite3.connect(server.folder / "state/prompt-cache.sqlite3")) as call_log:
        call_log.execute("VACUUM INTO ?", [str(folder / "prompt-cache.sqlite3")])
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")))


if __name__ == "__main__":
    from holacache.cli.project import load_django

    # The tests that open these files then find them an hour old.
    start_clock(TODAY - timedelta(hours=1))
    (target := RELEASES / version("holacache")).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, Installation(Path(scratch)) as installation:
        with mock.patch.dict("os.environ", HOLACACHE_HOME=f"{scratch}/tools"):
            load_django()
        main(target, installation)
