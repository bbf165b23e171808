/** Remembers the texts that this process has marked, and finds them in a request. It keeps hashes, never text. */

import { sha256 } from "../sha256.js";
import { hashOf } from "./fingerprints.js";
import { TextIndex, tracesOf, type NumberedText } from "./search.js";

/** A choice: it bounds the memory, for each of the two marks. Objects that the program holds are kept beyond it. */
export const MOST_REMEMBERED = 20_000;
// A choice: the pieces of a few hundred long conversations.
const MOST_PIECES = 50_000;
// Each new text can retire this many old ones, so the memory shrinks again after the program lets go of many.
const RETIRED_AT_ONCE = 2;

export type Mark = "tainted" | "restricted";
/** Where in a request a piece is. `setup` is the parameters, the tools and the instructions. */
export type Place = "setup" | "turn";

/** How a text was marked. */
export interface Marking {
  readonly mark: Mark;
  /** Whether as something that is said, and not as part of a tool or a setting. */
  readonly isSpeech: boolean;
  /** The object that was marked. A string cannot be watched, so none stands for a string by itself. */
  readonly holder?: WeakRef<object>;
}

interface MarkedText extends NumberedText, Marking {
  readonly key: string;
  holder?: WeakRef<object>;
}

class MarkedTexts {
  /** How many texts have been marked so far. */
  private count = 0;
  /** The least recently used first. Apart, so that no flood of untrusted text pushes out a confidential one. */
  private byMark = { tainted: new Map<string, MarkedText>(), restricted: new Map<string, MarkedText>() };
  private index: TextIndex<MarkedText> | undefined;
  /** By the place and the id of a piece: how many texts had been marked when it was last found to hold none. */
  private cleanAt = { setup: new Map<string, number>(), turn: new Map<string, number>() };
  /** By the hash of a piece of the setup: how many texts had been marked when it was first sent. */
  private firstSentAt = new Map<string, number>();

  get isEmpty(): boolean {
    return this.count === 0;
  }

  forgetAll(): void {
    Object.assign(this, new MarkedTexts());
  }

  remember(spellings: readonly Buffer[], marking: Marking): void {
    const key = [marking.isSpeech, ...spellings.map((spelling) => hashOf(spelling))].join();
    const text = this.byMark[marking.mark].get(key) ?? this.add(key, spellings, marking);
    if (!text.holder?.deref()) text.holder = marking.holder;
    this.keepLonger(text);
    this.retireOldest(marking.mark);
  }

  /** Whether the canonical JSON of a piece holds a marked text. `id` is a hash that no other piece has. */
  occurIn(encode: () => Buffer, place: Place, id: string): boolean {
    if (this.isEmpty && place === "turn") return false;
    const cleanAt = this.cleanAt[place];
    const searched = cleanAt.get(id);
    if (searched === this.count) return false;
    const data = encode();
    const firstSentAt = place === "setup" ? this.noteSent(data) : this.count;
    for (const text of this.index?.foundIn(data, searched) ?? []) {
      if (text.number <= firstSentAt || !mayOnlyBeQuoted(text, data)) {
        this.keepLonger(text);
        // Should the text be forgotten and marked again, the piece must not seem to be the older of the two.
        if (place === "setup") this.firstSentAt.delete(sha256(data));
        return true;
      }
    }
    if (cleanAt.size >= MOST_PIECES) cleanAt.clear();
    cleanAt.set(id, this.count);
    return false;
  }

  /** As `occurIn`, with no exception for text that is only quoted. */
  occurAtAllIn(data: Buffer): boolean {
    const [first] = this.index?.foundIn(data) ?? [];
    return first !== undefined;
  }

  private noteSent(data: Buffer): number {
    if (this.firstSentAt.size >= MOST_PIECES) this.firstSentAt.clear();
    const hash = sha256(data);
    const count = this.firstSentAt.get(hash) ?? this.count;
    this.firstSentAt.set(hash, count);
    return count;
  }

  private add(key: string, spellings: readonly Buffer[], marking: Marking): MarkedText {
    this.count += 1;
    const text = { number: this.count, key, ...tracesOf(spellings), ...marking };
    this.index ??= new TextIndex();
    this.index.add(text);
    return text;
  }

  /** A text that requests still hold is the last to be forgotten. */
  private keepLonger(text: MarkedText): void {
    const texts = this.byMark[text.mark];
    texts.delete(text.key);
    texts.set(text.key, text);
  }

  private retireOldest(mark: Mark): void {
    const texts = this.byMark[mark];
    for (let step = 0; step < RETIRED_AT_ONCE && texts.size > MOST_REMEMBERED; step += 1) {
      const [oldest] = texts.values();
      if (!oldest) return;
      if (oldest.holder?.deref()) {
        this.keepLonger(oldest);
      } else {
        texts.delete(oldest.key);
        this.index?.delete(oldest);
      }
    }
  }
}

/**
 * Whether tools or instructions that were being sent before this text was marked may keep their cache.
 *
 * A user's question may stand word for word in the agent's handbook. That does not make the handbook untrusted,
 * and treating it so would let any user end caching for all. Confidential text has no such exception.
 */
function mayOnlyBeQuoted(text: MarkedText, data: Buffer): boolean {
  const isShort = text.shortSpellings.length > 0;
  const isASmallPart = isShort || text.fingerprints.some(({ length }) => length < data.length / 2);
  return text.mark === "tainted" && text.isSpeech && isASmallPart;
}

export const markedTexts = new MarkedTexts();
