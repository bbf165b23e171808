"""From what other tools call a provider, or from a model's id alone, to the provider's id here."""

import re
from functools import lru_cache

_IDS = {
    "anthropic.messages": "anthropic",
    "anthropic_text": "anthropic",
    "azure.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "az.ai.openai": "azure",
    "az.ai.inference": "azure",
    "azure_ai": "azure",
    "azure_text": "azure",
    "azure.chat": "azure",
    "aws": "bedrock",
    "aws.bedrock": "bedrock",
    "aws_bedrock": "bedrock",
    "amazon-bedrock": "bedrock",
    "bedrock_converse": "bedrock",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gemini": "google",
    "google.generative-ai": "google",
    "google_genai": "google",
    "openai.chat": "openai",
    "openai.responses": "openai",
    "text-completion-openai": "openai",
    "gcp.vertex_ai": "vertex",
    "vertex_ai": "vertex",
    "vertex_ai_beta": "vertex",
    "vertexai": "vertex",
    "google.vertex.chat": "vertex",
    "vertex.anthropic.messages": "vertex",
    "google-gla": "google",
    "google-vertex": "vertex",
    "azure.responses": "azure",
    "deepseek.chat": "deepseek",
    "openrouter.chat": "openrouter",
    "bedrock.anthropic.messages": "bedrock",
}
# The first match wins, so the hosts' own forms of an id come before the vendors' names.
_PROVIDER_BY_MODEL_PATTERN = {
    r"^bedrock(_converse)?/|^arn:|^([a-z-]+\.)?(anthropic|amazon|openai|meta|mistral|deepseek|qwen)\.": "bedrock",
    r"^vertex_ai/|^claude.*@|^projects/|^publishers/": "vertex",
    r"^(anthropic/claude.*\d\.\d|(openai|google|deepseek|z-ai|moonshotai|qwen|x-ai|minimax)/)": "openrouter",
    r"^openrouter/": "openrouter",
    r"^azure(_ai)?/": "azure",
    r"^(anthropic/)?claude-": "anthropic",
    # gpt-oss is a set of open weights, which anyone may serve.
    r"^(gpt-\d|o\d($|-))": "openai",
    r"^(models/|gemini/)?gemini-": "google",
    # A colon starts the tag of a local server's model.
    r"^deepseek-[^:]*$": "deepseek",
    r"^glm-[^:]*$": "zhipuai",
    r"^kimi-[^:]*$": "moonshotai",
    r"^minimax-[^:]*$": "minimax",
    r"^(mi|dev|code|magi|mini)stral-[^:]*$": "mistral",
    r"^grok-": "x-ai",
    r"^qwen[^:/]*$": "alibaba",
}


def provider_id(name: str) -> str:
    name = name.strip().lower()
    return _IDS.get(name, name)


@lru_cache(maxsize=1024)
def provider_of_model(model: str) -> str | None:
    """Who serves a model with this id, for a source that does not say. None if the id gives no clue."""
    for pattern, provider in _PROVIDER_BY_MODEL_PATTERN.items():
        if re.search(pattern, model.lower()):
            return provider
    return None
