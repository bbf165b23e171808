"""How each API spells a prompt and its markers."""

from typing import Any, Literal

from holacache_client.planning.dialects.anthropic import Messages
from holacache_client.planning.dialects.base import Dialect
from holacache_client.planning.dialects.converse import Converse
from holacache_client.planning.dialects.gemini import GenerateContent
from holacache_client.planning.dialects.openai import Chat, Compact, Responses
from holacache_client.planning.prompt import Json
from holacache_client.rules.usage import UsageFormat

Api = Literal["anthropic", "bedrock-converse", "openai-chat", "openai-responses", "openai-compact", "gemini"]
DIALECTS: dict[Api, type[Dialect]] = {
    "anthropic": Messages,
    "bedrock-converse": Converse,
    "openai-chat": Chat,
    "openai-responses": Responses,
    "openai-compact": Compact,
    "gemini": GenerateContent,
}


def usage_format_of(api: Api) -> UsageFormat:
    if api == "openai-compact":
        return "openai-responses"
    return api


def check_api(api: Api | None) -> None:
    if api is not None and api not in DIALECTS:
        raise ValueError(f"api must be one of {', '.join(DIALECTS)}.")


def model_in(request: Json) -> Any:
    return request.get("model") or request.get("modelId")


def usual_api(provider: str, model: str, request: Json) -> Api:
    """The API that a request is most likely meant for, where the caller has not named one."""
    if "contents" in request:
        return "gemini"
    if "input" in request or "previous_response_id" in request:
        return "openai-responses"
    if provider == "anthropic" or "anthropic_version" in request:
        return "anthropic"
    if provider in ("vertex", "azure") and "claude" in model:
        return "anthropic"
    if provider == "bedrock" and "model" not in request:
        return "bedrock-converse"
    return "openai-chat"
