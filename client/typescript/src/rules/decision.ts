/** The resolver: from a bundle to whether, and how, one call may ask for caching. */

import { byCodePoint, type Json } from "../json.js";
import { catalogOf, type Bundle, type LiveConsent } from "./bundle.js";
import type { Capability } from "./capabilities.js";
import { acceptsRetention, liveConsents } from "./consents.js";
import type { PolicyTarget } from "./dimensions.js";
import type { BypassReason } from "./events.js";
import { closedGates, retentionOf, reusesNeeded, type GateInputs } from "./gates.js";
import { canRenew, horizonInForce, retentionWithRenewals } from "./keep-alive.js";
import { CAPABILITY_SOURCE, DEFAULT_SOURCE, mergeLayers, type MergedPolicy } from "./layers.js";
import type { Settings } from "./settings.js";

// Under these gates, leaving the request alone is not enough: the provider might cache it anyway.
const SUPPRESSING: BypassReason[] = ["disabled", "retention", "ambient", "reuse"];

/** The resolved settings for one agent, seat and model, and whether its calls may carry cache markers. */
export interface Decision extends PolicyTarget, Settings {
  ambient: boolean;
  paid_write: boolean;
  marker: string | null;
  max_breakpoints: number | null;
  retention_seconds: number | null;
  consent_ids: string[];
  policy_revision: number;
  privacy_revision: number;
  emit_markers: boolean;
  suppress_caching: boolean;
  bypass_reason: BypassReason | null;
  explanation: string;
  sources: Record<string, string>;
}

export interface ResolveOptions {
  now: Date;
  agent?: string | null;
  seat?: string | null;
  prefixTokens?: number | null;
  /** The agent's own policy documents. */
  local?: readonly Json[];
}

/** Merge the bundle's layers and any `local` documents, then apply the gates. Pure: `now` is its only clock. */
export function resolve(bundle: Bundle, providerName: string, model: string, options: ResolveOptions): Decision {
  const { now, agent = null, seat = null, prefixTokens = null, local } = options;
  const provider = providerName.toLowerCase();
  const target = { provider, model, agent, seat };
  const catalog = catalogOf(bundle);
  const capability = catalog.find(provider, model);
  const merged = mergeLayers(target, catalog, bundle.tenant_policy, bundle.workspace_policy, local);
  if (capability) fillFromCapability(merged, capability);
  const { settings } = merged;

  const consents = consentsFor(bundle, provider, model, now);
  const inputs: GateInputs = {
    capability,
    mode: settings.mode,
    ttl_seconds: settings.ttl_seconds,
    consent_limits: consents.map((consent) => consent.max_retention_seconds),
    is_ambient: merged.ambientSource !== null,
    paid_write: merged.paidWrite,
    expected_reuses: settings.expected_reuses,
    prefix_tokens: prefixTokens,
    min_prefix_tokens: settings.min_prefix_tokens,
  };
  const gates = closedGates(inputs);
  const bypassReason = gates[0] ?? null;
  const retention = retentionOf(inputs);
  const covering = consents.filter((consent) => acceptsRetention(consent.max_retention_seconds, retention));
  let explanation = explain(bypassReason, merged, inputs);
  const askedHorizon = bypassReason === null ? settings.keep_alive_seconds : 0;
  const horizon = horizonInForce(askedHorizon, inputs);
  if (horizon !== askedHorizon) explanation += ` ${explainNoRenewals(askedHorizon, inputs)}`;

  return {
    // Field by field: spreading the target and the settings made a decision several times slower.
    provider,
    model,
    agent,
    seat,
    mode: settings.mode,
    // A copy, since the layer's own list belongs to the bundle.
    breakpoints: [...settings.breakpoints],
    ttl_seconds: settings.ttl_seconds,
    min_prefix_tokens: settings.min_prefix_tokens,
    expected_reuses: settings.expected_reuses,
    strategy: settings.strategy,
    sharing: settings.sharing,
    share_instructions: settings.share_instructions,
    caller_markers: settings.caller_markers,
    keep_alive_seconds: horizon,
    ambient: inputs.is_ambient,
    paid_write: inputs.paid_write,
    marker: capability?.marker ?? null,
    max_breakpoints: capability?.max_breakpoints ?? null,
    retention_seconds: retention,
    consent_ids: covering.map((consent) => consent.id).sort(byCodePoint),
    policy_revision: bundle.revision,
    privacy_revision: bundle.privacy_revision,
    emit_markers: bypassReason === null,
    suppress_caching: mustSuppress(gates),
    bypass_reason: bypassReason,
    explanation,
    sources: Object.assign(merged.sources, { ambient: merged.ambientSource ?? DEFAULT_SOURCE }),
  };
}

