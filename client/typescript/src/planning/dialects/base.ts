/** What all request dialects do alike. */

/* eslint @typescript-eslint/no-unused-vars: ["error", { args: "none" }] -- Defaults name what overrides use. */

import type { Capability } from "../../rules/capabilities.js";
import { canonicalJson } from "../../wire/canonical.js";
import { asFields, asSpelled, bySpelledCodePoint, Fields, isEmpty, isList, type Value } from "../../wire/values.js";
import { at, inPrefixOrder, isAmong, TAG_BLOCK, WHOLE_REQUEST, type Marker, type Position } from "../positions.js";
import { itemAt, type Edits, type NestedMarkers, type Piece, type Prompt, type ToolResult } from "../prompt.js";
import { FIVE_MINUTES, ttlOf, withTtl } from "./ttls.js";

// White space as Python knows it, in its JSON spelling. Matched one at a time, since there may be any amount.
const WHITE_SPACE = /[ \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]|\\[fnrt]|\\u00(?:0b|1[c-f])/y;

/** The parts of a request that a plan changed. One that is missing has not changed. */
export interface Parts {
  tools?: Value[];
  system?: Value[];
  turns?: Value[];
}

/** Reads one API's requests into a `Prompt`, and writes `Edits` back. The defaults are Anthropic's. */
export abstract class Dialect {
  /** The values of a capability's `marker` under which this API takes markers. */
  protected abstract readonly markerStyles: readonly string[];
  /** The field of a block that holds a marker. */
  protected abstract readonly markerField: string;
  /** How many blocks a marker searches for an earlier entry, itself included. */
  abstract readonly lookback: number;
  /** Whether a marker with a longer TTL must come before those with shorter ones. */
  abstract readonly ordersTtls: boolean;
  /** The fields, besides the prompt, whose change loses the cache. */
  abstract readonly parameters: readonly string[];
  protected readonly style: string;

  constructor(readonly capability: Capability | null) {
    this.style = capability?.marker ?? "none";
  }

  /** Whether this model takes markers through this API. */
  get takesMarkers(): boolean {
    return this.markerStyles.includes(this.style) && Boolean(this.capability?.max_breakpoints);
  }

  /** Whether the provider caches even a request that has no markers. */
  get cachesImplicitly(): boolean {
    return this.capability?.caching === "implicit" || this.capability?.caching === "both";
  }

  abstract read(request: Fields): Prompt;

  /** The request with the instructions and turns that changed. */
  protected abstract assemble(request: Fields, parts: Parts): Fields;

  protected abstract toolName(tool: Fields): Value;

  /** The tool with the tag in its description, or null if it has no description to hold the tag. */
  abstract taggedTool(tool: Fields, tag: string): Fields | null;

  /** Each result of a tool, in prefix order. */
  abstract toolResults(prompt: Prompt): Iterable<ToolResult>;

  /** Whether the provider takes a marker on this block. */
  abstract canMark(piece: Piece, block: Fields): boolean;

  /** As `canMark`, for a dialect in which that also depends on the blocks before. */
  canMarkAt(prompt: Prompt, position: Position): boolean {
    return this.canMark(prompt.piece(position.piece), prompt.block(position));
  }

  /** Whether the provider can add a marker of its own at the end. With `overrides`, the caller has no say. */
  marksTailItself(_request: Fields, _overrides: boolean): boolean {
    return false;
  }

  /** Whether the prompt starts with a template that the provider has stored. */
  namesTemplate(_request: Fields): boolean {
    return false;
  }

  /** The TTLs that the caller asks for in a field that is no marker. */
  ttlsByOption(_request: Fields): number[] {
    return [];
  }

  /** Whether a block of a `results` turn is a tool's result, and not the user's words after them. */
  isResult(_block: Fields): boolean {
    return true;
  }

  /** Whether the request continues a prompt that the provider has stored. */
  continuesStoredPrompt(_request: Fields): boolean {
    return false;
  }

