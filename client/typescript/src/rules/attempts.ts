/**
 * One reply from Claude may be the work of several models, and each is billed at its own rates.
 *
 * The reply's top-level counts are those of the model that answered. `usage.iterations` also lists the advisors that it
 * consulted and the models that declined before it. Each of those becomes an event of its own: a side call.
 */

import { isList, valueAt } from "../json.js";
import type { Event } from "./events.js";
import { asLabel, ID_LENGTH, MODEL_LENGTH } from "./labels.js";
import {
  anthropicCounts,
  checkSums,
  combined,
  COUNT_LIMIT,
  type AnthropicIteration,
  type AnthropicUsage,
  type Usage,
} from "./usage.js";

// A refusal before any output is free, except in these categories:
// https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing
const BILLED_CATEGORIES: unknown[] = ["bio", "frontier_llm", "reasoning_extraction"];
// A choice, far above what a real reply has. It keeps one event from becoming thousands.
const MOST_SIDE_CALLS = 100;
const FIELDS_OF_THE_REQUEST = [
  "session",
  "provider_request_id",
  "service_tier",
  "requested",
  "ttl_seconds",
  "prefix_tokens",
  "latency_ms",
  "bypass_reason",
  "invalidation_reason",
  "reuse_key",
  "segments",
  "billed",
  "first_read_tokens",
  "held_tokens",
] as const;

/** What a reply says of the attempts that were refused. Its usage says only how many tokens they took. */
export class Refusals {
  isWholeReplyRefused = false;
  finalCategory: unknown;
  /** By the model that took over, since only that one is always given by its canonical id. */
  readonly categoryBefore = new Map<unknown, unknown>();

  /** Read a message, or the `delta` that ends its stream. */
  takeMessage(message: unknown): void {
    if (valueAt(message, "stop_reason") === "refusal") {
      this.isWholeReplyRefused = true;
      this.finalCategory = valueAt(message, "stop_details", "category");
    }
    const content = valueAt(message, "content");
    if (!isList(content)) return;
    for (const block of content) this.takeBlock(block);
  }

  takeBlock(block: unknown): void {
    if (valueAt(block, "type") !== "fallback") return;
    this.categoryBefore.set(valueAt(block, "to", "model"), valueAt(block, "trigger", "category"));
  }
}

/** The reply's own event, completed from its usage, and then its side calls. `event` has its service tier. */
export function callsOfReply(event: Event, usage: AnthropicUsage, refusals: Refusals): [Event, ...Event[]] {
  const iterations = usage.iterations ?? [];
  const call = { ...event };
  if (usage.inference_geo === "us") call.inference_geo = "us";
  if (refusals.isWholeReplyRefused) call.billed = isBilled(anthropicCounts(usage), refusals.finalCategory);

  let own = iterations.filter((iteration) => isSampling(iteration) || iteration.type === "compaction");
  let declined: Event[] = [];
  const fallbackModel = iterations.find((iteration) => iteration.type === "fallback_message")?.model;
  if (fallbackModel) {
    declined = declinedAttempts(call, iterations, fallbackModel, refusals);
    own = own.filter(({ model }) => model === null || model === fallbackModel);
    call.model = asLabel(fallbackModel, MODEL_LENGTH);
  }
  noteCacheUse(call, own);
  const sideCalls = [...declined, ...advisorCalls(call, iterations)];
  return [call, ...sideCalls.slice(0, MOST_SIDE_CALLS)];
}

function isSampling({ type }: AnthropicIteration): boolean {
  return type === "message" || type === "fallback_message";
}

function isBilled(usage: Usage, category: unknown): boolean {
  return Boolean(usage.output) || BILLED_CATEGORIES.includes(category);
}

/** Sums over iterations are right for money, but count the prefix once for each. Losses need the two ends. */
function noteCacheUse(call: Event, ownIterations: AnthropicIteration[]): void {
  const lastSampled = ownIterations.findLast(isSampling);
  if (ownIterations.length < 2 || !lastSampled) return;
  call.first_read_tokens = ownIterations[0]?.cache_read_input_tokens;
  const { cache_read = 0, cache_write = 0 } = anthropicCounts(lastSampled);
  call.held_tokens = Math.min(cache_read + cache_write, COUNT_LIMIT - 1);
}

function declinedAttempts(
  call: Event,
  iterations: AnthropicIteration[],
  fallbackModel: string,
  refusals: Refusals,
): Event[] {
  const attempts: { model: string; usage: Usage }[] = [];
  for (const iteration of iterations.filter(isSampling)) {
    const model = iteration.model || fallbackModel;
    const usage = anthropicCounts(iteration);
    const last = attempts.at(-1);
    if (last?.model === model) last.usage = combined(last.usage, usage);
    else attempts.push({ model, usage });
  }
  const { service_tier, requested, ttl_seconds, bypass_reason } = call;
  return attempts.flatMap(({ model, usage }, index) => {
    const next = attempts[index + 1];
    if (!next || model === fallbackModel) return [];
    const billed = isBilled(usage, refusals.categoryBefore.get(next.model));
    // It has no session. The conversation goes on from the attempt that answered, so only that one is compared.
    const attempt = sideCall(call, numbered("declined", index), model, usage);
    return [{ ...attempt, billed, service_tier, requested, ttl_seconds, bypass_reason }];
  });
}

function advisorCalls(call: Event, iterations: AnthropicIteration[]): Event[] {
  const consulted = iterations.filter((iteration) => iteration.type === "advisor_message");
  return consulted.map((iteration, index) => {
    const advisor = sideCall(
      call,
      numbered("advisor", index),
      iteration.model || call.model,
      anthropicCounts(iteration),
    );
    // An advisor has a prefix of its own.
    if (call.session) advisor.session = asLabel(`${call.session}:advisor`, ID_LENGTH);
    // Fast mode is a setting of the model that answers.
    if (call.service_tier !== "fast") advisor.service_tier = call.service_tier;
    return advisor;
  });
}

function numbered(kind: string, index: number): string {
  return `${kind}.${String(index + 1).padStart(2, "0")}`;
}

/** An event with the call's time and labels, and none of what describes its request. */
function sideCall(call: Event, name: string, model: string, usage: Usage): Event {
  checkSums(usage);
  const event = { ...call, id: asLabel(`${call.id}:${name}`, ID_LENGTH), model: asLabel(model, MODEL_LENGTH), usage };
  for (const field of FIELDS_OF_THE_REQUEST) delete event[field];
  return event;
}