/** The bundle's live consents for a model, whatever retention they allow. */
export function consentsFor(bundle: Bundle, provider: string, model: string, now: Date): LiveConsent[] {
  return liveConsents(bundle.consents, catalogOf(bundle), { workspace: bundle.workspace.slug, provider, model }, now);
}

/** The model's default TTL and its minimum prefix apply where the policy sets none, or one that cannot be used. */
function fillFromCapability(merged: MergedPolicy, capability: Capability): void {
  const { settings, sources } = merged;
  if (settings.ttl_seconds === null || capability.ttl_seconds.length === 0) {
    settings.ttl_seconds = capability.default_ttl_seconds;
    sources.ttl_seconds = CAPABILITY_SOURCE;
  }
  if (settings.min_prefix_tokens === null || settings.min_prefix_tokens < capability.min_prefix_tokens) {
    settings.min_prefix_tokens = capability.min_prefix_tokens;
    sources.min_prefix_tokens = CAPABILITY_SOURCE;
  }
  merged.paidWrite ||= capability.paid_write;
}

function mustSuppress(gates: BypassReason[]): boolean {
  // Off leaves the request untouched. Only the guard for ambient agents overrides that.
  if (gates.includes("off")) return gates.includes("ambient");
  return gates.some((gate) => SUPPRESSING.includes(gate));
}

function breakpointsProblem({ mode, breakpoints }: Settings, most: number | null | undefined): string | null {
  if (mode !== "expert" || !most) return null;
  if (breakpoints.length === 0) return "no layer names any breakpoints";
  if (breakpoints.length > most) return `the model takes at most ${most} breakpoints`;
  return null;
}

/** A sentence on why the first closed gate is closed, or why none is. */
function explain(gate: BypassReason | null, merged: MergedPolicy, inputs: GateInputs): string {
  const { sources } = merged;
  const { capability } = inputs;
  if (gate === null) {
    const problem = breakpointsProblem(merged.settings, capability?.max_breakpoints);
    if (problem) return `${sources.mode} sets the mode to expert, but ${problem}, so calls are bypassed.`;
    return `${sources.mode} sets the mode to ${inputs.mode}, and a live consent covers it.`;
  }
  if (gate === "off") return explainOff(merged);
  if (gate === "disabled") return `${sources.mode} asks the provider not to cache.`;
  if (capability === null) return "The model is not in the catalog. Add a row or an alias for it.";
  switch (gate) {
    case "capability":
      return "The model cannot cache.";
    case "retention":
      return explainRetention(inputs);
    case "ttl": {
      const chosen = `${sources.ttl_seconds} sets a TTL of ${inputs.ttl_seconds} seconds`;
      return `${chosen}, and the model takes only ${capability.ttl_seconds.join(", ")}.`;
    }
    case "ambient":
      return `${merged.ambientSource} makes the agent ambient, and writes cost a premium on this model.`;
    case "reuse": {
      const expected = `${sources.expected_reuses} expects ${inputs.expected_reuses} reuses`;
      return `${expected}, and a write pays off from ${reusesNeeded(inputs)}.`;
    }
    default:
      return `The stable prefix is below the minimum of ${inputs.min_prefix_tokens} tokens.`;
  }
}

function explainOff({ unreadableAt, sources }: MergedPolicy): string {
  if (unreadableAt) return `${unreadableAt} holds a value that this version does not know, so caching is off.`;
  if (sources.mode === DEFAULT_SOURCE) return "No policy turns caching on. Set the mode to automatic.";
  return `${sources.mode} turns caching off.`;
}

function explainRetention(inputs: GateInputs): string {
  const retention = retentionOf(inputs);
  if (retention === null) {
    return "How long the provider keeps a prefix is not known, so only a consent with no limit would cover it.";
  }
  if (inputs.consent_limits.length === 0) {
    return `No live consent covers this model. Grant one for at least ${retention} seconds.`;
  }
  const longest = Math.max(...inputs.consent_limits.map((limit) => limit ?? 0));
  return `The provider may keep a prefix for ${retention} seconds, and the longest live consent allows ${longest}.`;
}

function explainNoRenewals(horizon: number, inputs: GateInputs): string {
  if (!canRenew(inputs.capability)) return "The model's entries cannot be kept alive.";
  const needed = retentionWithRenewals(retentionOf(inputs), horizon);
  return `Entries are not kept alive, since that needs one consent for ${needed} seconds.`;
}
