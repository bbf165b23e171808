/** The keep-alive that a decision allows. This client sends none, but its decisions are those of every client. */

import type { Capability } from "./capabilities.js";
import { acceptsRetention } from "./consents.js";
import { retentionOf, type GateInputs } from "./gates.js";

// The providers that serve OpenAI's Responses API with its cache options.
const RESPONSES_PROVIDERS = ["openai", "azure"];

/** Whether the model is served by Anthropic's Messages API or OpenAI's Responses, with a TTL that a read renews. */
export function canRenew(capability: Capability | null): boolean {
  if (!capability?.ttl_seconds.length) return false;
  if (capability.marker === "openai") return RESPONSES_PROVIDERS.includes(capability.provider);
  if (capability.marker === "bedrock-converse") return capability.model.includes("claude");
  return capability.marker === "anthropic";
}

/** What one consent must cover. Null if the retention is not known. */
export function retentionWithRenewals(retention: number | null, horizon: number): number | null {
  return retention === null ? null : retention + horizon;
}

/** The horizon that was asked for, or 0 if it cannot be had. */
export function horizonInForce(horizon: number, inputs: GateInputs): number {
  const needed = retentionWithRenewals(retentionOf(inputs), horizon);
  const isCovered = inputs.consent_limits.some((limit) => acceptsRetention(limit, needed));
  return isCovered && canRenew(inputs.capability) ? horizon : 0;
}