  /** Whether a field that is no marker asks for caching. */
  asksByOption(_request: Fields): boolean {
    return false;
  }

  /** The TTL of our markers, given the policy's. */
  ttlToAsk(ttlSeconds: number | null): number | null {
    return ttlSeconds;
  }

  /** Why this API cannot take the TTL, or null if it can. */
  ttlProblem(_ttlSeconds: number | null): string | null {
    return null;
  }

  /** A request that has no markers, with the provider told to cache nothing. */
  switchedOff(request: Fields, _model: string): Fields {
    return request;
  }

  protected textBlock(text: Value): Fields {
    return Fields.of({ type: "text", text });
  }

  /** The blocks of a message's content, in which a string is one block of text. */
  protected blocksOf(content: Value): readonly Value[] {
    if (typeof content === "string") return [this.textBlock(content)];
    if (isList(content)) return content;
    throw new TypeError("expected a string or a list of blocks");
  }

  /** A marker of ours. */
  protected marker(_request: Fields, ttlSeconds: number | null): Fields {
    return withTtl(Fields.of({ type: "ephemeral" }), ttlSeconds, FIVE_MINUTES);
  }

  protected markerTtl(_request: Fields, marker: Value): number {
    return ttlOf(marker, FIVE_MINUTES);
  }

  /** The caller's marker on the request as a whole, or null. */
  protected requestMarker(request: Fields): Value {
    return request.filled("cache_control");
  }

  /** What to add to the instructions for a tag, with a marker on it if one is given. */
  protected tagItem(_prompt: Prompt, tag: string, marker?: Fields): Fields {
    const block = this.textBlock(tag);
    return marker ? block.with(this.markerField, marker) : block;
  }

  /** The request with the cache options at its top level edited. */
  protected withOptions(request: Fields, edits: Edits): Fields {
    return isAmong(WHOLE_REQUEST, edits.removed) ? request.without("cache_control") : request;
  }

  /** The markers that the caller set, in prefix order. Those inside a block come before the block's own. */
  callerMarkers(prompt: Prompt): Marker[] {
    const found: Marker[] = [];
    const add = (position: Position, marker: Value) =>
      found.push({ ...position, ttl: this.markerTtl(prompt.request, marker) });
    prompt.pieces.forEach((piece, number) => {
      piece.nested?.forEach(({ markers }, index) => markers.forEach((marker) => add(at(number, index), marker)));
      piece.markers?.forEach((marker, index) => add(at(number, index), marker));
    });
    const onRequest = this.requestMarker(prompt.request);
    if (onRequest !== null) add(WHOLE_REQUEST, onRequest);
    return found.sort(inPrefixOrder);
  }

  /**
   * The prompt with its tools sorted by name.
   *
   * A marker among the tools stays at its place in the list, so that it covers as many tools as it did.
   */
  inCanonicalOrder(prompt: Prompt): Prompt {
    const given = prompt.tools;
    const nameOf = (tool: Fields) => asSpelled(this.toolName(tool) ?? "");
    const blocks = given.blocks.toSorted((one, other) => bySpelledCodePoint(nameOf(one), nameOf(other)));
    const placeOf = (index: number) => {
      const definition = canonicalJson(itemAt(given.blocks, index));
      return blocks.findIndex((tool) => canonicalJson(tool).equals(definition));
    };
    const markers = new Map<number, Value>();
    given.markers?.forEach((marker, index) => {
      const markable = blocks.findLastIndex((tool, place) => place <= index && this.canMark(given, tool));
      markers.set(markable < 0 ? placeOf(index) : markable, marker);
    });
    // Gateways let a caller mark a tool in ways that holacache never does, and such a marker follows its tool.
    const nested = new Map<number, NestedMarkers>();
    given.nested?.forEach((marked, index) => nested.set(placeOf(index), marked));
    return prompt.withTools({ kind: "tools", source: null, canonical: blocks, blocks, markers, nested });
  }

