/** A request's prompt in a form that every dialect shares, and the edits that a plan makes to it. */

import type { Fields, Value } from "../wire/values.js";
import type { Position } from "./positions.js";

/** `results` is a turn of tool results, `reply` is the model's, and `note` is an instruction in mid-conversation. */
export type Kind = "tools" | "system" | "user" | "results" | "reply" | "note";

/** What these fields hold is the user's own, such as a tool's arguments or a schema. Its keys mean nothing to us. */
export const USER_DATA_FIELDS: ReadonlySet<string> = new Set([
  ...["input", "arguments", "args", "response", "json"],
  ...["input_schema", "input_examples", "inputSchema", "output_schema", "parameters", "schema", "json_schema"],
  ...["parametersJsonSchema", "parameters_json_schema", "responseSchema", "responseJsonSchema", "response_schema"],
  ...["metadata", "requestMetadata", "promptVariables", "annotations", "attributes", "configs", "headers"],
]);

export interface ToolResult {
  readonly position: Position;
  /** Null where the call that it answers is not in the request. */
  readonly tool: Value;
}

/** Markers of the caller's that stay inside their block, such as those on the content of a tool result. */
export interface NestedMarkers {
  /** The block with those markers still in it. */
  readonly block: Fields;
  readonly markers: readonly Value[];
}

/** One segment: all the tools, one part of the instructions, or one turn. */
export interface Piece {
  kind: Kind;
  /** As it came: a message, or else a list of blocks. Null for the tools once they are sorted. */
  readonly source: Fields | readonly Value[] | null;
  /** What is hashed: no markers, and text spelled as a block. */
  readonly canonical: Fields | readonly Fields[];
  readonly blocks: readonly Fields[];
  /** The field in which a message holds its blocks. */
  readonly field?: string;
  /** The caller's markers, by the index of their block. */
  readonly markers?: ReadonlyMap<number, Value>;
  readonly nested?: ReadonlyMap<number, NestedMarkers>;
}

/** A request, split into pieces in prefix order: the tools, then the instructions, then the turns. */
export class Prompt {
  /** The first piece is always the tools, even where there are none. */
  readonly pieces: readonly Piece[];
  /** The index in `pieces` at which the turns start. */
  readonly firstTurn: number;

  constructor(
    readonly request: Fields,
    readonly tools: Piece,
    readonly system: readonly Piece[],
    readonly turns: readonly Piece[],
  ) {
    this.pieces = [tools, ...system, ...turns];
    this.firstTurn = 1 + system.length;
  }

  withTools(tools: Piece): Prompt {
    return new Prompt(this.request, tools, this.system, this.turns);
  }

  piece(number: number): Piece {
    return itemAt(this.pieces, number);
  }

  block(position: Position): Fields {
    return itemAt(this.piece(position.piece).blocks, position.block);
  }

  /** The name by which events and expert breakpoints refer to the piece with this index. */
  segmentId(piece: number): string {
    if (piece >= this.firstTurn) return `turn.${piece - this.firstTurn}`;
    if (piece === 0) return "tools";
    if (piece === this.firstTurn - 1) return "system";
    return `system.${piece - 1}`;
  }
}

/** The changes that a dialect is to write into a request. */
export interface Edits {
  /** The caller's markers to take out, and ours to put in. */
  readonly removed: readonly Position[];
  readonly added: readonly Position[];
  readonly ttlSeconds: number | null;
  /** Goes into the description of the first tool that can hold it. */
  readonly toolTag?: string;
  /** The first goes before the instructions, and the second after them. */
  readonly firstTag?: string;
  readonly secondTag?: string;
  /** For OpenAI's `prompt_cache_key`. */
  readonly key?: string;
  /** Whether the caller's cache options give way to ours. */
  readonly overrides?: boolean;
  /** Whether any of the caller's markers stay in the request. */
  readonly keepsMarkers?: boolean;
  /** Whether the provider is told to cache at markers alone, and so nowhere if there are none. */
  readonly onlyAtMarkers: boolean;
}

export function itemAt<Item>(items: readonly Item[], index: number): Item {
  const item = items[index];
  if (item === undefined) throw new RangeError(`The prompt has nothing at index ${index}.`);
  return item;
}
