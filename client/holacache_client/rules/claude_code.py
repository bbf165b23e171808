"""How a policy reaches Claude Code, which holacache cannot hook: through the variables of its managed settings.

The tool has one TTL for each of its two seats, whatever the model, and one switch that stops caching in both.
"""

from datetime import datetime

from msgspec.structs import replace

from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.dimensions import PolicyTarget

AGENT = "claude-code"
# The main conversation, and all else: sub-agents and side queries.
MAIN_SEAT = "main"
SUBAGENT_SEAT = "subagent"
TTL_VARIABLES = {MAIN_SEAT: "CLAUDE_CODE_PROMPT_CACHE_TTL", SUBAGENT_SEAT: "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL"}
TTL_VALUES = {300: "5m", 3600: "1h"}
DISABLING_VARIABLE = "DISABLE_PROMPT_CACHING"
# The resource attribute by which a machine's telemetry says which policy its settings were written from.
REVISION_ATTRIBUTE = "holacache.policy_revision"
# The tool's default model. Its decision stands for every model.
DEFAULT_MODEL = "claude-opus-5-6"


def is_claude_code(target: PolicyTarget) -> bool:
    """Whether these are the tool's calls to Claude. Through a gateway it can call other models, which take no TTL."""
    return target.agent == AGENT and "claude" in target.model


def takes_managed_settings(target: PolicyTarget) -> bool:
    """False for a seat that the tool's users named themselves, since no variable is for that seat alone."""
    return is_claude_code(target) and target.seat in TTL_VARIABLES


def with_provider_wide_consents(bundle: Bundle) -> Bundle:
    """A variable applies to every model, so a consent for a single model cannot cover it."""
    return replace(bundle, consents=[consent for consent in bundle.consents if consent.model is None])


def seat_decisions(bundle: Bundle, provider: str, now: datetime) -> dict[str, Decision]:
    """What the policy asks of each seat. A decision that suppresses caching for one holds for both."""
    bundle = with_provider_wide_consents(bundle)
    decisions = {
        seat: resolve(bundle, provider, DEFAULT_MODEL, now=now, agent=AGENT, seat=seat) for seat in TTL_VARIABLES
    }
    for decision in decisions.values():
        if decision.suppress_caching:
            return dict.fromkeys(decisions, decision)
    return decisions


def decision_for(bundle: Bundle, target: PolicyTarget, now: datetime) -> Decision:
    """The decision that reaches these calls, whether through managed settings or through the client."""
    if target.seat and takes_managed_settings(target):
        return seat_decisions(bundle, target.provider, now)[target.seat]
    return resolve(bundle, now=now, **target._asdict())
