"""From what other tools call a provider to its id here."""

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
}


def provider_id(name: str) -> str:
    name = name.strip().lower()
    return _IDS.get(name, name)
