/** What to tell a caller whose own markers will not work as they did without holacache. */

import type { Decision } from "../rules/decision.js";
import type { Marker } from "./positions.js";

/** A warning if the tag keeps calls from sharing a prefix that the caller marked. */
export function aboutTag(decision: Decision, callersMarkers: readonly Marker[], firstTurn: number): string | null {
  const group = decision.strategy === "within_run" ? "run" : decision.sharing;
  if (group === "workspace") return null;
  let parted = callersMarkers;
  let fix = "If they may share the tools and instructions, set share_instructions to true in the policy.";
  if (decision.share_instructions) {
    parted = parted.filter((marker) => marker.piece >= firstTurn);
    fix = "They do share the tools and instructions, so move any text that they have in common there.";
  }
  if (parted.length === 0) return null;
  const effect = `the policy's tag keeps each ${group} apart, so each pays to write again a prefix that you marked`;
  return `${effect} for caching. ${fix}`;
}

/** A warning if the caller asks for another TTL than the policy does. */
export function aboutTtl(decision: Decision, callersTtls: readonly number[], policyTtl: number | null): string | null {
  const otherTtls = callersTtls.filter((ttl) => ttl !== policyTtl);
  if (policyTtl === null || otherTtls.length === 0) return null;
  const asked = Math.max(...otherTtls);
  const difference = `your request asks for a TTL of ${asked} seconds, and the policy for ${policyTtl}.`;
  if (decision.caller_markers === "replace") {
    return `${difference} The policy's applies, because caller_markers is replace.`;
  }
  return `${difference} Your markers keep their own. To use the policy's, set caller_markers to replace.`;
}
