import type { Position } from "./positions.js";

/** What the session's previous call left behind. */
export interface Hints {
  /** Where its last marker was. */
  readonly written: Position | null;
  /** Whether any call of the session has held marked data, which a stored conversation may then hold. */
  readonly sensitive: boolean;
}

export const NO_HINTS: Hints = { written: null, sensitive: false };
