/** How markers spell their TTLs. */

import { parseDuration, spellDuration } from "../../rules/durations.js";
import { COUNT_LIMIT } from "../../rules/usage.js";
import { Fields, unspell, type Value } from "../../wire/values.js";
import { jsonAsGiven } from "../../wire/writing.js";

/** The TTL of a marker that names none, at Anthropic. */
export const FIVE_MINUTES = 300;
/** OpenAI's default TTL, and the only one that Chat Completions and compaction take. */
export const HALF_HOUR = 1800;
// The longest TTL that an event can hold.
const ENDLESS_TTL = COUNT_LIMIT - 1;

/** The marker with a `ttl` field, unless the default TTL is the one wanted. */
export function withTtl(marker: Fields, ttlSeconds: number | null, defaultTtl: number): Fields {
  if (ttlSeconds === null || ttlSeconds === defaultTtl) return marker;
  return marker.with("ttl", spellDuration(ttlSeconds));
}

/** A marker's TTL in seconds. One that cannot be read counts as endless, so that no limited consent covers it. */
export function ttlOf(marker: Value, defaultTtl: number): number {
  const ttl = marker instanceof Fields ? marker.get("ttl") : null;
  if (ttl === null) return defaultTtl;
  return parseDuration(typeof ttl === "string" ? unspell(ttl) : jsonAsGiven(ttl)) ?? ENDLESS_TTL;
}
