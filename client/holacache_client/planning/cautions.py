"""What to tell a caller whose own markers will not work as they did without holacache."""

from collections.abc import Collection

from holacache_client.planning.boundaries import Markers
from holacache_client.rules.decision import Decision


def about_tag(decision: Decision, callers_markers: Markers, first_turn: int) -> str | None:
    """A warning if the tag keeps calls from sharing a prefix that the caller marked."""
    if decision.strategy == "within_run":
        group = "run"
    elif decision.sharing != "workspace":
        group = decision.sharing
    else:
        return None
    parted = [position for position, _ in callers_markers]
    fix = "If they may share the tools and instructions, set share_instructions to true in the policy."
    if decision.share_instructions:
        parted = [position for position in parted if position.piece >= first_turn]
        fix = "They do share the tools and instructions, so move any text that they have in common there."
    if not parted:
        return None
    effect = f"the policy's tag keeps each {group} apart, so each pays to write again a prefix that you marked"
    return f"{effect} for caching. {fix}"


def about_ttl(decision: Decision, callers_ttls: Collection[int], policy_ttl: int | None) -> str | None:
    """A warning if the caller asks for another TTL than the policy does."""
    other_ttls = set(callers_ttls) - {policy_ttl}
    if policy_ttl is None or not other_ttls:
        return None
    difference = f"your request asks for a TTL of {max(other_ttls)} seconds, and the policy for {policy_ttl}."
    if decision.caller_markers == "replace":
        return f"{difference} The policy's applies, because caller_markers is replace."
    return f"{difference} Your markers keep their own. To use the policy's, set caller_markers to replace."
