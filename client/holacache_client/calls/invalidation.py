"""Why a call could not read what its session had cached, judged from what the previous call left in the ledger."""

from holacache_client.planning.keys import HASH_BYTES, Hasher, Scope, key_parts
from holacache_client.planning.planner import PlannedRequest
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.decision import Decision
from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.usage import Usage
from holacache_client.state.snapshots import CallSnapshot

_USUAL_MIN_PREFIX = 1024
# In the order of blame. A new model brings other settings, and a new TTL may need another consent.
_KEYED: tuple[InvalidationReason, ...] = ("schema", "workspace", "model", "ttl", "authorization", "profile", "policy")


def snapshot_of(planned: PlannedRequest, bundle: Bundle, decision: Decision, scope: Scope, time: float) -> CallSnapshot:
    parts, hashes, digest = key_parts(bundle, decision, scope), planned.hashes, Hasher(bundle.hashing_key).digest
    settings = dict(parts["settings"])
    causes = {
        "schema": str(parts["schema"]),
        "workspace": bundle.workspace.id,
        "model": f"{decision.provider} {decision.model}",
        "ttl": str(settings.pop("ttl_seconds")),
        "authorization": digest([parts["principal"], parts["consents"], parts["privacy_revision"]])[:16],
        "profile": digest(parts["profile"])[:16],
        # Under within_run, it is the policy that ends reuse with the run.
        "policy": digest([settings, parts["run"]])[:16],
        "tools": _short(hashes[:1]),
        "instructions": _short(hashes[: planned.first_turn]),
        "parameters": digest(planned.parameters)[:16],
    }
    turns = len(hashes) - planned.first_turn
    return CallSnapshot(
        time=time,
        causes=causes,
        reuse_key=planned.reuse_key,
        last_turn=(turns - 1, _short(hashes)) if turns > 0 else None,
        written=planned.hints.written,
        sensitive=planned.hints.sensitive,
    )


def note_usage(
    call: CallSnapshot,
    previous: CallSnapshot | None,
    usage: Usage,
    asked_ttl: int | None,
    capability: Capability | None,
) -> None:
    implicit = capability is not None and capability.caching != "explicit" and not capability.paid_write
    if hides_writes := (not usage.cache_write and implicit) or usage.cache_write is None:
        call.held_tokens = usage.total_input
        call.slack_tokens = capability.min_prefix_tokens if capability else _USUAL_MIN_PREFIX
    else:
        call.held_tokens = (usage.cache_read or 0) + (usage.cache_write or 0)
    usual = capability.default_ttl_seconds if capability else None
    if previous and not usage.cache_write and not hides_writes:
        call.ttl_seconds = previous.ttl_seconds
    else:
        call.ttl_seconds = min(usage.cache_write_by_ttl or (), default=asked_ttl or usual)


def reason_for(
    previous: CallSnapshot, call: CallSnapshot, planned: PlannedRequest, usage: Usage, in_session: bool
) -> InvalidationReason | None:
    """None where the provider's counts show no loss. Calls with no session may be of different conversations."""
    if previous.held_tokens - (usage.cache_read or 0) < max(previous.slack_tokens, 1):
        return None
    # Between two calls that had no tag, consent and settings were no part of the prefix.
    keyed = _KEYED if previous.reuse_key or call.reuse_key else ("workspace", "model")
    for cause in (*keyed, "tools", "instructions"):
        if previous.causes.get(cause) != call.causes[cause]:
            return cause
    if in_session and previous.last_turn:
        piece = planned.first_turn + previous.last_turn[0]
        if _short(planned.hashes[piece : piece + 1]) != previous.last_turn[1]:
            return "history"
    if previous.causes.get("parameters") != call.causes["parameters"]:
        return "parameters"
    if previous.ttl_seconds and call.time - previous.time > previous.ttl_seconds:
        return "expired" if in_session or not usage.cache_read else None
    return "unexplained" if in_session else None


def _short(hashes: list[bytes]) -> str:
    return hashes[-1][:HASH_BYTES].hex() if hashes else ""
