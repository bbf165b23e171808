/** Segments: the hashed boundaries of a prompt, their order, and where two prompts first differ. */

import { COUNT_LIMIT } from "./usage.js";

// Enough for the tools, several blocks of instructions and the latest turns, while an event stays small.
export const MAX_SEGMENTS = 32;
const SEGMENT_ID = /^(?:(tools)|(system)(?:\.(\d{1,6}))?|turn\.(\d{1,6}))$/;

/** A boundary in the prompt. `hash` and `tokens` cover the whole prefix up to it. */
export interface Segment {
  id: string;
  hash: string;
  tokens?: number | null;
  marked?: boolean | null;
}

/** A number that sorts segment ids in prefix order, or null for what is no segment id. */
export function segmentPosition(segmentId: string): number | null {
  const parts = SEGMENT_ID.exec(segmentId);
  if (!parts) return null;
  const [, tools, system, block, turn] = parts;
  if (tools) return -1;
  // A bare `system` is the whole of the instructions, so it ends after every `system.N`.
  if (system) return Number(block ?? COUNT_LIMIT - 1);
  return COUNT_LIMIT + Number(turn);
}

/** The id of the segment at which a prompt stops matching the one before. A history that only grew is no change. */
export function firstChangedSegment(before: readonly Segment[], after: readonly Segment[]): string | null {
  const oldHashes = new Map(before.map((segment) => [segment.id, segment.hash]));
  for (const { id, hash } of after) {
    const oldHash = oldHashes.get(id) ?? hash;
    if (oldHash.toLowerCase() !== hash.toLowerCase()) return causeOfChange(before, after, id);
  }
  const oldEnd = before.at(-1)?.id;
  const newEnd = after.at(-1)?.id;
  const endInTurns = oldEnd?.startsWith("turn.") && newEnd?.startsWith("turn.");
  if (oldEnd && newEnd && endInTurns && inPrefixOrder(newEnd, oldEnd) < 0) return oldEnd;
  return null;
}

/** Hashes are chained, so a segment that was added or removed shows only in the next one that both prompts have. */
function causeOfChange(before: readonly Segment[], after: readonly Segment[], changedId: string): string {
  const unmatched = [
    ...unmatchedJustBefore(changedId, before, after),
    ...unmatchedJustBefore(changedId, after, before),
  ];
  return unmatched.sort(inPrefixOrder)[0] ?? changedId;
}

/** The ids that only this prompt has, between the last segment that matched and the changed one. */
function unmatchedJustBefore(changedId: string, segments: readonly Segment[], others: readonly Segment[]): string[] {
  const ids = segments.map((segment) => segment.id);
  const earlier = ids.slice(0, ids.indexOf(changedId));
  const lastMatched = earlier.findLastIndex((id) => others.some((other) => other.id === id));
  return earlier.slice(lastMatched + 1);
}

function inPrefixOrder(left: string, right: string): number {
  return (segmentPosition(left) ?? 0) - (segmentPosition(right) ?? 0);
}
