/**
 * What a call lost of the tokens that its session's previous call had cached, and why.
 * `client/cases/losses.json` has the cases. The server finds the losses between sessions.
 */

import { canCache, type Capabilities, type Capability } from "./capabilities.js";
import type { InvalidationReason } from "./events.js";
import { firstChangedSegment, type Segment } from "./segments.js";

// For a model that is not in the catalog. It is OpenAI's minimum, and that of most Claude models.
const USUAL_MIN_PREFIX = 1024;

// Of several causes, the first is blamed. A new model brings other settings, and a new TTL may need another consent.
const BLAME_ORDER: InvalidationReason[] = [
  "schema",
  "workspace",
  "model",
  "ttl",
  "authorization",
  "profile",
  "policy",
  "tools",
  "instructions",
  "history",
  "parameters",
  "expired",
];

/** The model of a call, and what the catalog knows of it. */
export interface CalledModel {
  provider: string;
  /** The id as the call gave it. */
  name: string;
  /** The same for all of the model's names, such as its dated ids. */
  identity: string;
  capability: Capability | null;
}

/** What the comparison needs to know of a hit or a miss. */
export interface SessionCall {
  /** Seconds since 1970. */
  time: number;
  model: CalledModel;
  cacheRead: number | null | undefined;
  cacheWrite: number | null | undefined;
  totalInput: number;
  /** From `entryTtl`. */
  entryTtl: number | null;
  reuseKey: string | null;
  segments: readonly Segment[];
  /** The event's fields of these names. A call has them if its counts are sums over several iterations. */
  firstReadTokens?: number | null;
  heldTokens?: number | null;
}

export interface Loss {
  tokens: number;
  reason: InvalidationReason;
}

export function calledModel(catalog: Capabilities, provider: string, name: string): CalledModel {
  return { provider, name, identity: catalog.identity(provider, name), capability: catalog.find(provider, name) };
}

/**
 * Null if the call read all that the previous one left in the cache.
 * `senderCauses` are changes that no event shows, such as a new profile.
 */
export function findLoss(
  previous: SessionCall,
  call: SessionCall,
  senderCauses: Iterable<InvalidationReason> = [],
): Loss | null {
  const tokens = lostTokens(previous, call);
  if (tokens <= 0) return null;
  const causes = new Set([...senderCauses, ...visibleCauses(previous, call)]);
  const reason = BLAME_ORDER.find((cause) => causes.has(cause));
  if (reason) return { tokens, reason };
  // It is the same model to the provider, but the id as given is part of the reuse key, and so of the tag.
  const wasRenamed = call.model.name !== previous.model.name && call.reuseKey !== previous.reuseKey;
  return { tokens, reason: wasRenamed ? "model" : "unexplained" };
}

/** How long the session's cache entry lives after this call. `writes` is from `writesByTtl`. */
export function entryTtl(
  model: CalledModel,
  cacheWrite: number | null | undefined,
  writes: ReadonlyMap<number, number>,
  askedTtl: number | null,
  previousTtl: number | null,
): number | null {
  const onlyRead = !cacheWrite && !hidesWrites(model, cacheWrite);
  // A read renews the entry, at the TTL that it was written with.
  if (onlyRead && previousTtl) return previousTtl;
  // Of several TTLs, the shortest is the first to lose tokens.
  const statedTtl = writes.size > 0 ? Math.min(...writes.keys()) : askedTtl;
  return statedTtl || (model.capability?.default_ttl_seconds ?? null);
}

/** How many tokens the provider holds after the call. */
export function heldTokens(call: SessionCall): number {
  const counted = (call.cacheRead ?? 0) + (call.cacheWrite ?? 0);
  return call.heldTokens ?? (hidesWrites(call.model, call.cacheWrite) ? call.totalInput : counted);
}

/** The invalidation reason for a prompt that changed at this segment. */
function reasonForSegment(segmentId: string): InvalidationReason {
  if (segmentId === "tools") return "tools";
  return segmentId.startsWith("system") ? "instructions" : "history";
}

/** Zero or less if nothing was lost. */
function lostTokens(previous: SessionCall, call: SessionCall): number {
  const shortfall = heldTokens(previous) - (call.firstReadTokens ?? call.cacheRead ?? 0);
  if (!hidesWrites(previous.model, previous.cacheWrite)) return shortfall;
  // Such a provider caches in blocks, so the end of a prompt may never have been stored.
  const smallestLoss = previous.model.capability?.min_prefix_tokens ?? USUAL_MIN_PREFIX;
  return shortfall < smallestLoss ? 0 : shortfall;
}

/** Whether the provider cached the whole input although it reported no write. */
function hidesWrites({ capability }: CalledModel, cacheWrite: number | null | undefined): boolean {
  if (cacheWrite) return false;
  const isUnreported = cacheWrite !== 0;
  if (capability === null) return isUnreported;
  // It caches only up to a marker, so nothing but its own counts says how much that was.
  if (capability.caching === "explicit" || !canCache(capability)) return false;
  // One that charges for writes counts them, so a zero is true. A gateway may have left the count out.
  return !capability.paid_write || isUnreported;
}

/** The causes that two events show by themselves. */
function visibleCauses(previous: SessionCall, call: SessionCall): InvalidationReason[] {
  const causes: InvalidationReason[] = [];
  if (call.model.provider !== previous.model.provider || call.model.identity !== previous.model.identity)
    causes.push("model");
  const changedSegment = firstChangedSegment(previous.segments, call.segments);
  if (changedSegment) causes.push(reasonForSegment(changedSegment));
  if (previous.entryTtl && call.time - previous.time > previous.entryTtl) causes.push("expired");
  return causes;
}
