/** Conversations of the size that benchmarks/client.py uses, spelled for each API, and sent through its real SDK. */

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const WORDS = [
  "the",
  "cache",
  "request",
  "of",
  "a",
  "prefix",
  "returns",
  "tokens.",
  '"quoted"',
  "line\n",
  "and",
  "model",
];
const SCHEMA = { type: "object", properties: { query: { type: "string" } } };
const TOOL_COUNT = 20;

/** A reply, the user's answer, and a tool's call and result: four turns. */
interface Exchange {
  reply: string;
  answer: string;
  callId: string;
  result: string;
}

export interface Conversation {
  system: string;
  tools: { name: string; description: string }[];
  exchanges: Exchange[];
}

export interface Api {
  name: string;
  request(conversation: Conversation): object;
  connect(fetch: typeof globalThis.fetch): (request: object) => Promise<unknown>;
}

let seed = 1;

function prose(characters: number): string {
  const words = Array.from({ length: characters / 5 }, () => {
    seed = (seed * 48271) % (2 ** 31 - 1);
    return WORDS[seed % WORDS.length];
  });
  return words.join(" ").slice(0, characters);
}

export function newConversation(turns: number): Conversation {
  const tools = Array.from({ length: TOOL_COUNT }, (_, number) => ({
    name: `tool_${number}`,
    description: prose(500),
  }));
  const conversation: Conversation = { system: prose(15_000), tools, exchanges: [] };
  while (conversation.exchanges.length < turns / 4) grow(conversation);
  return conversation;
}

export function grow({ exchanges }: Conversation): void {
  exchanges.push({ reply: prose(2000), answer: prose(1000), callId: `call_${exchanges.length}`, result: prose(4500) });
}

function said({ reply, answer }: Exchange): object[] {
  return [
    { role: "assistant", content: reply },
    { role: "user", content: answer },
  ];
}

export const APIS: Api[] = [
  {
    name: "Anthropic",
    request: ({ system, tools, exchanges }) => ({
      model: "claude-sonnet-4-6",
      max_tokens: 100,
      system,
      tools: tools.map((tool) => ({ ...tool, input_schema: SCHEMA })),
      messages: exchanges.flatMap((each) => [
        ...said(each),
        { role: "assistant", content: [{ type: "tool_use", id: each.callId, name: "tool_1", input: {} }] },
        { role: "user", content: [{ type: "tool_result", tool_use_id: each.callId, content: each.result }] },
      ]),
    }),
    connect(fetch) {
      const client = new Anthropic({ apiKey: "k", fetch });
      return (request) => client.messages.create(request as Anthropic.MessageCreateParams);
    },
  },
  {
    name: "Responses",
    request: ({ system, tools, exchanges }) => ({
      model: "gpt-5.6-sol",
      instructions: system,
      tools: tools.map((tool) => ({ type: "function", ...tool, parameters: SCHEMA })),
      input: exchanges.flatMap((each) => [
        ...said(each),
        { type: "function_call", call_id: each.callId, name: "tool_1", arguments: "{}" },
        { type: "function_call_output", call_id: each.callId, output: each.result },
      ]),
    }),
    connect(fetch) {
      const client = new OpenAI({ apiKey: "k", fetch });
      return (request) => client.responses.create(request);
    },
  },
  {
    name: "Chat Completions",
    request: ({ system, tools, exchanges }) => ({
      model: "gpt-5.6-sol",
      tools: tools.map((tool) => ({ type: "function", function: { ...tool, parameters: SCHEMA } })),
      messages: [
        { role: "system", content: system },
        ...exchanges.flatMap((each) => {
          const call = { id: each.callId, type: "function", function: { name: "tool_1", arguments: "{}" } };
          return [
            ...said(each),
            { role: "assistant", content: null, tool_calls: [call] },
            { role: "tool", tool_call_id: each.callId, content: each.result },
          ];
        }),
      ],
    }),
    connect(fetch) {
      const client = new OpenAI({ apiKey: "k", fetch });
      return (request) => client.chat.completions.create(request as OpenAI.ChatCompletionCreateParams);
    },
  },
];
