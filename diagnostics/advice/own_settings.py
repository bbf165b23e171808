"""Where a change is made in a tool that no policy reaches."""

from diagnostics.advice.items import Change
from holacache_client.rules import claude_code, codex
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.durations import spell_duration

# Where a request states its TTL, by the catalog's kind of marker.
_TTL_FIELDS = {
    "anthropic": "cache_control",
    "openrouter": "cache_control",
    "bedrock-converse": "cache_control or cachePoint",
    "openai": "prompt_cache_options",
}


def where_to_change(change: Change, target: PolicyTarget, marker: str | None) -> str:
    """The end of a sentence that names the tool's own setting."""
    if claude_code.is_claude_code(target):
        return _in_claude_code(change, target)
    field = _TTL_FIELDS.get(marker or "", "cache options")
    if target.agent == codex.AGENT:
        return f"Codex has no setting for this: only a gateway in front of it can set the {field} of its requests."
    tool = target.agent or "that tool"
    if change.ttl_seconds:
        return f'in {tool}, set "ttl": "{spell_duration(change.ttl_seconds)}" in the {field} of its requests.'
    return f"in {tool}, change the {field} of its requests."


def _in_claude_code(change: Change, target: PolicyTarget) -> str:
    steps = []
    if change.mode == "automatic":
        steps.append(f"unset {claude_code.DISABLING_VARIABLE}")
    if change.ttl_seconds:
        variable = claude_code.TTL_VARIABLES.get(target.seat or "", claude_code.TTL_VARIABLES[claude_code.MAIN_SEAT])
        steps.append(f"set {variable}={spell_duration(change.ttl_seconds)}")
    return f"{' and '.join(steps)} in Claude Code's environment."
