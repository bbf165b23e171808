/**
 * The newest Claude models tie each thinking block to the system prompt and tools that it was made under.
 *
 * A tag that comes, goes or changes in mid-conversation therefore gets a 400. Anthropic's remedy is to have the blocks
 * that no longer match dropped, so such a call is sent once more with that option.
 */

import type { RequestBody } from "../planning/index.js";

const BETA = "thinking-binding-controls-2026-08-01";

type Thinking = Record<string, unknown> | null | undefined;

/** Whether the refusal is of stale thinking blocks, in a request that leaves it to us to drop them. */
export function canBeMended(refusal: string, body: RequestBody): boolean {
  if (!refusal.includes("bound to a different conversation")) return false;
  const thinking = (body.field("thinking") as Thinking) ?? {};
  return !("block_binding" in thinking) && thinking.type !== "disabled";
}

export function droppingStaleBlocks(body: RequestBody): RequestBody {
  const thinking = (body.field("thinking") as Thinking) ?? { type: "adaptive" };
  return body.withFields({ thinking: { ...thinking, block_binding: { prefix_mismatch_behavior: "drop_block" } } });
}

/** The header that the option needs, beside the caller's own betas. */
export function betaHeader(headers: Headers): Record<string, string> {
  const betas = headers.get("anthropic-beta");
  return { "anthropic-beta": betas ? `${betas},${BETA}` : BETA };
}
