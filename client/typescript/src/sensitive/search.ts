/** Finds any of many texts in one pass over a request, and the very short ones in another. */

import { AnchorFilter } from "./filter.js";
import { ANCHOR_BYTES, anchorOffset, fingerprintOf, hashOf, hashOfEnds, isDistinctive } from "./fingerprints.js";
import { anchorAt, DISTINCTIVE_BYTES, MOST_ANCHORS, shortHashesIn, viewOf, type Fingerprint } from "./fingerprints.js";

// A choice: it bounds the time that a very repetitive text can take. Past it, the text counts as found.
const MOST_NEAR_MISSES = 64;

/** What is known of a text, by each of its spellings. */
export interface Traces {
  readonly fingerprints: readonly Fingerprint[];
  /** The spellings that are too short to be distinctive. */
  readonly shortSpellings: readonly { hash: number; length: number }[];
}

export function tracesOf(spellings: readonly Buffer[]): Traces {
  const short = spellings.filter((spelling) => !isDistinctive(spelling));
  return {
    fingerprints: spellings.filter(isDistinctive).map(fingerprintOf),
    shortSpellings: short.map((spelling) => ({ hash: hashOf(spelling), length: spelling.length })),
  };
}

export interface NumberedText extends Traces {
  /** Its place in the order of marking, from 1. */
  readonly number: number;
}

/** What it takes to find the texts after the number `searched`. */
interface Search {
  readonly searched: number;
  /** The fewest anchors of any of them, since a longer step could miss that one. It is -1 if none has any. */
  readonly stride: number;
  readonly shortLengths: readonly number[];
}

export class TextIndex<Text extends NumberedText> {
  /** By the first anchor of each fingerprint. */
  private readonly byAnchor = new Map<number, Set<Text>>();
  private readonly byShortHash = new Map<number, Set<Text>>();
  private readonly filter = new AnchorFilter();
  /** The number of the latest text with so many anchors, and of the latest short text of each length. */
  private readonly latestByAnchorCount = new Array<number>(MOST_ANCHORS + 1).fill(0);
  private readonly latestByShortLength = new Array<number>(DISTINCTIVE_BYTES).fill(0);
  private lastSearch?: Search;

  add(text: Text): void {
    this.lastSearch = undefined;
    for (const { anchors } of text.fingerprints) {
      for (const anchor of anchors) this.filter.count(anchor, 1);
      addTo(this.byAnchor, anchors[0], text);
      this.latestByAnchorCount[anchors.length] = text.number;
    }
    for (const { hash, length } of text.shortSpellings) {
      addTo(this.byShortHash, hash, text);
      this.latestByShortLength[length] = text.number;
    }
  }

  delete(text: Text): void {
    for (const { anchors } of text.fingerprints) {
      for (const anchor of anchors) this.filter.count(anchor, -1);
      deleteFrom(this.byAnchor, anchors[0], text);
    }
    for (const { hash } of text.shortSpellings) deleteFrom(this.byShortHash, hash, text);
  }

  /** The texts that occur in this canonical JSON. Those up to the number `searched` may be left out. */
  *foundIn(data: Buffer, searched = 0): Iterable<Text> {
    const { stride, shortLengths } = this.searchFor(searched);
    if (stride > 0) yield* this.distinctiveIn(data, stride);
    if (shortLengths.length > 0) yield* this.shortIn(data, shortLengths);
  }

  /** Most pieces of a request need the same search, so the last one is used again. */
  private searchFor(searched: number): Search {
    if (this.lastSearch?.searched === searched) return this.lastSearch;
    const isNew = (latest = 0) => latest > searched;
    const stride = this.latestByAnchorCount.findIndex(isNew);
    const shortLengths = [...this.latestByShortLength.keys()].filter((length) =>
      isNew(this.latestByShortLength[length]),
    );
    this.lastSearch = { searched, stride, shortLengths };
    return this.lastSearch;
  }

  private *shortIn(data: Buffer, lengths: readonly number[]): Iterable<Text> {
    for (const hash of shortHashesIn(data, lengths)) {
      const texts = this.byShortHash.get(hash);
      if (texts) yield* texts;
    }
  }

  private *distinctiveIn(data: Buffer, stride: number): Iterable<Text> {
    const nearMisses = new Map<Text, number>();
    for (const [place, texts] of this.anchorsIn(data, stride)) {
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

  /** Each place at which a first anchor starts, with the texts that have it. */
  private anchorsIn(data: Buffer, stride: number): [number, Set<Text>][] {
    const found: [number, Set<Text>][] = [];
    const { filter } = this;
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
}

function addTo<Text>(index: Map<number, Set<Text>>, key: number, text: Text): void {
  index.set(key, (index.get(key) ?? new Set<Text>()).add(text));
}

function deleteFrom<Text>(index: Map<number, Set<Text>>, key: number, text: Text): void {
  const texts = index.get(key);
  texts?.delete(text);
  if (texts?.size === 0) index.delete(key);
}
