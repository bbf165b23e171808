/** The event: a closed record of one model call, with no free text. */

import type { Segment } from "./segments.js";
import type { Usage } from "./usage.js";

export type Status = "ok" | "failed" | "cancelled";
export type Outcome = "hit" | "miss" | "unknown" | "bypassed" | "failed" | "cancelled";
export type BypassReason =
  | "policy_unavailable"
  | "off"
  | "disabled"
  | "capability"
  | "retention"
  | "ttl"
  | "ambient"
  | "reuse"
  | "partition"
  | "sensitivity"
  | "breakpoints"
  | "size";
export type InvalidationReason =
  | "instructions"
  | "tools"
  | "profile"
  | "policy"
  | "model"
  | "workspace"
  | "authorization"
  | "schema"
  | "ttl"
  | "history"
  | "parameters"
  | "expired"
  | "unexplained";

/** One model call. To the server, a field that is null is one that was left out. */
export interface Event {
  id: string;
  /** An RFC 3339 time. */
  time: string;
  provider: string;
  model: string;
  agent?: string | null;
  seat?: string | null;
  run?: string | null;
  session?: string | null;
  status?: Status | null;
  source?: "client" | null;
  provider_request_id?: string | null;
  service_tier?: string | null;
  requested?: boolean | null;
  ttl_seconds?: number | null;
  prefix_tokens?: number | null;
  latency_ms?: number | null;
  policy_revision?: number | null;
  bypass_reason?: BypassReason | null;
  invalidation_reason?: InvalidationReason | null;
  principal?: string | null;
  reuse_key?: string | null;
  segments?: Segment[] | null;
  usage?: Usage | null;
  // `event-versions.ts` says from which version on a server takes each of the rest.
  inference_geo?: string | null;
  billed?: boolean | null;
  first_read_tokens?: number | null;
  held_tokens?: number | null;
  team?: string | null;
  user?: string | null;
  release?: string | null;
  can_keep_alive?: boolean | null;
}

export function outcomeOf({ status, usage, bypass_reason }: Event): Outcome {
  if (status === "failed" || status === "cancelled") return status;
  if (usage?.cache_read) return "hit";
  if (usage?.cache_write) return "miss";
  if (bypass_reason) return "bypassed";
  return usage?.cache_read === 0 ? "miss" : "unknown";
}
