"""Each way to reach a provider through its real SDK."""

import json
from typing import NamedTuple

import anthropic
import boto3
import openai
from botocore.config import Config
from google import genai

from tests.client.conversations import BEDROCK_CLAUDE, CLAUDE, GPT

AWS = {"aws_access_key": "test", "aws_secret_key": "test", "aws_region": "us-east-1"}
AZURE = {"api_key": "test", "api_version": "2026-01-01"}


def _boto(url, is_async):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    config = Config(retries={"mode": "standard", "total_max_attempts": 2})
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config, **keys)


def _genai(url, is_async, **options):
    retries = {"attempts": 2, "initial_delay": 0.001, "jitter": 0.001}
    return genai.Client(api_key="test", http_options={"base_url": url, "retry_options": retries}, **options)


def _stainless(module, name, url_field="base_url", **options):
    return lambda url, is_async: getattr(module, "Async" * is_async + name)(**{url_field: url}, **options)


class Route(NamedTuple):
    api: str
    provider: str
    model: str
    make: object
    has_markers: bool = True
    is_invoke: bool = False

    @property
    def has_async(self):
        return self.make is not _boto

    def connect(self, cache, url, is_async=False, **names):
        named = {"provider": self.provider} if self.provider in ("openrouter", "deepseek") else {}
        return cache.wrap(self.make(url, is_async), **named, **names)

    def send(self, client, conversation, stream=False, is_async=False):
        request = conversation.request(self.api, self.model)
        if self.is_invoke:
            body = json.dumps({"anthropic_version": "bedrock-2023-05-31"} | request | {"model": None})
            if stream:
                return client.invoke_model_with_response_stream(modelId=self.model, body=body)["body"]
            return json.load(client.invoke_model(modelId=self.model, body=body)["body"])
        if self.api == "bedrock-converse":
            return client.converse_stream(**request)["stream"] if stream else client.converse(**request)
        if self.api == "gemini":
            models = client.aio.models if is_async else client.models
            config = {"system_instruction": conversation.system or None, "tools": request.get("tools")}
            method = models.generate_content_stream if stream else models.generate_content
            return method(model=self.model, contents=request["contents"], config=config)
        resource = {"anthropic": "messages", "openai-responses": "responses"}.get(self.api)
        create = (getattr(client, resource) if resource else client.chat.completions).create
        return create(**request, **({"stream": True} if stream else {}))


_OPENAI = _stainless(openai, "OpenAI", api_key="test")
_VERTEX = _stainless(anthropic, "AnthropicVertex", region="global", project_id="p", access_token="test")
ROUTES = {
    "anthropic": Route("anthropic", "anthropic", CLAUDE, _stainless(anthropic, "Anthropic", api_key="test")),
    "anthropic-bedrock": Route(
        "anthropic", "bedrock", BEDROCK_CLAUDE, _stainless(anthropic, "AnthropicBedrock", **AWS)
    ),
    "anthropic-vertex": Route("anthropic", "vertex", CLAUDE, _VERTEX),
    "converse": Route("bedrock-converse", "bedrock", BEDROCK_CLAUDE, _boto),
    "invoke": Route("anthropic", "bedrock", BEDROCK_CLAUDE, _boto, is_invoke=True),
    "responses": Route("openai-responses", "openai", GPT, _OPENAI),
    "chat": Route("openai-chat", "openai", GPT, _OPENAI),
    "azure": Route("openai-chat", "azure", GPT, _stainless(openai, "AzureOpenAI", "azure_endpoint", **AZURE)),
    "openrouter": Route("openai-chat", "openrouter", "anthropic/claude-sonnet-4.6", _OPENAI),
    "older-responses": Route("openai-responses", "openai", "gpt-5.5", _OPENAI, has_markers=False),
    "older-chat": Route("openai-chat", "openai", "gpt-4.1", _OPENAI, has_markers=False),
    "deepseek": Route("openai-chat", "deepseek", "deepseek-v4-pro", _OPENAI, has_markers=False),
    "gemini": Route("gemini", "google", "gemini-2.5-flash", _genai, has_markers=False),
}
# A route for each way to spell a request, and for each way to hook an SDK.
DIALECTS = ["anthropic", "converse", "responses", "chat", "gemini"]
SDKS = ["anthropic", "anthropic-bedrock", "responses", "chat", "gemini", "converse", "invoke"]
ASYNC_SDKS = [name for name in SDKS if ROUTES[name].has_async]
