/** How large a prompt's pieces are, and where its stable part ends. */

import { isTooShort } from "../rules/gates.js";
import { markedTexts } from "../sensitive/memory.js";
import { canonicalJson } from "../wire/canonical.js";
import { Fields, unspell } from "../wire/values.js";
import type { Chain } from "./chain.js";
import type { Dialect } from "./dialects/base.js";
import type { Hasher } from "./hasher.js";
import { after, at, isBefore, TAG_BLOCK, type Position } from "./positions.js";
import type { Piece, Prompt } from "./prompt.js";
import { BYTES_PER_TOKEN, countedBytes, hasUnknownSize } from "./sizes.js";

interface StablePart {
  /** The first block after the history. */
  readonly end: Position;
  /** The first piece of the user's current turn, and the first after it. */
  readonly turnStart: number;
  readonly turnStop: number;
}

/** Measures one prompt, and finds the blocks that may take a marker. */
export class Layout {
  readonly pieces: readonly Piece[];
  readonly parametersHash: string;
  /** The first block that is tainted or restricted. */
  readonly sensitive: Position | null;
  /** The first block that is not part of the stable prefix. */
  readonly end: Position;
  /** Whether sensitive data ends the prefix before the history does. */
  readonly cutShort: boolean;
  readonly prefixTokens: number;
  private readonly stable: StablePart;

  constructor(
    readonly dialect: Dialect,
    readonly prompt: Prompt,
    private readonly chain: Chain,
    hasher: Hasher,
    sensitiveTools: ReadonlySet<string> = new Set(),
  ) {
    this.pieces = prompt.pieces;
    const given = [...prompt.request.entries].filter(([name]) => dialect.parameters.includes(name));
    const parameters = canonicalJson(new Fields(new Map(given.filter(([, value]) => value !== null))));
    this.parametersHash = hasher.digestOf(parameters);
    // A parameter, such as a template's variable, may go anywhere in the prompt.
    const areMarked = markedTexts.occurIn(() => parameters, "setup", this.parametersHash);
    this.sensitive = areMarked ? at(0) : this.firstSensitive(sensitiveTools);

    this.stable = this.stablePart(this.pieces.length);
    this.end = earlier(this.stable.end, this.sensitive ?? this.stable.end);
    this.cutShort = isBefore(this.end, this.stable.end);
    this.prefixTokens = this.tokensBefore(this.end);
  }

  /** Every piece is a segment, but for the tools of a request that has none. */
  isSegment(number: number): boolean {
    return number > 0 || this.prompt.tools.blocks.length > 0;
  }

  isInCurrentTurn(number: number): boolean {
    return number >= this.stable.turnStart && number < this.stable.turnStop;
  }

  /** The estimated size of all that comes before this block. */
  tokensBefore({ piece, block }: Position): number {
    let size = this.chain.sizeBefore(piece);
    if (block > 0) {
      const { blocks } = this.prompt.piece(piece);
      if (block >= blocks.length) {
        size = this.chain.sizeBefore(piece + 1);
      } else {
        const earlierBlocks = blocks.slice(0, block);
        size += countedBytes(canonicalJson(earlierBlocks), earlierBlocks);
      }
    }
    return Math.floor(size / BYTES_PER_TOKEN);
  }

  /** Whether all that comes before this block is known to be under the minimum. An unknown size is not short. */
  isShortBefore(position: Position, minimum: number): boolean {
    if (!isTooShort(this.tokensBefore(position), minimum)) return false;
    if (this.dialect.namesTemplate(this.prompt.request)) return false;
    const wholePieces = this.pieces.slice(0, position.piece).map((piece) => piece.canonical);
    const blocks = this.pieces[position.piece]?.blocks.slice(0, position.block) ?? [];
    return !hasUnknownSize([wholePieces, blocks]);
  }

  /** Whether a marker on this block would cover too little. */
  isShortThrough(position: Position, minimum: number): boolean {
    if (position.piece === 0 && position.block !== TAG_BLOCK) {
      // The estimate alone decides whether the tools get the tag, and no marker of ours may come before the tag.
      return isTooShort(this.tokensBefore(after(position)), minimum);
    }
    return this.isShortBefore(after(position), minimum);
  }

  /** Whether tool results lie between the last block that can take a marker and `end`. */
  hasUnmarkableResults(end: Position): boolean {
    const last = this.lastMarkable(end);
    return this.pieces.slice(last ? last.piece + 1 : 0, end.piece).some((piece) => piece.kind === "results");
  }

