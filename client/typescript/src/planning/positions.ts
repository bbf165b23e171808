/** Places in a prompt, and their order. */

/** A block's place in the prompt. */
export interface Position {
  readonly piece: number;
  readonly block: number;
}

/** A marker's position, with its TTL in seconds. */
export interface Marker extends Position {
  readonly ttl: number;
}

// An index that sorts after every real piece or block.
const AFTER_ALL = 2 ** 31;
/** The position of a marker on the request as a whole, which the provider puts on the last block. */
export const WHOLE_REQUEST = at(AFTER_ALL);
/** The block index that stands for the tag. The tag takes the marker where tools or instructions cannot hold one. */
export const TAG_BLOCK = AFTER_ALL;

export function at(piece: number, block = 0): Position {
  return { piece, block };
}

export function after(position: Position): Position {
  return at(position.piece, position.block + 1);
}

export function inPrefixOrder(one: Position, other: Position): number {
  return one.piece - other.piece || one.block - other.block;
}

export function isBefore(one: Position, other: Position): boolean {
  return inPrefixOrder(one, other) < 0;
}

export function isAmong(position: Position, positions: readonly Position[]): boolean {
  return positions.some((other) => inPrefixOrder(position, other) === 0);
}

/** Those of `positions` that are not among `others`. */
export function except<Item extends Position>(positions: readonly Item[], others: readonly Position[]): Item[] {
  return positions.filter((position) => !isAmong(position, others));
}
