"""Text sent in every field that could carry some reaches no table, log, queue or reply."""

import json
import sqlite3
from contextlib import closing

import psycopg

from holacache_client.rules.events import Segment, SentEvent
from holacache_client.rules.usage import Usage
from tests.client.importers.test_import import line
from tests.installation import DATABASE_URL, REDIS_URL
from tests.organisation import event

MARK = "c4nary"
# A prompt, a path, a URL and a credential.
CANARIES = (
    f"my {MARK} prompt",
    f"/home/{MARK}/notes.txt",
    f"https://{MARK}.example/x",
    f"sk-ant-{MARK}0123456789abcdefgh",
)
FORMATS = ("holacache", "anthropic", "bedrock-converse", "openai-chat", "openai-responses", "gemini", "litellm")
SEGMENT = {"id": "tools", "hash": "0123456789abcdef"}


def carriers(canary):
    for field in (*SentEvent.__struct_fields__, "prompt"):
        yield from (event(**{field: value}) for value in (canary, [canary], {canary: canary}))
    yield event(**{canary: 1})
    for field in (*Segment.__struct_fields__, "text", canary):
        yield event(segments=[SEGMENT | {field: canary}])
    for field in Usage.__struct_fields__:
        yield from (event(usage={field: value}) for value in (canary, {canary: 1}, {"300": canary}))
    counts = {"input_tokens": 1, "inputTokens": 1, "prompt_tokens": 1, "promptTokenCount": 1}
    nested = ("cache_creation", "prompt_tokens_details", "input_tokens_details")
    for usage_format in FORMATS:
        for extra in (
            {canary: canary, "service_tier": canary},
            dict.fromkeys(counts, canary),
            {name: {canary: canary} for name in nested},
            {"iterations": [{"type": canary, "model": canary}], "cacheDetails": [{"ttl": canary, "inputTokens": 1}]},
        ):
            yield event(usage_format=usage_format, usage=counts | extra)
    yield canary


def everything_stored(installation):
    if DATABASE_URL:
        database = psycopg.connect(installation.env["HOLACACHE_DATABASE_URL"])
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    else:
        database = sqlite3.connect(installation.home / "holacache.sqlite3")
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with closing(database):
        for (table,) in database.execute(tables).fetchall():
            yield repr(database.execute(f"SELECT * FROM {table}").fetchall())
    for path in (installation.log, *installation.home.rglob("*")):
        yield path.read_bytes().decode("latin-1") if path.is_file() else ""
    for key in installation.queue_keys() if REDIS_URL else ():
        yield repr(installation.redis.dump(key))


def test_a_canary_appears_nowhere(initialised):
    keys = initialised.keys
    server = initialised.serve()
    agent, owner, replies, accepted = initialised.agent, initialised.owner, [], 0
    for canary in CANARIES:
        answer = agent.post("events", json={"events": [*carriers(canary), event(agent="control")]})
        accepted += answer.json()["accepted"]
        questions = [
            {"provider": "p", "model": "m", name: canary} for name in ("provider", "model", "agent", "seat", canary)
        ]
        replies += [
            answer,
            *(agent.post("events", json=body) for body in (canary, {canary: 1}, {"events": canary})),
            agent.post("events", content=f'{{"events": [{canary}]}}'),
            agent.post("events", content=canary, headers={"Content-Encoding": "gzip", "User-Agent": canary}),
            agent.post("events", content="{}", headers={"Content-Encoding": canary, "Content-Type": canary}),
            *(agent.get(route, params=query) for route in ("decision", "capabilities") for query in questions),
            agent.get(f"runs/{canary}"),
            agent.get("policy", headers={"Authorization": f"Bearer {canary}", "If-None-Match": canary}),
            agent.get("consents", headers={"Host": canary, "Accept": canary}),
        ]
    log = initialised.folder / "log.jsonl"
    log.write_text("\n".join([line(cwd=CANARIES[1], gitBranch=MARK), line("m2", sessionId=CANARIES[0]), CANARIES[0]]))
    imported = initialised.run("import", "claude-code", log)
    assert initialised.settled_summary()["calls"] == accepted + 1 > len(CANARIES)
    replies += [owner.get(route) for route in ("summary", "timeseries", "events", "runs", "audit")]
    server.terminate()
    server.wait(30)

    assert all(reply.status_code < 500 for reply in replies)
    seen = [imported.stdout, imported.stderr, *(reply.text + json.dumps(dict(reply.headers)) for reply in replies)]
    stored = "".join(everything_stored(initialised))
    assert "control" in stored
    assert [text for text in seen if MARK in text] == []
    assert MARK not in stored
    assert keys["agent_key"] not in stored
