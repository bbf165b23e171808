/** A holacache server whose answers a test can script, and the replies of a provider. */

import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";

import { Holacache, type HolacacheOptions } from "../src/index.js";
import type { Event } from "../src/rules/events.js";

export const MESSAGES = "http://provider.test/v1/messages";
export const CHAT = "http://provider.test/v1/chat/completions";
export const QUESTION = {
  model: "claude",
  system: "The secret handbook, in café French. ".repeat(50),
  messages: [{ role: "user", content: "May I work from Lisbon?" }],
};
export const POST = { method: "POST", body: JSON.stringify(QUESTION) };

const CACHING = { caching: "explicit", ttl_seconds: [300], default_ttl_seconds: 300, retention_seconds: { 300: 300 } };
const BUNDLE = {
  format: 1,
  event_version: 4,
  tenant: { id: "t-1", slug: "acme" },
  workspace: { id: "w-1", slug: "prod" },
  revision: 1,
  epoch: "e-1",
  privacy_revision: 1,
  lease_seconds: 900,
  poll_seconds: 30,
  tenant_policy: { defaults: { mode: "automatic" } },
  workspace_policy: {},
  consents: ["anthropic", "openai"].map((provider) => ({ id: provider, provider, max_retention_seconds: null })),
  capabilities: [
    { provider: "anthropic", model: "claude", marker: "anthropic", max_breakpoints: 4, ...CACHING },
    { provider: "openai", model: "gpt", marker: "openai-key", ...CACHING, caching: "implicit" },
  ],
  hashing_key: "0123456789abcdef".repeat(4),
};

type Answer = [status: number, headers?: Record<string, string>, body?: unknown];

export class Control {
  url = "";
  bundle = structuredClone(BUNDLE);
  events: Event[] = [];
  pollStatuses: number[] = [];
  batchSizes: number[] = [];
  /** Answers that replace the next real ones to a batch. */
  eventFaults: Answer[] = [];
  /** The same, to a question about the key. */
  keyFaults: Answer[] = [];
  /** An answer that replaces all. */
  outage: Answer | "silence" | null = null;

  static async start(t: TestContext): Promise<Control> {
    const control = new Control();
    const server = createServer((request, response) => {
      void buffer(request).then((content) => {
        if (control.outage === "silence") return;
        const [status, headers, body] = control.outage ?? control.#answer(request, content);
        response.writeHead(status, headers).end(JSON.stringify(body));
      });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close().closeAllConnections());
    control.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return control;
  }

  #answer(request: IncomingMessage, content: Buffer): Answer {
    if (request.url === "/api/v1/policy") {
      const etag = `"${this.bundle.revision}"`;
      const status = request.headers["if-none-match"] === etag ? 304 : 200;
      this.pollStatuses.push(status);
      return [status, { etag }, this.bundle];
    }
    if (request.url === "/api/v1/key") return this.keyFaults.shift() ?? [200, {}, this.bundle];
    if (request.url !== "/api/v1/events") return [404];
    const { events } = JSON.parse(gunzipSync(content).toString()) as { events: Event[] };
    this.batchSizes.push(events.length);
    const fault = this.eventFaults.shift();
    if (fault) return fault;
    this.events.push(...events);
    return [200, {}, { accepted: events.length, rejected: [] }];
  }
}

/** A client with the policy in hand. `reported` flushes it, and gives all events so far. */
export async function connect(t: TestContext, options: HolacacheOptions = {}, given?: Control) {
  const control = given ?? (await Control.start(t));
  const warnings: string[] = [];
  const logger = { warn: (message: string) => warnings.push(message) };
  const cache = new Holacache({ agent: "mira", url: control.url, key: "key-1", logger, ...options });
  t.after(() => cache.close(0));
  if (!control.outage) await cache.ready(30);
  const reported = async () => {
    await cache.flush(30);
    return control.events;
  };
  const statuses = async () => (await reported()).map((event) => event.status);
  return { cache, control, warnings, reported, statuses };
}

let replyCount = 0;

export function message(usage: object = { input_tokens: 5, output_tokens: 2 }): Response {
  return Response.json({ id: `msg_${(replyCount += 1)}`, type: "message", usage });
}

export function sse(data: unknown, ending = "\n\n"): string {
  return `data: ${typeof data === "string" ? data : JSON.stringify(data)}${ending}`;
}

/** A `fetch` that notes what it is asked to send. */
export function provider(answer: (request: Request) => Response | Promise<Response> = () => message()) {
  const sent: { headers: Headers; text: string }[] = [];
  const fetch: typeof globalThis.fetch = async (input, init) => {
    const request = new Request(input, init);
    sent.push({ headers: request.headers, text: await request.text() });
    return answer(request);
  };
  return { fetch, sent, marked: () => sent.map(({ text }) => text.includes("cache_control")) };
}

/** A stream that gives one chunk for each read, and counts them. An error in place of a chunk breaks it. */
export function streamOf(chunks: (string | Uint8Array | Error)[]) {
  const source = { reads: 0, wasCancelled: false };
  const body = new ReadableStream<Uint8Array>(
    {
      pull(controller) {
        const chunk = chunks[source.reads++];
        if (chunk === undefined) controller.close();
        else if (chunk instanceof Error) controller.error(chunk);
        else controller.enqueue(Buffer.from(chunk));
      },
      cancel: () => void (source.wasCancelled = true),
    },
    { highWaterMark: 0 },
  );
  return { source, response: new Response(body, { headers: { "content-type": "text/event-stream" } }) };
}

export async function eventually(holds: () => boolean): Promise<void> {
  for (let tries = 0; !holds(); tries += 1) {
    if (tries > 3000) throw new Error(`This never came to hold: ${holds.toString()}`);
    await sleep(10);
  }
}