  /** The last block that may take a marker of ours, before `limit` and within the stable prefix. */
  lastMarkable(limit: Position): Position | null {
    const end = earlier(limit, this.end);
    for (let number = Math.min(end.piece, this.pieces.length - 1); number >= 0; number -= 1) {
      const endsInstructions = number === this.prompt.firstTurn - 1 && number < end.piece;
      if (endsInstructions && this.tagMustHoldMarker()) return at(number, TAG_BLOCK);
      if (this.isInCurrentTurn(number)) continue;
      let count = this.prompt.piece(number).blocks.length;
      if (number === end.piece) count = Math.min(end.block, count);
      for (let index = count - 1; index >= 0; index -= 1) {
        if (this.dialect.canMarkAt(this.prompt, at(number, index))) return at(number, index);
      }
    }
    return null;
  }

  /** Where the stable prefix ended in the request that the latest reply answered. */
  endOneCallAgo(): Position {
    const turnsThroughReply = this.prompt.turns.findLastIndex((piece) => piece.kind === "reply") + 1;
    return this.stablePart(this.prompt.firstTurn + turnsThroughReply).end;
  }

  blocksBetween(first: Position, last: Position): number {
    const inWholePieces = this.pieces
      .slice(first.piece, last.piece)
      .reduce((sum, { blocks }) => sum + blocks.length, 0);
    // A marker on the tag counts as one on its piece's last block.
    const firstBlock = Math.min(first.block, this.prompt.piece(first.piece).blocks.length - 1);
    return inWholePieces + last.block - firstBlock;
  }

  private firstSensitive(tools: ReadonlySet<string>): Position | null {
    const result = this.firstResultOf(tools);
    const last = result?.piece ?? this.pieces.length - 1;
    for (let number = 0; number <= last; number += 1) {
      const text = this.markedTextIn(number);
      if (text) return earlier(text, result ?? text);
    }
    return result;
  }

  private markedTextIn(number: number): Position | null {
    const place = number < this.prompt.firstTurn ? "setup" : "turn";
    if (!markedTexts.occurIn(() => this.chain.encoded(number), place, this.chain.hmacThrough(number))) return null;
    const index = this.prompt.piece(number).blocks.findIndex((block) => markedTexts.occurAtAllIn(canonicalJson(block)));
    // In no block, it is on the message itself.
    return at(number, Math.max(index, 0));
  }

  private firstResultOf(tools: ReadonlySet<string>): Position | null {
    if (tools.size === 0) return null;
    for (const { position, tool } of this.dialect.toolResults(this.prompt)) {
      // A result whose call is no longer in the request may be of any tool.
      if (typeof tool !== "string" || tools.has(unspell(tool))) return position;
    }
    return null;
  }

  /**
   * Whether the instructions or, where there are none, the tools have no block that takes a marker.
   *
   * That is so of OpenAI's tools and `instructions`. A tag that follows them can hold the marker for them.
   */
  private tagMustHoldMarker(): boolean {
    const { system, tools } = this.prompt;
    if (system.length === 0 && !this.isSegment(0)) return false;
    const pieces = system.length > 0 ? system : [tools];
    return !pieces.some((piece) => piece.blocks.some((block) => this.dialect.canMark(piece, block)));
  }

  /**
   * Where the history ends among the first `count` pieces.
   *
   * It ends after the last tool results, if any follow the user's current turn, and otherwise before that turn.
   */
  private stablePart(count: number): StablePart {
    const { firstTurn } = this.prompt;
    const kindOf = (number: number) => this.prompt.piece(number).kind;
    let endOfResults: Position | undefined;
    let turnStop = count;
    while (turnStop > firstTurn && kindOf(turnStop - 1) !== "user") {
      turnStop -= 1;
      if (kindOf(turnStop) === "results") endOfResults ??= this.endOfResults(turnStop);
    }
    let turnStart = turnStop;
    while (turnStart > firstTurn && ["user", "note"].includes(kindOf(turnStart - 1))) turnStart -= 1;
    return { end: endOfResults ?? at(turnStart), turnStart, turnStop };
  }

  private endOfResults(number: number): Position {
    // Text after the results is the user's, and new.
    const index = this.prompt.piece(number).blocks.findIndex((block) => !this.dialect.isResult(block));
    return index < 0 ? at(number + 1) : at(number, index);
  }
}

function earlier(one: Position, other: Position): Position {
  return isBefore(other, one) ? other : one;
}
