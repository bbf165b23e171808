/** Why a call could not read what its session had cached. To the shared rule, it adds what no event shows. */

import { keyParts, type PlannedRequest, type Position, type Scope } from "../planning/index.js";
import { type Bundle, catalogOf } from "../rules/bundle.js";
import type { Decision } from "../rules/decision.js";
import { type Event, type InvalidationReason, outcomeOf } from "../rules/events.js";
import { calledModel, entryTtl, findLoss, type SessionCall } from "../rules/losses.js";
import { totalInput } from "../rules/usage.js";
import { writesByTtl } from "../rules/writes.js";

// These reach the provider only through the tag, so they matter only where a call had one.
const CAUSES_IN_THE_TAG = ["ttl", "authorization", "profile", "policy"] as const;
const CAUSES_OF_ANY_CALL = ["workspace", "parameters"] as const;

type Cause = (typeof CAUSES_IN_THE_TAG)[number] | (typeof CAUSES_OF_ANY_CALL)[number];

/** What is remembered of a session's last call, to plan the next call and to explain its loss. */
export interface Snapshot {
  time: number;
  /** By invalidation reason, the thing that changes. */
  causes: Record<Cause, string>;
  reuseKey: string | null;
  turnCount: number;
  lastTurnHash: string | undefined;
  toolsAsSent: string;
  /** Where its last marker was. */
  written: Position | null;
  /** Whether the session's tag has ever changed. */
  retagged: boolean;
  /** Only of a hit or a miss. */
  cached: SessionCall | null;
}

type Prefix = Omit<PlannedRequest, "body" | "requested">;

/** The call as it was sent. */
export function snapshotOf(planned: Prefix, bundle: Bundle, decision: Decision, scope: Scope, time: number): Snapshot {
  const parts = keyParts(bundle, decision, scope);
  const { ttl_seconds, ...settings } = parts.settings;
  return {
    time,
    causes: {
      workspace: bundle.workspace.id,
      ttl: JSON.stringify(ttl_seconds),
      authorization: JSON.stringify([parts.principal, parts.consents, parts.privacy_revision]),
      profile: JSON.stringify(parts.profile),
      // Under within_run, it is the policy that ends reuse with the run.
      policy: JSON.stringify([settings, parts.run]),
      parameters: planned.parametersHash,
    },
    reuseKey: planned.reuseKey,
    turnCount: Math.max(planned.hashes.length - planned.firstTurn, 0),
    lastTurnHash: planned.hashes.at(-1),
    toolsAsSent: planned.toolsAsSent,
    written: planned.hints.written,
    retagged: false,
    cached: null,
  };
}

/** What the provider holds after the call, and for how long. Null unless the call was a hit or a miss. */
export function cachedBy(
  event: Event,
  time: number,
  previous: Snapshot | undefined,
  decision: Decision,
  bundle: Bundle,
): SessionCall | null {
  const { usage } = event;
  if (!usage || !["hit", "miss"].includes(outcomeOf(event))) return null;
  const model = calledModel(catalogOf(bundle), decision.provider, decision.model);
  const askedTtl = event.ttl_seconds ?? null;
  const writes = writesByTtl(usage.cache_write, usage.cache_write_by_ttl, askedTtl);
  return {
    time,
    model,
    cacheRead: usage.cache_read,
    cacheWrite: usage.cache_write,
    totalInput: totalInput(usage),
    entryTtl: entryTtl(model, usage.cache_write, writes, askedTtl, previous?.cached?.entryTtl ?? null),
    reuseKey: event.reuse_key ?? null,
    segments: event.segments ?? [],
    firstReadTokens: event.first_read_tokens,
    heldTokens: event.held_tokens,
  };
}

/** For two calls of one session. Null where the provider's counts show no loss. */
export function reasonFor(previous: Snapshot, call: Snapshot, planned: Prefix): InvalidationReason | null {
  if (!previous.cached || !call.cached) return null;
  const possible: Cause[] = [...CAUSES_OF_ANY_CALL];
  if (previous.reuseKey || call.reuseKey) possible.push(...CAUSES_IN_THE_TAG);
  const causes: InvalidationReason[] = possible.filter((cause) => previous.causes[cause] !== call.causes[cause]);
  if (lastTurnChanged(previous, planned)) causes.push("history");
  if (toolsChangedAsSent(previous, call)) causes.push("tools");
  return findLoss(previous.cached, call.cached, causes)?.reason ?? null;
}

/** An event holds only the latest turns, so two events may have none in common. The client hashes them all. */
function lastTurnChanged({ turnCount, lastTurnHash }: Snapshot, planned: Prefix): boolean {
  return turnCount > 0 && planned.hashes[planned.firstTurn + turnCount - 1] !== lastTurnHash;
}

/** The segment's hash does not show the order of keys. */
function toolsChangedAsSent(previous: Snapshot, call: Snapshot): boolean {
  // A bypass sorts nothing, so the caller is not to blame.
  if (Boolean(previous.reuseKey) !== Boolean(call.reuseKey)) return false;
  return Boolean(previous.toolsAsSent && call.toolsAsSent) && previous.toolsAsSent !== call.toolsAsSent;
}
