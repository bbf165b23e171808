/**
 * The size and the chained hash of each piece of a prompt.
 *
 * A conversation repeats all its earlier turns in each call, and comparing a piece's text takes far less time than
 * encoding and hashing it again. So the process keeps the pieces of recent stable prefixes, in bounded memory.
 */

import { Fields } from "../wire/values.js";
import { canonicalText, jsonAsGiven } from "../wire/writing.js";
import type { Hasher } from "./keys.js";
import { itemAt, type Piece } from "./prompt.js";
import { countedBytes } from "./sizes.js";

/** A choice: about 40 conversations of 100,000 tokens, in 16 MB, or 32 MB where the text is not Latin. */
const MOST_KEPT_CHARACTERS = 16_000_000;
// What a link takes beside its text, roughly.
const LINK_OVERHEAD = 400;
// The most bytes of UTF-8 for one unit of a string.
const MOST_BYTES_PER_UNIT = 3;

interface Link {
  /** Names the piece, but for its text: what came before it, and its length. */
  readonly key: string;
  readonly text: string;
  /** Of the whole prefix through this piece. */
  readonly hmac: string;
  /** The bytes that count towards tokens, of the same prefix. */
  readonly size: number;
  readonly isKept: boolean;
}

class KeptLinks {
  /** The least recently used first. */
  private readonly byKey = new Map<string, Link>();
  private characters = 0;

  find(key: string, text: string): Link | undefined {
    const link = this.byKey.get(key);
    return link?.text === text ? link : undefined;
  }

  keep(link: Link): void {
    this.forget(link.key);
    const kept = link.isKept ? link : { ...link, text: detached(link.text), isKept: true };
    this.byKey.set(kept.key, kept);
    this.characters += kept.text.length + LINK_OVERHEAD;
  }

  forget(key: string): void {
    const link = this.byKey.get(key);
    if (!link) return;
    this.byKey.delete(key);
    this.characters -= link.text.length + LINK_OVERHEAD;
  }

  trim(): void {
    for (const key of this.byKey.keys()) {
      if (this.characters <= MOST_KEPT_CHARACTERS) return;
      this.forget(key);
    }
  }
}

const keptLinks = new KeptLinks();

/** It works out a link only when asked for it, so what follows marked data costs nothing. */
export class Chain {
  private readonly links: Link[] = [];
  /** All pieces are encoded into this, since a buffer for each takes several times as long. */
  private room = Buffer.alloc(0);
  private latest?: { number: number; bytes: Buffer };

  /** `api` names the dialect that read the pieces. */
  constructor(
    private readonly pieces: readonly Piece[],
    private readonly hasher: Hasher,
    private readonly api: string,
  ) {}

  /** The HMAC of the prefix that ends with this piece. */
  hmacThrough(number: number): string {
    return this.link(number).hmac;
  }

  /** The bytes that count towards tokens, in all the pieces before this one. */
  sizeBefore(number: number): number {
    return number === 0 ? 0 : this.link(number - 1).size;
  }

  /** The piece as canonical JSON, good until another is encoded. An empty list of tools has no bytes. */
  encoded(number: number): Buffer {
    if (this.latest?.number === number) return this.latest.bytes;
    const { kind, blocks, source, canonical } = itemAt(this.pieces, number);
    if (kind === "tools" && blocks.length === 0) return Buffer.alloc(0);
    const json = canonicalText(canonical, !(source instanceof Fields) || source.mayHaveUnicodeEscapes);
    const mostBytes = json.length * MOST_BYTES_PER_UNIT;
    if (this.room.length < mostBytes) this.room = Buffer.allocUnsafe(mostBytes);
    this.latest = { number, bytes: this.room.subarray(0, this.room.write(json)) };
    return this.latest.bytes;
  }

  /** Keeps this many pieces for the next call. Those after them are forgotten: they may have been marked since. */
  keepFirst(count: number): void {
    for (let number = 0; number < count; number += 1) keptLinks.keep(this.link(number));
    while (this.links.length < this.pieces.length) {
      const kept = keptLinks.find(...this.nextKeyAndText());
      if (!kept) break;
      this.links.push(kept);
    }
    for (const link of this.links.slice(count)) keptLinks.forget(link.key);
    keptLinks.trim();
  }

  private link(number: number): Link {
    while (this.links.length <= number) {
      const [key, text] = this.nextKeyAndText();
      this.links.push(keptLinks.find(key, text) ?? this.newLink(key, text));
    }
    return itemAt(this.links, number);
  }

  private nextKeyAndText(): [key: string, text: string] {
    const { source, canonical } = itemAt(this.pieces, this.links.length);
    const text = jsonAsGiven(source instanceof Fields ? source : canonical);
    // Either HMAC differs from one hashing key to another.
    const before = this.links.at(-1)?.hmac ?? this.hasher.digestOf("first");
    return [`${this.api} ${before} ${text.length}`, text];
  }

  private newLink(key: string, text: string): Link {
    const number = this.links.length;
    const encoded = this.encoded(number);
    const hmac = this.hasher.chained(this.links.at(-1)?.hmac, encoded);
    const size = this.sizeBefore(number) + countedBytes(encoded, itemAt(this.pieces, number).canonical);
    return { key, text, hmac, size, isKept: false };
  }
}

/** A copy. V8 keeps the whole of a string for as long as any slice of it lives, and the rest may be marked data. */
function detached(slice: string): string {
  return ` ${slice}`.slice(1);
}
