"""Why a call could not read what its session had cached. To the shared rule, it adds what no event shows."""

from holacache_client.planning.keys import HASH_BYTES, Hasher, Scope, key_parts
from holacache_client.planning.planner import PlannedRequest
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.decision import Decision
from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.losses import CalledModel, SessionCall, entry_ttl, find_loss, held_tokens
from holacache_client.rules.segments import Segment
from holacache_client.rules.usage import Usage
from holacache_client.rules.writes import writes_by_ttl
from holacache_client.state.snapshots import CallSnapshot

# These reach the provider only through the tag, so they matter only where a call had one.
_CAUSES_IN_THE_TAG: tuple[InvalidationReason, ...] = ("schema", "ttl", "authorization", "profile", "policy")
_CAUSES_OF_ANY_CALL: tuple[InvalidationReason, ...] = ("workspace", "parameters")
# A cause is only ever compared with the same one of the call before, so 64 bits are plenty.
_CAUSE_DIGITS = 16


def snapshot_of(planned: PlannedRequest, bundle: Bundle, decision: Decision, scope: Scope, time: float) -> CallSnapshot:
    """The call as it was sent. `note_usage` adds what the provider answered."""
    hasher = Hasher(bundle.hashing_key)

    def short_hash(value: object) -> str:
        return hasher.digest(value)[:_CAUSE_DIGITS]

    parts = key_parts(bundle, decision, scope)
    settings = dict(parts["settings"])
    ttl_seconds = settings.pop("ttl_seconds")
    causes = {
        "schema": str(parts["schema"]),
        "workspace": bundle.workspace.id,
        "model": f"{decision.provider} {decision.model}",
        "ttl": str(ttl_seconds),
        "authorization": short_hash([parts["principal"], parts["consents"], parts["privacy_revision"]]),
        "profile": short_hash(parts["profile"]),
        # Under within_run, it is the policy that ends reuse with the run.
        "policy": short_hash([settings, parts["run"]]),
        "parameters": short_hash(planned.parameters),
    }
    tools_as_sent = ""
    if planned.prefix and planned.prefix.has_tools:
        tools_as_sent = short_hash(planned.prefix.tools_hash)
    last_turn = None
    if turns := _turn_hashes(planned):
        last_turn = (len(turns) - 1, turns[-1][:HASH_BYTES].hex())
    return CallSnapshot(
        time=time,
        causes=causes,
        reuse_key=planned.reuse_key,
        last_turn=last_turn,
        written=planned.hints.written,
        sensitive=planned.hints.sensitive,
        segments=[Segment(segment.id, segment.hash) for segment in planned.segments],
        tools_as_sent=tools_as_sent,
    )


def note_usage(
    call: CallSnapshot, previous: CallSnapshot | None, usage: Usage, asked_ttl: int | None, catalog: Capabilities
) -> None:
    """Add to the snapshot of a hit or a miss what the provider holds now, and for how long."""
    writes = writes_by_ttl(usage.cache_write, usage.cache_write_by_ttl, asked_ttl)
    previous_ttl = previous.ttl_seconds if previous else None
    call.usage = usage
    call.ttl_seconds = entry_ttl(_model_of(call, catalog), usage.cache_write, writes, asked_ttl, previous_ttl)
    call.held_tokens = held_tokens(_as_session_call(call, usage, catalog))


def reason_for(
    previous: CallSnapshot, call: CallSnapshot, planned: PlannedRequest, catalog: Capabilities
) -> InvalidationReason | None:
    """For two calls of one session. None where the provider's counts show no loss."""
    if previous.usage is None or call.usage is None:
        return None
    loss = find_loss(
        _as_session_call(previous, previous.usage, catalog),
        _as_session_call(call, call.usage, catalog),
        _causes_that_no_event_shows(previous, call, planned),
    )
    if loss is None:
        return None
    if loss.reason == "unexplained" and predates_sorted_keys(previous, planned):
        return "schema"
    return loss.reason


def _causes_that_no_event_shows(
    previous: CallSnapshot, call: CallSnapshot, planned: PlannedRequest
) -> list[InvalidationReason]:
    possible = _CAUSES_OF_ANY_CALL
    if previous.reuse_key or call.reuse_key:
        possible += _CAUSES_IN_THE_TAG
    causes = [cause for cause in possible if previous.causes.get(cause) != call.causes[cause]]
    if _last_turn_changed(previous, planned):
        causes.append("history")
    if _tools_changed_as_sent(previous, call):
        causes.append("tools")
    return causes


def predates_sorted_keys(previous: CallSnapshot, planned: PlannedRequest) -> bool:
    """Whether an upgrade since the previous call may have changed the order of the keys in the tools."""
    has_tools = planned.prefix is not None and planned.prefix.has_tools
    return previous.tools_as_sent is None and planned.reuse_key is not None and has_tools


def _tools_changed_as_sent(previous: CallSnapshot, call: CallSnapshot) -> bool:
    """The segment's hash does not show the order of keys."""
    if bool(previous.reuse_key) != bool(call.reuse_key):
        # A bypass sorts nothing, so the caller is not to blame.
        return False
    return bool(previous.tools_as_sent and call.tools_as_sent) and previous.tools_as_sent != call.tools_as_sent


def _last_turn_changed(previous: CallSnapshot, planned: PlannedRequest) -> bool:
    """An event holds only the latest turns, so two events may have none in common. The client hashes them all."""
    if previous.last_turn is None:
        return False
    number, old_hash = previous.last_turn
    turns = _turn_hashes(planned)
    return number >= len(turns) or turns[number][:HASH_BYTES].hex() != old_hash


def _turn_hashes(planned: PlannedRequest) -> list[bytes]:
    return planned.hashes[planned.first_turn :]


def _model_of(call: CallSnapshot, catalog: Capabilities) -> CalledModel:
    provider, _, name = call.causes["model"].partition(" ")
    return CalledModel.of(catalog, provider, name)


def _as_session_call(call: CallSnapshot, usage: Usage, catalog: Capabilities) -> SessionCall:
    return SessionCall(
        time=call.time,
        model=_model_of(call, catalog),
        cache_read=usage.cache_read,
        cache_write=usage.cache_write,
        total_input=usage.total_input,
        entry_ttl=call.ttl_seconds,
        reuse_key=call.reuse_key,
        segments=lambda: call.segments,
        first_read_tokens=call.first_read_tokens,
        held_tokens=call.last_held_tokens,
        renewed_at=call.renewed_at,
    )
