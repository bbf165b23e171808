"""For how long the policy, as it stands now, lets a call's entry be renewed."""

from datetime import UTC, datetime

from holacache_client.calls.renewable import CachedCall
from holacache_client.planning.keys import Hasher, key_parts
from holacache_client.planning.safeguards import capability_of
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision, consents_for
from holacache_client.rules.event_versions import FIRST_VERSION_WITH_RENEWALS
from holacache_client.rules.keep_alive import horizon_in_force


def horizon_for(call: CachedCall, decision: Decision, bundle: Bundle | None) -> int:
    """0 if it may not be renewed at all. A revocation or a lapsed lease shows in the decision."""
    if bundle is None or not decision.keep_alive_seconds:
        return 0
    if bundle.event_version < FIRST_VERSION_WITH_RENEWALS:
        # Such a server would count a renewal as a call.
        return 0
    if Hasher(bundle.hashing_key).digest(key_parts(bundle, decision, call.scope)) != call.reuse_key:
        # The session's next call will have another tag, and so cannot read the entry.
        return 0
    # A marker of the caller's may have a longer TTL than the one that the decision was made for.
    consents = consents_for(bundle, decision.provider, decision.model, datetime.now(UTC))
    limits = [consent.max_retention_seconds for consent in consents]
    return horizon_in_force(decision.keep_alive_seconds, capability_of(decision, bundle), call.longest_ttl, limits)
