/** Each provider's usage object, mapped to four disjoint counts. A count that was not reported is left out. */

import { isWholeNumber } from "../json.js";
import { FieldError } from "./errors.js";
import { checked, listOf, objectOf, optional, text } from "./shapes.js";

// Every count fits a signed 32-bit integer.
export const COUNT_LIMIT = 2 ** 31;

export type UsageFormat = "anthropic" | "openai-chat" | "openai-responses";

/** Disjoint token counts. `cache_write_by_ttl` splits all or part of `cache_write` by TTL in seconds. */
export interface Usage {
  uncached?: number;
  cache_read?: number;
  cache_write?: number;
  output?: number;
  cache_write_by_ttl?: Record<string, number>;
}

type Count = number | null | undefined;
/** A write by TTL in seconds. JavaScript keeps keys that are whole numbers in rising order. */
type Split = Record<string, Count>;

// The TTLs by which providers split their writes, in seconds.
const FIVE_MINUTES = 300;
const HALF_HOUR = 1800;
const HOUR = 3600;
const TWELVE_HOURS = 43200;

function isCount(value: unknown): value is number {
  return isWholeNumber(value) && value >= 0 && value < COUNT_LIMIT;
}

const count = optional(checked(isCount, "a whole number from 0 to 2^31 - 1"));

const readEphemeralWrites = objectOf({
  ephemeral_5m_input_tokens: count,
  ephemeral_30m_input_tokens: count,
  ephemeral_1h_input_tokens: count,
  ephemeral_12h_input_tokens: count,
});
// The counts that Anthropic gives for a whole call, and for each of its iterations.
const ANTHROPIC_COUNTS = {
  input_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  output_tokens: count,
  cache_creation: optional(readEphemeralWrites),
};
const readIteration = objectOf({ ...ANTHROPIC_COUNTS, type: optional(text), model: optional(text) });
// An odd value in one of these is no reason to lose the counts.
const anyValue = (value: unknown): unknown => value;
export const readAnthropicUsage = objectOf({
  ...ANTHROPIC_COUNTS,
  iterations: optional(listOf(readIteration)),
  inference_geo: anyValue,
  service_tier: anyValue,
  speed: anyValue,
});
export type AnthropicIteration = ReturnType<typeof readIteration>;
export type AnthropicUsage = ReturnType<typeof readAnthropicUsage>;

const readInputDetails = objectOf({
  cached_tokens: count,
  cache_write_tokens: count,
  cache_write_tokens_details: optional(objectOf({ ttl_30m_tokens: count, ttl_12h_tokens: count })),
  // LiteLLM's names.
  cache_creation_tokens: count,
  cache_creation_token_details: optional(readEphemeralWrites),
});
const readResponsesUsage = objectOf({
  input_tokens: count,
  output_tokens: count,
  input_tokens_details: optional(readInputDetails),
});
const readChatUsage = objectOf({
  prompt_tokens: count,
  completion_tokens: count,
  prompt_tokens_details: optional(readInputDetails),
  // Where compatible APIs put the read: DeepSeek, Moonshot and Together, Mistral, Writer.
  prompt_cache_hit_tokens: count,
  cached_tokens: count,
  num_cached_tokens: count,
  prompt_token_details: optional(readInputDetails),
});

const NORMALISERS: Record<UsageFormat, (reported: unknown) => Usage> = {
  anthropic: fromAnthropic,
  "openai-chat": fromChat,
  "openai-responses": fromResponses,
};

/** Map a provider's usage object to disjoint counts. Throws a `FieldError` on a bad count. */
export function normaliseUsage(format: UsageFormat, reported: unknown): Usage {
  const usage = NORMALISERS[format](reported);
  checkSums(usage);
  return usage;
}

export function totalInput({ uncached = 0, cache_read = 0, cache_write = 0 }: Usage): number {
  return uncached + cache_read + cache_write;
}

export function checkSums({ uncached = 0, cache_read = 0, cache_write = 0, output = 0 }: Usage): void {
  if (Math.max(uncached, cache_read, cache_write, output) >= COUNT_LIMIT) {
    throw new FieldError("usage", "adds up to a count of 2^31 or more");
  }
}

/** The sum of two usages. */
export function combined(usage: Usage, other: Usage): Usage {
  const split: Split = { ...usage.cache_write_by_ttl };
  for (const [ttl, tokens] of Object.entries(other.cache_write_by_ttl ?? {})) split[ttl] = sum(split[ttl], tokens);
  return fromExclusive(
    sum(usage.uncached, other.uncached),
    sum(usage.cache_read, other.cache_read),
    sum(usage.cache_write, other.cache_write),
    sum(usage.output, other.output),
    split,
  );
}

