/** The gates: each is a reason why a call may not ask for caching. `client/cases/gates.json` has the cases. */

import { canCache, listsTtl, retention, reusesToBreakEven, type Capability } from "./capabilities.js";
import { acceptsRetention } from "./consents.js";
import type { BypassReason } from "./events.js";

export interface GateInputs {
  capability: Capability | null;
  mode: string;
  ttl_seconds: number | null;
  /** The retention limit of each live consent for the model. */
  consent_limits: (number | null)[];
  is_ambient: boolean;
  paid_write: boolean;
  expected_reuses: number | null;
  prefix_tokens: number | null;
  min_prefix_tokens: number | null;
}

// In the order of `BypassReason`. The reasons that are missing here need the request, so the planner finds them.
const GATES: [BypassReason, (inputs: GateInputs) => boolean][] = [
  ["off", ({ mode }) => mode === "off"],
  ["disabled", ({ mode }) => mode === "disabled"],
  ["capability", ({ capability }) => capability === null || !canCache(capability)],
  ["retention", lacksConsent],
  ["ttl", ttlIsNotOffered],
  ["ambient", ({ is_ambient, paid_write }) => is_ambient && paid_write],
  ["reuse", hasTooFewReuses],
  ["size", ({ prefix_tokens, min_prefix_tokens }) => isTooShort(prefix_tokens, min_prefix_tokens)],
];

/** Every gate that stops the call. The first is its bypass reason. */
export function closedGates(inputs: GateInputs): BypassReason[] {
  return GATES.filter(([, isClosed]) => isClosed(inputs)).map(([reason]) => reason);
}

/** The size gate by itself, since it alone differs from one call of a seat to the next. */
export function isTooShort(prefixTokens: number | null, minPrefixTokens: number | null): boolean {
  return prefixTokens !== null && minPrefixTokens !== null && prefixTokens < minPrefixTokens;
}

/** How long the provider may keep a prefix, or null if that is not known. */
export function retentionOf({ capability, ttl_seconds }: GateInputs): number | null {
  return capability && retention(capability, ttl_seconds);
}

export function reusesNeeded({ capability, ttl_seconds }: GateInputs): number {
  return capability ? reusesToBreakEven(capability, ttl_seconds) : 1;
}

function lacksConsent(inputs: GateInputs): boolean {
  // Only the shipped catalog is trusted to say that a provider keeps nothing.
  const keepsNothing = inputs.capability?.caching === "none" && inputs.capability.origin === "shipped";
  return !keepsNothing && !inputs.consent_limits.some((limit) => acceptsRetention(limit, retentionOf(inputs)));
}

function ttlIsNotOffered({ capability, ttl_seconds }: GateInputs): boolean {
  return capability !== null && capability.ttl_seconds.length > 0 && !listsTtl(capability, ttl_seconds);
}

function hasTooFewReuses(inputs: GateInputs): boolean {
  return inputs.paid_write && inputs.expected_reuses !== null && inputs.expected_reuses < reusesNeeded(inputs);
}
