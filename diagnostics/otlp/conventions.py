"""The allow-list: each thing that we read, and its attributes in every convention, the preferred one first."""

from functools import lru_cache

from holacache_client.rules.dimensions import DIMENSIONS

_NAMES = {
    **{dimension.name: " ".join(dimension.otlp_attributes) for dimension in DIMENSIONS},
    "operation": "gen_ai.operation.name openinference.span.kind llm.request.type traceloop.span.kind",
    "vendor": "llm.system",
    "id": "gen_ai.response.id",
    "request_id": "anthropic.request.id",
    "service_tier": "anthropic.response.service_tier openai.response.service_tier gen_ai.openai.response.service_tier",
    "error": "error.type",
    "agent_name": "gen_ai.agent.name",
    "service": "service.name",
    "run": "holacache.run",
    "session": "holacache.session gen_ai.conversation.id session.id",
    "input": "gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens llm.token_count.prompt",
    "output": "gen_ai.usage.output_tokens gen_ai.usage.completion_tokens llm.token_count.completion",
    "read": """gen_ai.usage.cache_read.input_tokens gen_ai.usage.cache_read_input_tokens
               llm.token_count.prompt_details.cache_read""",
    "write": """gen_ai.usage.cache_write.input_tokens gen_ai.usage.cache_creation.input_tokens
                gen_ai.usage.cache_creation_input_tokens llm.token_count.prompt_details.cache_write""",
    "write_5m": "anthropic.usage.cache_creation.ephemeral_5m_input_tokens",
    "write_1h": "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
    "event": "event.name",
}
_CLAUDE_CODE = """model input_tokens output_tokens cache_read_tokens cache_creation_tokens duration_ms request_id
                  client_request_id speed query_source success event.timestamp event.sequence"""

# From an attribute to the field that it fills, and its rank among that field's attributes.
FIELDS: dict[str, tuple[str, int]] = {
    **{name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())},
    **{name: (f"claude.{name}", 0) for name in _CLAUDE_CODE.split()},
}

_OF_LITELLM_AND_OPENLLMETRY = ("completion", "acompletion", "responses", "aresponses", "anthropic_messages")
MODEL_OPERATIONS = frozenset(["chat", "generate_content", "text_completion", "llm", *_OF_LITELLM_AND_OPENLLMETRY])
# Google's agent kit names itself as the provider, on spans that repeat the model call's usage.
FRAMEWORKS = frozenset(["gcp.vertex.agent"])


@lru_cache(maxsize=256)
def allowed_among(names: frozenset[str]) -> list[tuple[str, str]]:
    """Each attribute with its field. The preferred one comes last, so that it stands."""
    return [(name, FIELDS[name][0]) for name in sorted(names, key=FIELDS.__getitem__, reverse=True)]
