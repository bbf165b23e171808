/** A decision as the client makes it: with its local layer, and with or without a lease. */

import type { JsonObject } from "../json.js";
import { type Bundle, BUNDLE_FORMAT } from "../rules/bundle.js";
import { type Decision, resolve } from "../rules/decision.js";
import type { PolicyTarget } from "../rules/dimensions.js";
import { DEFAULT_SOURCE } from "../rules/layers.js";

/** The bundle in hand, and whether its lease holds. */
export interface Policy {
  readonly bundle: Bundle | null;
  readonly isLeased: boolean;
}

// Lets a decision be resolved before any bundle has come.
const NO_BUNDLE: Bundle = {
  format: BUNDLE_FORMAT,
  event_version: 0,
  tenant: { id: "", slug: "" },
  workspace: { id: "", slug: "" },
  revision: 0,
  epoch: "",
  privacy_revision: 0,
  lease_seconds: 0,
  poll_seconds: 0,
  tenant_policy: {},
  workspace_policy: {},
  consents: [],
  capabilities: [],
  hashing_key: "",
};
const STRATEGIES = ["designed", "within_run"];

export function decide({ bundle, isLeased }: Policy, target: PolicyTarget, prefixTokens?: number | null): Decision {
  const { provider, model, agent, seat } = target;
  const options = { now: new Date(), agent, seat, prefixTokens };
  let decision = resolve(bundle ?? NO_BUNDLE, provider, model, options);
  const layer = localLayer(target, decision.sources.mode === DEFAULT_SOURCE);
  if (layer) decision = resolve(bundle ?? NO_BUNDLE, provider, model, { ...options, local: [layer] });
  if (isLeased) return decision;
  return {
    ...decision,
    emit_markers: false,
    keep_alive_seconds: 0,
    // With no bundle, nothing is known of consent.
    suppress_caching: bundle !== null && decision.suppress_caching,
    bypass_reason: "policy_unavailable",
    explanation: bundle ? "The server has not confirmed the policy within its lease." : "No policy has been fetched.",
  };
}

/** The policy document that the variable AGENT_CACHE_SEAT stands for, if it is set. An unknown value is off. */
function localLayer({ agent, seat }: PolicyTarget, modeIsUnset: boolean): JsonObject | null {
  if (agent === null || seat === null) return null;
  const variable = `${agent}_CACHE_${seat}`.toUpperCase().replace(/[^A-Z0-9]/gu, "_");
  const strategy = process.env[variable]?.trim().toLowerCase();
  if (!strategy) return null;
  let defaults: JsonObject = { mode: "off" };
  if (STRATEGIES.includes(strategy)) defaults = modeIsUnset ? { strategy, mode: "automatic" } : { strategy };
  return { agents: { [agent]: { defaults } } };
}
