/** An agent on the real SDKs, which `tests/client/typescript/test_sdks.py` drives through the bridge. */

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { generateText, type LanguageModel, streamText } from "ai";
import OpenAI from "openai";

import { Holacache, type HolacacheOptions } from "../src/index.js";

interface Question {
  model: string;
  system: string;
  text: string;
  stream: boolean;
}

interface Connection {
  baseURL: string;
  apiKey: string;
  fetch: typeof fetch;
}

let cache: Holacache;

const SDKS = {
  async anthropic(connection: Connection, { model, system, text, stream }: Question) {
    const { messages } = new Anthropic({ ...connection, baseURL: new URL(connection.baseURL).origin });
    const request = { model, system, max_tokens: 100, messages: [{ role: "user" as const, content: text }] };
    const reply = await (stream ? messages.stream(request).finalMessage() : messages.create(request));
    return reply.content.find((block) => block.type === "text")?.text;
  },

  async "openai-responses"(connection: Connection, { model, system, text, stream }: Question) {
    const { responses } = new OpenAI(connection);
    const request = { model, instructions: system, input: text };
    if (!stream) return (await responses.create(request)).output_text;
    let answer = "";
    for await (const event of await responses.create({ ...request, stream })) {
      if (event.type === "response.output_text.delta") answer += event.delta;
    }
    return answer;
  },

  async "openai-chat"(connection: Connection, { model, system, text, stream }: Question) {
    const { completions } = new OpenAI(connection).chat;
    const messages = [
      { role: "system" as const, content: system },
      { role: "user" as const, content: text },
    ];
    if (!stream) return (await completions.create({ model, messages })).choices[0]?.message.content;
    let answer = "";
    for await (const { choices } of await completions.create({ model, messages, stream })) {
      if (!choices[0]) throw new Error("The usage chunk reached the caller.");
      answer += choices[0].delta.content ?? "";
    }
    return answer;
  },

  "vercel-anthropic": (connection: Connection, question: Question) =>
    throughVercel(createAnthropic(connection)(question.model), question),
  "vercel-responses": (connection: Connection, question: Question) =>
    throughVercel(createOpenAI(connection).responses(question.model), question),
  "vercel-chat": (connection: Connection, question: Question) =>
    throughVercel(createOpenAI(connection).chat(question.model), question),
};

async function throughVercel(model: LanguageModel, { system, text, stream }: Question): Promise<string> {
  const request = { model, system, prompt: text };
  return stream ? await streamText(request).text : (await generateText(request)).text;
}

export function start(options: HolacacheOptions): Promise<boolean> {
  cache = new Holacache(options);
  return cache.ready(30);
}

export function ask(sdk: keyof typeof SDKS, url: string, question: Question) {
  const connection = { baseURL: `${url}/v1`, apiKey: "test", fetch: cache.fetch({ seat: "chat" }) };
  return cache.scope({ session: "s", principal: "zoë" }, () => SDKS[sdk](connection, question));
}

/** Sends any Messages request, with the names of a scope. */
export function create(url: string, request: Anthropic.MessageCreateParamsNonStreaming, names: object) {
  const claude = new Anthropic({ baseURL: url, apiKey: "test", fetch: cache.fetch(names) });
  return claude.messages.create(request);
}

export async function leaveAStream(url: string, request: Anthropic.MessageCreateParams) {
  const claude = new Anthropic({ baseURL: url, apiKey: "test", fetch: cache.fetch({ session: "s" }) });
  for await (const event of await claude.messages.create({ ...request, stream: true })) return event.type;
  return null;
}

export function decide(provider: string, model: string) {
  return cache.decide(provider, model, { seat: "chat" });
}

export async function close() {
  await cache.close(30);
  return cache.outbox();
}
