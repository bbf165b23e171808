/** Finds any of many texts in one pass over a request, and the very short ones in another. */

import { HashFilter } from "./filter.js";
import { ANCHOR_BYTES, anchorOffset, fingerprintOf, hashOf, hashOfEnds, isDistinctive } from "./fingerprints.js";
import { anchorAt, MOST_ANCHORS, shortHashesIn, viewOf, type Fingerprint } from "./fingerprints.js";

// A choice: it bounds the time that a very repetitive text can take. Past it, the text counts as found.
const MOST_NEAR_MISSES = 64;

/** What is known of a text, by each of its spellings. */
export interface Traces {
  readonly fingerprints: readonly Fingerprint[];
  /** The hashes of the spellings that are too short to be distinctive. */
  readonly shortHashes: readonly number[];
}

export function tracesOf(spellings: readonly Buffer[]): Traces {
  return {
    fingerprints: spellings.filter(isDistinctive).map(fingerprintOf),
    shortHashes: spellings.filter((spelling) => !isDistinctive(spelling)).map((spelling) => hashOf(spelling)),
  };
}

export interface NumberedText extends Traces {
  /** Its place in the order of marking, from 1. */
  readonly number: number;
}

export class TextIndex<Text extends NumberedText> {
  /** By the first anchor of each fingerprint. */
  private readonly byAnchor = new Map<number, Set<Text>>();
  private readonly byShortHash = new Map<number, Set<Text>>();
  private readonly filter = new HashFilter();
  /** By number of anchors, how many fingerprints have it. */
  private readonly byAnchorCount = new Uint32Array(MOST_ANCHORS + 1);
  /** The fewest anchors of any fingerprint, or -1 while there is none. A longer step could miss that one. */
  private stride = -1;
  /** The number of the latest text of each kind. */
  private readonly latest = { distinctive: 0, short: 0 };

  add(text: Text): void {
    for (const fingerprint of text.fingerprints) {
      this.count(fingerprint, 1);
      addTo(this.byAnchor, fingerprint.anchors[0], text);
      this.latest.distinctive = text.number;
    }
    for (const hash of text.shortHashes) {
      this.filter.count(hash, 1);
      addTo(this.byShortHash, hash, text);
      this.latest.short = text.number;
    }
  }

  delete(text: Text): void {
    for (const fingerprint of text.fingerprints) {
      this.count(fingerprint, -1);
      deleteFrom(this.byAnchor, fingerprint.anchors[0], text);
    }
    for (const hash of text.shortHashes) {
      this.filter.count(hash, -1);
      deleteFrom(this.byShortHash, hash, text);
    }
  }

  /** The texts that occur in this canonical JSON. Those up to the number `searched` may be left out. */
  *foundIn(data: Buffer, searched = 0): Iterable<Text> {
    if (this.latest.distinctive > searched) yield* this.distinctiveIn(data);
    if (this.latest.short > searched) yield* this.shortIn(data);
  }

  private *distinctiveIn(data: Buffer): Iterable<Text> {
    const nearMisses = new Map<Text, number>();
    for (const [place, texts] of this.anchorsIn(data)) {
      for (const text of texts) {
        for (const fingerprint of text.fingerprints) {
          const start = place - anchorOffset(fingerprint.length);
          const end = start + fingerprint.length;
          if (start < 0 || end > data.length || hashOfEnds(data, start, end) !== fingerprint.hashOfEnds) continue;
          const misses = nearMisses.get(text) ?? 0;
          nearMisses.set(text, misses + 1);
          if (misses >= MOST_NEAR_MISSES || hashOf(data, start, end) === fingerprint.hashOfWhole) yield text;
        }
      }
    }
  }

  private *shortIn(data: Buffer): Iterable<Text> {
    if (this.byShortHash.size === 0) return;
    const likely = shortHashesIn(data).filter((hash) => this.filter.mayHave(hash));
    for (const hash of likely) yield* this.byShortHash.get(hash) ?? [];
  }

  /** Each place at which a first anchor starts, with the texts that have it. */
  private anchorsIn(data: Buffer): [number, Set<Text>][] {
    const found: [number, Set<Text>][] = [];
    const { filter, stride } = this;
    if (stride < 0) return found;
    const view = viewOf(data);
    const last = data.length - ANCHOR_BYTES;
    for (let sample = stride - 1; sample <= last; sample += stride) {
      if (!filter.mayHave(anchorAt(view, sample))) continue;
      // It may be any of a text's anchors, so the first one is at most a stride back.
      for (let place = sample - stride + 1; place <= sample; place += 1) {
        const anchor = anchorAt(view, place);
        const texts = filter.mayHave(anchor) && this.byAnchor.get(anchor);
        if (texts) found.push([place, texts]);
      }
    }
    return found;
  }

  private count({ anchors }: Fingerprint, change: number): void {
    this.byAnchorCount[anchors.length]! += change;
    this.stride = this.byAnchorCount.findIndex((count) => count > 0);
    for (const anchor of anchors) this.filter.count(anchor, change);
  }
}

function addTo<Text>(index: Map<number, Set<Text>>, key: number, text: Text): void {
  index.set(key, (index.get(key) ?? new Set<Text>()).add(text));
}

function deleteFrom<Text>(index: Map<number, Set<Text>>, key: number, text: Text): void {
  const texts = index.get(key);
  texts?.delete(text);
  if (texts?.size === 0) index.delete(key);
}
