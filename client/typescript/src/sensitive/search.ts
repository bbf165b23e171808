/** Finds any of many texts in one pass over a request. */

import { ANCHOR_BYTES, anchorOffset, fingerprintOf, hashOf, hashOfEnds, isDistinctive } from "./fingerprints.js";
import { nextAnchor, shortHashesIn, type Fingerprint } from "./fingerprints.js";

// A choice: it bounds the time that a very repetitive text can take. Past it, the text counts as found.
const MOST_NEAR_MISSES = 64;
const SLOT_BITS = 20;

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

export class TextIndex<Text extends Traces> {
  private readonly byAnchor = new Map<number, Set<Text>>();
  private readonly byShortHash = new Map<number, Set<Text>>();
  /** How many anchors fall in each slot. It rules out most places in a request far faster than a map could. */
  private readonly slots = new Uint16Array(2 ** SLOT_BITS);

  add(text: Text): void {
    for (const { anchor } of text.fingerprints) {
      if (!this.byAnchor.has(anchor)) this.count(anchor, 1);
      addTo(this.byAnchor, anchor, text);
    }
    for (const hash of text.shortHashes) addTo(this.byShortHash, hash, text);
  }

  delete(text: Text): void {
    for (const { anchor } of text.fingerprints) {
      if (deleteFrom(this.byAnchor, anchor, text)) this.count(anchor, -1);
    }
    for (const hash of text.shortHashes) deleteFrom(this.byShortHash, hash, text);
  }

  /** The texts that occur in this canonical JSON. */
  *foundIn(data: Buffer): Iterable<Text> {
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
    if (this.byShortHash.size === 0) return;
    for (const hash of shortHashesIn(data)) yield* this.byShortHash.get(hash) ?? [];
  }

  /** Each place at which an anchor starts, with the texts that have it. */
  private anchorsIn(data: Buffer): [number, Set<Text>][] {
    const found: [number, Set<Text>][] = [];
    const { slots } = this;
    let anchor = 0;
    for (let index = 0; index < data.length; index += 1) {
      anchor = nextAnchor(anchor, data[index] ?? 0);
      if (slots[slotOf(anchor)] === 0) continue;
      const texts = this.byAnchor.get(anchor);
      if (texts) found.push([index + 1 - ANCHOR_BYTES, texts]);
    }
    return found;
  }

  private count(anchor: number, change: number): void {
    const slot = slotOf(anchor);
    this.slots[slot] = (this.slots[slot] ?? 0) + change;
  }
}

function slotOf(anchor: number): number {
  return Math.imul(anchor, 0x9e3779b1) >>> (32 - SLOT_BITS);
}

function addTo<Text>(index: Map<number, Set<Text>>, key: number, text: Text): void {
  index.set(key, (index.get(key) ?? new Set<Text>()).add(text));
}

/** True if that was the last text under the key. */
function deleteFrom<Text>(index: Map<number, Set<Text>>, key: number, text: Text): boolean {
  const texts = index.get(key);
  texts?.delete(text);
  return texts?.size === 0 && index.delete(key);
}
