/** What the `fetch` wrapper adds to a call. Run with `make bench`. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";

import { Holacache, restricted } from "../src/index.js";
import type { Event } from "../src/rules/events.js";
import { APIS, grow, newConversation, type Api } from "./conversations.js";

// The sizes and the target of docs/performance.md. Each conversation grows from 180 turns to 220.
const CONVERSATIONS = 30;
const WARM_UP_CONVERSATIONS = 5;
const FIRST_TURNS = 180;
const CALLS = 11;
const MARKED_TEXTS = 1000;
const TARGET = 2;

const USAGE = { input_tokens: 9, prompt_tokens: 9, cache_read_input_tokens: 100_000, output_tokens: 5 };
const REPLY = { id: "msg_0123456789abcdef", content: [], choices: [], output: [], usage: USAGE };
const CASES = new URL("../../cases/planning.json", import.meta.url);

/** In milliseconds. */
interface Timing {
  /** What the wrapper adds to a call. */
  added: number;
  /** One `JSON.stringify` and SHA-256 of the same request. */
  baseline: number;
}

/** Of each conversation's first call, and of all its other calls. */
interface Timings {
  first: Timing[];
  later: Timing[];
}

let callCount = 0;
let markedCount = 0;

/** Stands in for the network. It encodes the body as `fetch` would, so that no work on the text is left undone. */
const provider: typeof fetch = (_url, init) => {
  Buffer.from(init?.body as string);
  return Promise.resolve(Response.json(REPLY));
};

/** Stands in for the holacache server, on loopback. */
async function startServer(events: Event[]): Promise<string> {
  const { bundle } = JSON.parse(readFileSync(CASES, "utf8")) as { bundle: object };
  const server = createServer((request, response) => {
    void buffer(request).then((body) => {
      if (request.method === "GET") return response.end(JSON.stringify(bundle));
      const batch = JSON.parse(gunzipSync(body).toString()) as { events: Event[] };
      events.push(...batch.events);
      return response.end(JSON.stringify({ accepted: batch.events.length, duplicates: 0, rejected: [] }));
    });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Processor time, which other work on the machine does not inflate. Nothing that is timed waits for anything. */
async function millisecondsFor(action: () => unknown): Promise<number> {
  const start = process.cpuUsage();
  await action();
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1000;
}

function median(values: number[]): number {
  return values.toSorted((one, other) => one - other)[Math.floor(values.length / 2)] ?? NaN;
}

function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

/** Prints the averages, and fails the run if they miss the target. */
function report(title: string, timings: Timing[], average: (values: number[]) => number): void {
  const added = average(timings.map((timing) => timing.added));
  const baseline = average(timings.map((timing) => timing.baseline));
  const ratio = added / baseline;
  const times = `adds ${added.toFixed(2)} ms, JSON.stringify and SHA-256 take ${baseline.toFixed(2)} ms`;
  console.log(`${title}: ${times}, ratio ${ratio.toFixed(2)} (target ${TARGET})`);
  const isMet = ratio <= TARGET;
  if (!isMet) process.exitCode = 1;
}

/** Each request goes through a wrapped client and a plain one. The wrapper's time is the difference. */
async function timeCalls(cache: Holacache, api: Api, conversations: number, beforeEach = () => {}): Promise<Timings> {
  const plain = api.connect(provider);
  const wrapped = api.connect(cache.fetch({ fetch: provider }));
  const timings: Timings = { first: [], later: [] };
  for (let number = 0; number < conversations; number += 1) {
    const conversation = newConversation(FIRST_TURNS);
    const session = crypto.randomUUID();
    for (let call = 0; call < CALLS; call += 1) {
      beforeEach();
      const request = api.request(conversation);
      const plainTime = await millisecondsFor(() => plain(request));
      const wrappedTime = await millisecondsFor(() => cache.scope({ session }, () => wrapped(request)));
      const baseline = await millisecondsFor(() => createHash("sha256").update(JSON.stringify(request)).digest());
      (call === 0 ? timings.first : timings.later).push({ added: wrappedTime - plainTime, baseline });
      callCount += 1;
      grow(conversation);
    }
    await cache.flush();
  }
  return timings;
}

/** Node compiles new paths of the code on other threads, and that would count as processor time. */
async function warmUp(cache: Holacache, beforeEach?: () => void): Promise<void> {
  for (const api of APIS) await timeCalls(cache, api, WARM_UP_CONVERSATIONS, beforeEach);
}

async function measure(title: string, cache: Holacache, beforeEach?: () => void): Promise<void> {
  console.log(`${title}:`);
  for (const api of APIS) {
    const { first, later } = await timeCalls(cache, api, CONVERSATIONS, beforeEach);
    console.log(`  ${api.name}`);
    // Only the mean shows the occasional pause to collect garbage.
    report("    the mean of all calls", [...first, ...later], mean);
    report("    the median call that continues a conversation", later, median);
    report("    the median first call of a conversation", first, median);
  }
}

/** The whole request is searched for such texts, and has none. */
function markOtherText(): void {
  markedCount += 1;
  restricted(`Employee ${markedCount} earns ${81_500 + markedCount} euros a year, and lives on Elm Street.`);
}

/** Such a text counts only as a whole string, so the request's short strings are searched too. */
function markShortText(): void {
  markedCount += 1;
  // Of every length from 4 to 15, and with no digit, which would make it distinctive.
  const letters = String(markedCount).replace(/\d/g, (digit) => "abcdefghij".charAt(Number(digit)));
  restricted(letters.padEnd(4 + (markedCount % 12), "!"));
}

const events: Event[] = [];
const cache = new Holacache({ agent: "bench", url: await startServer(events), key: "k" });
assert.ok(await cache.ready(30));

await warmUp(cache);
await measure("With no marked text", cache);
await warmUp(cache, markOtherText);
while (markedCount < MARKED_TEXTS) markOtherText();
await measure(`With ${MARKED_TEXTS} marked texts in the process`, cache);
await warmUp(cache, markOtherText);
await measure("With a newly marked text before every call", cache, markOtherText);
await warmUp(cache, markShortText);
await measure("With a newly marked text of under 16 bytes before every call", cache, markShortText);
await cache.close();

// Only a call that was marked and recorded is worth timing.
assert.equal(events.length, callCount);
assert.ok(events.every((event) => event.reuse_key));
