"""The allow-list: each thing that we read, and its attributes in every convention, the preferred one first."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from holacache_client.rules.claude_code import REVISION_ATTRIBUTE
from holacache_client.rules.dimensions import DIMENSIONS

_ATTRIBUTES_BY_FIELD: dict[str, Sequence[str]] = {
    **{dimension.name: dimension.otlp_attributes for dimension in DIMENSIONS},
    # It is used only where the workspace has opted in.
    "email": ["user.email"],
    "operation": ["gen_ai.operation.name", "openinference.span.kind", "llm.request.type", "traceloop.span.kind"],
    "vendor": ["llm.system"],
    "id": ["gen_ai.response.id"],
    "request_id": ["anthropic.request.id"],
    "service_tier": [
        "anthropic.response.service_tier",
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
    ],
    "error": ["error.type"],
    "agent_name": ["gen_ai.agent.name"],
    "service": ["service.name"],
    "policy_revision": [REVISION_ATTRIBUTE],
    "run": ["holacache.run"],
    "session": ["holacache.session", "gen_ai.conversation.id", "session.id"],
    "input": ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"],
    "output": ["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"],
    "read": [
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
        "gen_ai.usage.input_tokens.cached",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ],
    "write": [
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.input_tokens.cache_write",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ],
    "total": ["gen_ai.usage.total_tokens"],
    "write_5m": ["anthropic.usage.cache_creation.ephemeral_5m_input_tokens"],
    "write_1h": ["anthropic.usage.cache_creation.ephemeral_1h_input_tokens"],
    "event": ["event.name"],
}
# The coding agents have attributes of their own. Each of these fills the field "tool." + its name.
_TOOL_ATTRIBUTES = {
    "all": "model duration_ms event.timestamp",
    "Claude Code": """input_tokens output_tokens cache_read_tokens cache_creation_tokens cache_creation_5m_tokens
        cache_creation_1h_tokens cost_usd request_id client_request_id speed query_source agent_id anthropic.provider
        success event.sequence""",
    "Codex and Gemini CLI": "input_token_count output_token_count",
    "Codex": "event.kind conversation.id provider_name service_tier cached_token_count cache_write_token_count",
    "Gemini CLI": "auth_type cached_content_token_count tool_token_count thoughts_token_count total_token_count",
}

_LITELLM_AND_OPENLLMETRY_OPERATIONS = ("completion", "acompletion", "responses", "aresponses", "anthropic_messages")
# The operations that are a model call, in lower case.
MODEL_OPERATIONS = frozenset(
    ["chat", "generate_content", "text_completion", "llm", *_LITELLM_AND_OPENLLMETRY_OPERATIONS]
)
# The operations that are known to be something else, although they may have token counts.
_AGENT_OPERATIONS = ("invoke_agent", "create_agent", "agent", "agent_step", "invoke_workflow", "workflow", "chain")
_SEARCH_OPERATIONS = ("embeddings", "embedding", "aembedding", "rerank", "reranker", "retrieval", "retriever")
OTHER_OPERATIONS = frozenset(["task", "execute_tool", "tool", *_AGENT_OPERATIONS, *_SEARCH_OPERATIONS])
# The operation as OpenInference spells it.
OPENINFERENCE_MODEL_CALL = "LLM"
# Google's agent kit names itself as the provider, on spans that repeat the model call's usage.
FRAMEWORKS = frozenset(["gcp.vertex.agent"])
# Strands names itself too, but its span may be the only report of the call.
NO_PROVIDERS = frozenset(["", "strands-agents"])


class _Destination(NamedTuple):
    """The field that an attribute fills, and the attribute's rank among that field's. 0 is the preferred one."""

    field: str
    rank: int


def _destinations() -> dict[str, _Destination]:
    destinations = {}
    for field, attributes in _ATTRIBUTES_BY_FIELD.items():
        for rank, attribute in enumerate(attributes):
            destinations[attribute] = _Destination(field, rank)
    for attribute in " ".join(_TOOL_ATTRIBUTES.values()).split():
        destinations[attribute] = _Destination(f"tool.{attribute}", rank=0)
    return destinations


# By the attribute's name.
FIELDS = _destinations()


# Cached because an emitter sends the same few sets of attributes again and again. The size is a choice.
@lru_cache(maxsize=256)
def in_reading_order(attributes: frozenset[str]) -> list[tuple[str, str]]:
    """Each allowed attribute with its field. A field's preferred attribute comes last, so it overwrites the others."""
    ordered = sorted(attributes, key=lambda attribute: FIELDS[attribute], reverse=True)
    return [(attribute, FIELDS[attribute].field) for attribute in ordered]