/** The counts of one iteration, or the top-level ones of a whole call. */
export function anthropicCounts(counts: AnthropicIteration | AnthropicUsage): Usage {
  const { input_tokens, cache_read_input_tokens, cache_creation_input_tokens, output_tokens } = counts;
  const split = ephemeralSplit(counts.cache_creation);
  return fromExclusive(input_tokens, cache_read_input_tokens, cache_creation_input_tokens, output_tokens, split);
}

function fromAnthropic(reported: unknown): Usage {
  const usage = readAnthropicUsage(reported, "usage");
  // Compaction is billed but missing from the top-level counts. Advisor turns are another model's.
  const compactions = (usage.iterations ?? []).filter((iteration) => iteration.type === "compaction");
  return [usage, ...compactions].map(anthropicCounts).reduce(combined);
}

function fromResponses(reported: unknown): Usage {
  const usage = readResponsesUsage(reported, "usage");
  const details = usage.input_tokens_details;
  return fromInclusive(
    usage.input_tokens,
    details?.cached_tokens,
    details?.cache_write_tokens,
    usage.output_tokens,
    openaiSplit(details),
  );
}

function fromChat(reported: unknown): Usage {
  const usage = readChatUsage(reported, "usage");
  const details = usage.prompt_tokens_details ?? usage.prompt_token_details;
  const reads = [details?.cached_tokens, usage.prompt_cache_hit_tokens, usage.cached_tokens, usage.num_cached_tokens];
  // Gateways zero the names that they do not use.
  const read = reads.find(Boolean) ?? reads.find((tokens) => tokens === 0);
  return fromInclusive(
    usage.prompt_tokens,
    read,
    details?.cache_write_tokens,
    usage.completion_tokens,
    openaiSplit(details),
  );
}

function ephemeralSplit(writes: ReturnType<typeof readEphemeralWrites> | null | undefined): Split {
  return {
    [FIVE_MINUTES]: writes?.ephemeral_5m_input_tokens,
    [HALF_HOUR]: writes?.ephemeral_30m_input_tokens,
    [HOUR]: writes?.ephemeral_1h_input_tokens,
    [TWELVE_HOURS]: writes?.ephemeral_12h_input_tokens,
  };
}

function openaiSplit(details: ReturnType<typeof readInputDetails> | null): Split {
  const writes = details?.cache_write_tokens_details;
  if (writes) return { [HALF_HOUR]: writes.ttl_30m_tokens, [TWELVE_HOURS]: writes.ttl_12h_tokens };
  return ephemeralSplit(details?.cache_creation_token_details);
}

/** From an input count that leaves out the read and the write. If `split` exceeds the write, the longest TTL is cut. */
function fromExclusive(uncached: Count, read: Count, statedWrite: Count, output: Count, split: Split): Usage {
  const write = statedWrite ?? sum(...Object.values(split));
  const usage: Usage = {};
  if (isReported(uncached)) usage.uncached = uncached;
  if (isReported(read)) usage.cache_read = read;
  if (isReported(write)) usage.cache_write = write;
  if (isReported(output)) usage.output = output;
  let room = write ?? 0;
  for (const [ttl, tokens] of Object.entries(split)) {
    const share = Math.min(tokens ?? 0, room);
    if (share === 0) continue;
    usage.cache_write_by_ttl ??= {};
    usage.cache_write_by_ttl[ttl] = share;
    room -= share;
  }
  return usage;
}

/** From an input total that contains the read and the write. If they exceed it, the write is cut first. */
function fromInclusive(total: Count, statedRead: Count, statedWrite: Count, output: Count, split: Split): Usage {
  if (!isReported(total)) return fromExclusive(null, statedRead, statedWrite, output, split);
  const read = statedRead && Math.min(statedRead, total);
  const unread = total - (read ?? 0);
  const wholeWrite = statedWrite ?? sum(...Object.values(split));
  const write = wholeWrite && Math.min(wholeWrite, unread);
  return fromExclusive(unread - (write ?? 0), read, write, output, split);
}

function isReported(tokens: Count): tokens is number {
  return typeof tokens === "number";
}

/** Null if no count was reported. */
function sum(...counts: Count[]): number | null {
  const reported = counts.filter(isReported);
  return reported.length > 0 ? reported.reduce((total, tokens) => total + tokens) : null;
}
