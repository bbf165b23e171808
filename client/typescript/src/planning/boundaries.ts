/** Where markers go. */

import type { BypassReason } from "../rules/events.js";
import type { Layout } from "./layout.js";
import { after, at, except, inPrefixOrder, isAmong, isBefore, TAG_BLOCK, WHOLE_REQUEST } from "./positions.js";
import type { Marker, Position } from "./positions.js";

// No model that takes markers has a longer context.
const LARGEST_PREFIX_TOKENS = 1_050_000;

/** The request cannot be marked as the policy asks, so caching is bypassed. The message is the explanation. */
export class Bypass extends Error {
  constructor(
    readonly reason: BypassReason,
    explanation: string,
  ) {
    super(explanation);
  }
}

/** The useful boundaries, the most useful first. `written` is the session's last entry, where that is known. */
export function automatic(layout: Layout, minimum: number, written: Position | null): Position[] {
  const tail = layout.lastMarkable(layout.end);
  if (tail === null) return [];
  const [firstEntry, secondEntry] = entriesOutOfReach(layout, tail, written);
  const endOfInstructions = layout.lastMarkable(at(layout.prompt.firstTurn));
  const endOfTools = layout.lastMarkable(at(1));
  const useful: Position[] = [];
  for (const position of [tail, firstEntry, endOfInstructions, secondEntry, endOfTools]) {
    if (position && !isAmong(position, useful) && !layout.isShortThrough(position, minimum)) useful.push(position);
  }
  return useful;
}

/** Where earlier calls left entries too far back for the tail's marker to find. Each needs a marker of its own. */
function entriesOutOfReach(layout: Layout, tail: Position, written: Position | null): Position[] {
  const entries = [written && layout.lastMarkable(after(written)), layout.lastMarkable(layout.endOneCallAgo())];
  return entries
    .filter((entry) => entry !== null)
    .filter((entry) => layout.blocksBetween(entry, tail) >= layout.dialect.lookback);
}

/** The boundaries that the policy names, the last first. Throws `Bypass` if any of them cannot be marked. */
export function expert(layout: Layout, segmentIds: readonly string[], limit: number): Position[] {
  if (segmentIds.length === 0) {
    throw new Bypass("breakpoints", "The mode is expert, and no layer names any breakpoints.");
  }
  const positions: Position[] = [];
  for (const segmentId of segmentIds) {
    const position = boundary(layout, segmentId);
    if (!isAmong(position, positions)) positions.push(position);
    if (positions.length > limit) {
      throw badBreakpoint(segmentId, `is one too many: there is room for ${limit}, beside any markers of the caller's`);
    }
  }
  return positions.sort(inPrefixOrder).reverse();
}

function badBreakpoint(segmentId: string, cause: string): Bypass {
  return new Bypass("breakpoints", `The breakpoint ${segmentId} ${cause}.`);
}

/** The index of the piece with this id, or -1. */
function pieceNamed(layout: Layout, segmentId: string): number {
  const { prompt } = layout;
  // The last part of the instructions is called `system`, and may also be named by its index.
  if (prompt.system.length > 0 && segmentId === `system.${prompt.system.length - 1}`) return prompt.system.length;
  return prompt.pieces.findIndex((_, number) => layout.isSegment(number) && prompt.segmentId(number) === segmentId);
}

/** Where the marker for this segment goes. */
function boundary(layout: Layout, segmentId: string): Position {
  const number = pieceNamed(layout, segmentId);
  if (number < 0) throw badBreakpoint(segmentId, "is unknown: the request has no such segment");
  if (layout.sensitive && number >= layout.sensitive.piece) {
    throw badBreakpoint(segmentId, "is unsafe: its prefix holds tainted or restricted data");
  }
  if (number >= layout.end.piece || layout.isInCurrentTurn(number)) {
    throw badBreakpoint(segmentId, "is outside the stable prefix: it is, or follows, the user's current turn");
  }
  const endOfPiece = at(number + 1);
  if (layout.tokensBefore(endOfPiece) > LARGEST_PREFIX_TOKENS) {
    const largest = LARGEST_PREFIX_TOKENS.toLocaleString("en");
    throw badBreakpoint(segmentId, `is oversized: its prefix is over ${largest} tokens`);
  }
  const position = layout.dialect.takesMarkers ? layout.lastMarkable(endOfPiece) : null;
  if (position?.piece === number) return position;
  throw badBreakpoint(segmentId, "is unsupported: this model or API takes no marker there");
}

/** Those of `wanted` that fit among the markers that the caller set. */
export function fitAmongCallers(
  layout: Layout,
  wanted: readonly Position[],
  kept: readonly Marker[],
  ttl: number,
  limit: number,
): Position[] {
  const taken: Position[] = [...kept];
  if (isAmong(WHOLE_REQUEST, kept) && layout.end.piece === layout.pieces.length) {
    // The provider puts that marker on the last block, which here is also the end of the stable prefix.
    taken.push(layout.lastMarkable(layout.end) ?? WHOLE_REQUEST);
  }
  const free = except(wanted, taken);
  const ordered = layout.dialect.ordersTtls ? kept : [];
  const followsShorter = (position: Position) => ordered.some((own) => own.ttl < ttl && isBefore(own, position));
  const precedesLonger = (position: Position) => ordered.some((own) => own.ttl > ttl && isBefore(position, own));
  // The tag comes before the instructions, although its position stands for their end.
  const isOnTakenTag = ({ piece, block }: Position) => block === TAG_BLOCK && taken.some((own) => own.piece === piece);
  if (free.some(followsShorter)) {
    const fix = "Give it the same TTL, or set caller_markers to replace.";
    throw new Bypass("ttl", `A marker of ${ttl} seconds cannot follow the caller's shorter one. ${fix}`);
  }
  const room = Math.max(limit - kept.length, 0);
  return free.filter((position) => !isOnTakenTag(position) && !precedesLonger(position)).slice(0, room);
}
