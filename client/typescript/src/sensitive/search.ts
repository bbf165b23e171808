/** Finds any of many texts in one pass over a request, and the very short ones in another. */

import { AnchorFilter } from "./filter.js";
import { ANCHOR_BYTES, anchorOffset, fingerprintOf, hashOf, hashOfEnds, isDistinctive } from "./fingerprints.js";
import { anchorAt, MOST_ANCHORS, shortAnchorOf, viewOf, type Fingerprint } from "./fingerprints.js";
import { shortHashesIn } from "./short-strings.js";

// A choice: it bounds the time that a very repetitive text can take. Past it, the text counts as found.
const MOST_NEAR_MISSES = 64;

/** What is known of a text, by each of its spellings. */
export interface Traces {
  readonly fingerprints: readonly Fingerprint[];
  /** The spellings that are too short to be distinctive. */
  readonly shortSpellings: readonly { hash: number; anchor: number }[];
}

export function tracesOf(spellings: readonly Buffer[]): Traces {
  const short = spellings.filter((spelling) => !isDistinctive(spelling));
  return {
    fingerprints: spellings.filter(isDistinctive).map(fingerprintOf),
    shortSpellings: short.map((spelling) => ({ hash: hashOf(spelling), anchor: shortAnchorOf(spelling) })),
  };
}

export interface NumberedText extends Traces {
  /** Its place in the order of marking, from 1. */
  readonly number: number;
}

/** A place at which a first anchor starts, with the texts that have it. */
type AnchorHit<Text> = [place: number, texts: Set<Text>];

export class TextIndex<Text extends NumberedText> {
  /** By the first anchor of each fingerprint. */
  private readonly byAnchor = new Map<number, Set<Text>>();
  private readonly byShortHash = new Map<number, Set<Text>>();
  private readonly filter = new AnchorFilter();
  /** The number of the latest text with so many anchors, and of the latest short text. */
  private readonly latestByAnchorCount = new Array<number>(MOST_ANCHORS + 1).fill(0);
  private latestShort = 0;

  add(text: Text): void {
    for (const { anchors } of text.fingerprints) {
      for (const anchor of anchors) this.filter.count(anchor, 1);
      addTo(this.byAnchor, anchors[0], text);
      this.latestByAnchorCount[anchors.length] = text.number;
    }
    for (const { hash, anchor } of text.shortSpellings) {
      this.filter.count(anchor, 1);
      addTo(this.byShortHash, hash, text);
      this.latestShort = text.number;
    }
  }

  delete(text: Text): void {
    for (const { anchors } of text.fingerprints) {
      for (const anchor of anchors) this.filter.count(anchor, -1);
      deleteFrom(this.byAnchor, anchors[0], text);
    }
    for (const { hash, anchor } of text.shortSpellings) {
      this.filter.count(anchor, -1);
      deleteFrom(this.byShortHash, hash, text);
    }
  }

  /** The texts that occur in this canonical JSON. Those up to the number `searched` may be left out. */
  foundIn(data: Buffer, searched = 0): Iterable<Text> {
    // The fewest anchors of any new text, since a longer step could miss that one.
    const stride = this.latestByAnchorCount.findIndex((latest) => latest > searched);
    const hits = stride > 0 ? this.hitsIn(data, stride) : [];
    const hasNewShortText = this.latestShort > searched;
    // Usually so, and starting a generator for each turn would take as long as the search.
    if (hits.length === 0 && !hasNewShortText) return [];
    return this.oneByOne(data, hits, hasNewShortText);
  }

  /** The first text is usually enough, and the rest may take long to find. */
  private *oneByOne(data: Buffer, hits: AnchorHit<Text>[], withShortTexts: boolean): Iterable<Text> {
    yield* textsAt(hits, data);
    if (!withShortTexts) return;
    for (const hash of shortHashesIn(data, this.filter)) yield* this.byShortHash.get(hash) ?? [];
  }

  private hitsIn(data: Buffer, stride: number): AnchorHit<Text>[] {
    const found: AnchorHit<Text>[] = [];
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

/** The texts that occur whole around their anchors. */
function* textsAt<Text extends Traces>(hits: AnchorHit<Text>[], data: Buffer): Iterable<Text> {
  const nearMisses = new Map<Text, number>();
  for (const [place, texts] of hits) {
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

function addTo<Text>(index: Map<number, Set<Text>>, key: number, text: Text): void {
  index.set(key, (index.get(key) ?? new Set<Text>()).add(text));
}

function deleteFrom<Text>(index: Map<number, Set<Text>>, key: number, text: Text): void {
  const texts = index.get(key);
  texts?.delete(text);
  if (texts?.size === 0) index.delete(key);
}