  /** The request with the edits made. What they do not touch is shared with the original. */
  write(prompt: Prompt, edits: Edits): Fields {
    let request = this.withOptions(prompt.request, edits);
    const marker = this.marker(request, edits.ttlSeconds);
    const onBlocks = [...edits.removed, ...edits.added].filter((position) => position.block !== TAG_BLOCK);
    const touched = new Set(onBlocks.map((position) => position.piece));
    if (prompt.tools.source === null && prompt.tools.blocks.length > 0) touched.add(0);

    const isTouched = (pieces: readonly Piece[], first: number) => pieces.some((_, n) => touched.has(first + n));
    const written = (pieces: readonly Piece[], first: number) =>
      pieces.flatMap((piece, n) =>
        touched.has(first + n) ? this.rewritten(piece, first + n, edits, marker) : (piece.source ?? []),
      );

    if (touched.has(0)) request = request.with("tools", written([prompt.tools], 0));
    const parts: Parts = {};
    if (edits.firstTag || edits.secondTag || isTouched(prompt.system, 1)) {
      parts.system = written(prompt.system, 1);
      const tagMarker = edits.added.some((position) => position.block === TAG_BLOCK) ? marker : undefined;
      if (edits.firstTag) parts.system.unshift(this.tagItem(prompt, edits.firstTag, tagMarker));
      if (edits.secondTag) parts.system.push(this.tagItem(prompt, edits.secondTag));
    }
    if (isTouched(prompt.turns, prompt.firstTurn)) parts.turns = written(prompt.turns, prompt.firstTurn);
    return this.assemble(request, parts);
  }

  /** One piece with the edits made: its blocks or, if it is a message, that message. */
  private rewritten(piece: Piece, number: number, edits: Edits, ourMarker: Fields): Value[] {
    const blocks = this.editedBlocks(piece, number, edits, ourMarker);
    if (!(piece.canonical instanceof Fields)) return blocks;
    if (!piece.field) return [piece.canonical];
    return [piece.canonical.with(piece.field, blocks)];
  }

  /** The piece's blocks, with our markers, the caller's that stay, and the tool tag. */
  private editedBlocks(piece: Piece, number: number, edits: Edits, ourMarker: Fields): Fields[] {
    let unplacedTag = piece.kind === "tools" ? edits.toolTag : undefined;
    return piece.blocks.map((unmarked, index) => {
      let block = unmarked;
      let marker: Value = isAmong(at(number, index), edits.added) ? ourMarker : null;
      if (!isAmong(at(number, index), edits.removed)) {
        marker = piece.markers?.get(index) ?? marker;
        block = piece.nested?.get(index)?.block ?? block;
      }
      const tagged = unplacedTag && this.taggedTool(block, unplacedTag);
      if (tagged) {
        block = tagged;
        unplacedTag = undefined;
      }
      return marker === null ? block : block.with(this.markerField, marker);
    });
  }
}

export function withTaggedDescription(tool: Fields, tag: string): Fields {
  const description = tool.filled("description");
  return tool.with("description", description === null ? tag : `${tag} ${asSpelled(description)}`);
}

/** Whether the block has text other than white space. */
export function hasText(block: Fields): boolean {
  const text = block.get("text");
  if (typeof text !== "string") return !isEmpty(text);
  let blank = 0;
  WHITE_SPACE.lastIndex = 0;
  while (WHITE_SPACE.test(text)) blank = WHITE_SPACE.lastIndex;
  return blank < text.length;
}

/** The value of a field that every request of the API has. */
export function required(fields: Fields, name: string): Value {
  if (!fields.has(name)) throw new TypeError(`expected the field ${name}`);
  return fields.get(name);
}

/** The object in a field, which is empty if the field is. */
export function objectIn(fields: Fields, name: string): Fields {
  return asFields(fields.filled(name) ?? new Fields());
}

/** The `type` of a block or an item, which is empty if it has none. */
export function typeOf(block: Fields): string {
  const type = block.get("type");
  return typeof type === "string" ? type : "";
}
