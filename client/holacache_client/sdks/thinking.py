"""The newest Claude models tie each thinking block to the system prompt and tools that it was made under.

A tag that comes, goes or changes in mid-conversation therefore gets a 400. Anthropic's remedy is to have the blocks
that no longer match dropped, so such a call is sent once more with that option.
"""

from holacache_client.calls.plan import Plan
from holacache_client.planning.prompt import Json

BETA = "thinking-binding-controls-2026-08-01"


def should_resend(plan: Plan, refusal: str, fields: Json) -> bool:
    """Whether a tag of ours may have caused this refusal. `fields` is the part of the request that holds `thinking`."""
    if "bound to a different conversation" not in refusal:
        return False
    thinking = fields.get("thinking") or {}
    if "block_binding" in thinking:
        # The caller has chosen what happens to such blocks.
        return False
    if thinking.get("type") == "disabled":
        return False
    return plan.owns_prefix_change()


def dropping_stale_blocks(fields: Json) -> Json:
    """A copy of `fields` with the option that drops the thinking blocks that no longer match."""
    thinking = fields.get("thinking") or {"type": "adaptive"}
    binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    return fields | {"thinking": thinking | binding}
