"""Logs in the forms that Claude Code and Codex write, and the command that imports them."""

import json
import uuid
from datetime import timedelta

import msgspec

from holacache_client.importers import claude_code, codex
from holacache_client.importers.imported_calls import ImportedCalls
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG
from tests.clock import START


def at(seconds):
    """Not that of tests.organisation, which needs Django: the benchmarks write these logs too."""
    return (START + timedelta(seconds=seconds)).isoformat()


def gather(tool, *roots):
    imported = ImportedCalls(claude_code.Logs() if tool == "claude-code" else codex.Logs(SHIPPED_CATALOG))
    imported.read(list(roots))
    return imported


def import_into(tenant, tool, *roots):
    imported = gather(tool, *roots)
    assert imported.skipped.messages == []
    answer = tenant.report(*msgspec.to_builtins(list(imported.unsent)))
    tenant.report(*msgspec.to_builtins(list(imported.unsent.further_corrections())))
    return answer


def calls_by_run(tenant):
    tenant.run_job()
    return {run["run"]: run["calls"] for run in tenant.owner.all_of("runs")}


def save(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def reply(seconds, message_id, read=0, write=0, session="main", message=None, usage=None, **fields):
    counts = {"input_tokens": 2, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    body = {"id": message_id, "model": "claude-sonnet-4-6", "usage": counts | {"output_tokens": 9} | (usage or {})}
    line = {"type": "assistant", "timestamp": at(seconds), "sessionId": session}
    return line | {"message": body | (message or {})} | fields


def id_at(seconds, salt=0):
    """A UUID of version 7."""
    milliseconds = int((START + timedelta(seconds=seconds)).timestamp() * 1000)
    return str(uuid.UUID(int=milliseconds << 80 | 7 << 76 | 2 << 62 | salt))


class Rollout:
    """One Codex log. `lines` is what `save` takes."""

    def __init__(self, seconds=0, salt=0, **meta):
        self.id, self.seconds, self.lines = id_at(seconds, salt), seconds, []
        self.total = {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}
        self.add(seconds, "session_meta", id=self.id, **meta)

    def add(self, seconds, kind, **payload):
        self.lines.append({"timestamp": at(seconds), "type": kind, "payload": payload})
        return self

    def call(self, seconds, tokens, cached=0, has_turn_id=True, response_id=None, model="gpt-5.4"):
        usage = {"input_tokens": tokens, "cached_input_tokens": cached, "output_tokens": 10}
        self.total = {name: count + usage[name] for name, count in self.total.items()}
        self.add(seconds, "turn_context", model=model, turn_id=id_at(seconds) if has_turn_id else None)
        if response_id:
            self.add(seconds, "token_usage_record", thread_id=self.id, response_id=response_id, usage=usage)
        info = {"total_token_usage": self.total, "last_token_usage": usage}
        return self.add(seconds, "event_msg", type="token_count", info=info)

    def fork(self, seconds, copies=("turn_context", "event_msg"), salt=0, as_sub_agent=False):
        parent = {"forked_from_id": self.id}
        if as_sub_agent:
            parent = {"source": {"subagent": {"thread_spawn": {"parent_thread_id": self.id}}}}
        fork = Rollout(seconds, salt, **parent)
        fork.total = self.total
        fork.lines += [line | {"timestamp": at(seconds)} for line in self.lines if line["type"] in copies]
        return fork
