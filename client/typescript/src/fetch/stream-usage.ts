/** A Chat Completions stream has usage only if it is asked for, except at OpenRouter. */

import type { Call } from "../calls/call.js";
import { isObject, type JsonObject } from "../json.js";
import type { RequestBody } from "../planning/index.js";
import type { BypassReason } from "../rules/events.js";

// The bypass reasons under which nothing is known of the provider, or the request has to stay as it is.
const UNTOUCHED: (BypassReason | null)[] = ["off", "policy_unavailable", "capability"];

/** The call's body, changed to ask for usage. Null where it needs no change, or may have none. */
export function askingForUsage({ api, provider, planned }: Call): RequestBody | null {
  const { body, bypassReason } = planned;
  if (api !== "openai-chat" || provider === "openrouter" || UNTOUCHED.includes(bypassReason)) return null;
  const options = body.field("stream_options") ?? {};
  if (body.field("stream") !== true || !isObject(options) || options.include_usage) return null;
  return body.withFields({ stream_options: { ...options, include_usage: true } });
}

/** Whether this is the chunk that `include_usage` adds. */
export function isUsageChunk({ usage, choices, error }: JsonObject): boolean {
  const hasChoices = Array.isArray(choices) && choices.length > 0;
  return Boolean(usage) && !hasChoices && !error;
}
