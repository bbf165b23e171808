/** A provider's own diagnosis of a cache miss, as an invalidation reason. */

import { valueAt } from "../json.js";
import type { InvalidationReason } from "./events.js";

// Anthropic's `CacheMissReason` types and OpenAI's `prompt_cache_diagnostics.reason`. Other values name no change.
const REASONS = new Map<unknown, InvalidationReason>([
  ["model_changed", "model"],
  ["system_changed", "instructions"],
  ["tools_changed", "tools"],
  ["messages_changed", "history"],
  ["input_changed", "history"],
  ["context_compacted", "history"],
  ["text_format_changed", "parameters"],
  ["reasoning_effort_changed", "parameters"],
  ["verbosity_changed", "parameters"],
  ["service_tier_changed", "parameters"],
]);

/** The reason that a message from Claude, or a response from OpenAI, gives for its own miss. */
export function diagnosedReason(reply: unknown): InvalidationReason | null {
  const fromAnthropic = valueAt(reply, "diagnostics", "cache_miss_reason", "type");
  const fromOpenAI = valueAt(reply, "prompt_cache_diagnostics", "reason");
  return REASONS.get(fromAnthropic) ?? REASONS.get(fromOpenAI) ?? null;
}
