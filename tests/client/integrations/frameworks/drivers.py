"""One agent with one tool, in each framework and on each of its models."""

import asyncio
from typing import NamedTuple

import agents
import openai
import pydantic_ai
import strands
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_aws import ChatBedrockConverse
from langchain_aws.middleware.prompt_caching import BedrockPromptCachingMiddleware
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langchain_openai.middleware.prompt_caching import OpenAIPromptCachingMiddleware
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from strands.models import anthropic as strands_anthropic
from strands.models import openai as strands_openai
from strands.models import openai_responses as strands_responses

from tests.client.conversations import BEDROCK_CLAUDE, CLAUDE, GPT, LONG

QUESTION = "What does Ana earn?"
SALARY = "Ana earns 81,500 euros a year."


class Task(NamedTuple):
    question: object = QUESTION
    # Makes the tool's result.
    result: object = lambda: SALARY
    has_own_caching: bool = False

    def tool(self):
        def look_up_payroll(employee: str):
            """Find an employee's salary."""
            return self.result()

        return look_up_payroll


async def drain(stream):
    return [item async for item in stream]


class LangGraph:
    def __init__(self, model, task):
        middleware = []
        if task.has_own_caching and isinstance(model, ChatAnthropic):
            middleware = [AnthropicPromptCachingMiddleware()]
        elif task.has_own_caching and isinstance(model, ChatOpenAI):
            middleware = [OpenAIPromptCachingMiddleware()]
        elif task.has_own_caching:
            middleware = [BedrockPromptCachingMiddleware()]
        self.agent = create_agent(model, [task.tool()], system_prompt=LONG, middleware=middleware)
        self.question = {"messages": [HumanMessage(task.question)]}

    def call(self):
        self.agent.invoke(self.question)

    def stream(self):
        list(self.agent.stream(self.question, stream_mode="messages"))

    async def call_async(self):
        await self.agent.ainvoke(self.question)

    async def stream_async(self):
        await drain(self.agent.astream(self.question, stream_mode="messages"))


class PydanticAI:
    def __init__(self, model, task):
        settings = {"cache": task.has_own_caching}
        self.agent = pydantic_ai.Agent(model, instructions=LONG, tools=[task.tool()], model_settings=settings)
        self.question = task.question

    def call(self):
        self.agent.run_sync(self.question)

    def stream(self):
        self.agent.run_stream_sync(self.question).get_output()

    async def call_async(self):
        await self.agent.run(self.question)

    async def stream_async(self):
        async with self.agent.run_stream(self.question) as reply:
            await reply.get_output()


class Strands:
    def __init__(self, model, task):
        if task.has_own_caching:
            model.update_config(cache_config=strands.models.CacheConfig(strategy="auto"))
        self.model, self.task = model, task

    def new_agent(self):
        return strands.Agent(self.model, tools=[strands.tool(self.task.tool())], system_prompt=LONG)

    def call(self):
        self.new_agent()(self.task.question)

    # Its sync call streams to a callback.
    stream = call

    async def call_async(self):
        await self.new_agent().invoke_async(self.task.question)

    async def stream_async(self):
        await drain(self.new_agent().stream_async(self.task.question))


class AgentsSdk:
    """Its "model" is the SDK's client."""

    model_class = agents.OpenAIResponsesModel

    def __init__(self, client, task):
        tools = [agents.function_tool(task.tool())]
        self.agent = agents.Agent("planner", model=self.model_class(GPT, client), instructions=LONG, tools=tools)
        if task.has_own_caching:
            self.agent.model_settings = agents.ModelSettings(prompt_cache_options={"mode": "implicit", "ttl": "30m"})
        self.question = task.question

    def call(self):
        agents.Runner.run_sync(self.agent, self.question)

    def stream(self):
        asyncio.run(self.stream_async())

    async def call_async(self):
        await agents.Runner.run(self.agent, self.question)

    async def stream_async(self):
        await drain(agents.Runner.run_streamed(self.agent, self.question).stream_events())


class AgentsSdkOnChat(AgentsSdk):
    model_class = agents.OpenAIChatCompletionsModel


class Setup(NamedTuple):
    driver: type
    provider: str
    new_model: object


SETUPS = {
    "langgraph-anthropic": Setup(LangGraph, "anthropic", lambda: ChatAnthropic(model=CLAUDE)),
    "langgraph-chat": Setup(LangGraph, "openai", lambda: ChatOpenAI(model=GPT, use_responses_api=False)),
    "langgraph-responses": Setup(LangGraph, "openai", lambda: ChatOpenAI(model=GPT, use_responses_api=True)),
    "langgraph-bedrock": Setup(LangGraph, "bedrock", lambda: ChatBedrockConverse(model=BEDROCK_CLAUDE)),
    "pydantic-anthropic": Setup(PydanticAI, "anthropic", lambda: AnthropicModel(CLAUDE)),
    "pydantic-chat": Setup(PydanticAI, "openai", lambda: OpenAIChatModel(GPT, settings={"thinking": False})),
    "pydantic-responses": Setup(PydanticAI, "openai", lambda: OpenAIResponsesModel(GPT)),
    "pydantic-bedrock": Setup(PydanticAI, "bedrock", lambda: BedrockConverseModel(BEDROCK_CLAUDE)),
    "strands-anthropic": Setup(
        Strands, "anthropic", lambda: strands_anthropic.AnthropicModel(model_id=CLAUDE, max_tokens=99)
    ),
    "strands-chat": Setup(Strands, "openai", lambda: strands_openai.OpenAIModel(model_id=GPT)),
    "strands-responses": Setup(Strands, "openai", lambda: strands_responses.OpenAIResponsesModel(model_id=GPT)),
    "strands-bedrock": Setup(Strands, "bedrock", lambda: strands.models.BedrockModel(model_id=BEDROCK_CLAUDE)),
    "agents-responses": Setup(AgentsSdk, "openai", openai.AsyncOpenAI),
    "agents-chat": Setup(AgentsSdkOnChat, "openai", openai.AsyncOpenAI),
}
