/** The size and the chained hash of each piece of a prompt. */

import { CanonicalWriter } from "../wire/canonical.js";
import { Fields } from "../wire/values.js";
import { jsonAsGiven } from "../wire/writing.js";
import type { Hasher } from "./hasher.js";
import { keptLinks, type Link, type PieceText } from "./kept-links.js";
import { itemAt, type Piece } from "./prompt.js";
import { countedBytes } from "./sizes.js";

// A choice. Keeping text takes as long as hashing it, so a call that finds none kept stops once past this size.
const FIRST_KEPT_BYTES = 16_000;

/** It works out a link only when asked for it, so what follows marked data costs nothing. */
export class Chain {
  private readonly links: Link[] = [];
  /** How many of the first links were kept from earlier calls. */
  private keptCount = 0;
  private readonly writer = new CanonicalWriter();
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
    const mayHaveUnicodeEscapes = !(source instanceof Fields) || source.mayHaveUnicodeEscapes;
    this.latest = { number, bytes: this.writer.write(canonical, mayHaveUnicodeEscapes) };
    return this.latest.bytes;
  }

  /**
   * Keeps links among this many first pieces for the next call, and forgets the rest, which may have been marked since.
   *
   * What is kept of a long conversation grows to three times its size with each call, so no call pays for all of it.
   */
  keepAmongFirst(count: number): void {
    const mostBytes = 3 * this.sizeBefore(this.keptCount) + FIRST_KEPT_BYTES;
    for (let number = this.keptCount; number < count && this.sizeBefore(number) < mostBytes; number += 1) {
      keptLinks.keep(this.textOf(number), this.link(number));
    }
    this.forgetFrom(count);
  }

  private forgetFrom(first: number): void {
    for (let number = first; number < this.pieces.length; number += 1) {
      const piece = this.textOf(number);
      const link = this.links[number] ?? keptLinks.use(piece);
      if (!link) return;
      this.links[number] = link;
      keptLinks.forget(piece.key);
    }
  }

  private link(number: number): Link {
    while (this.links.length <= number) this.links.push(this.nextLink());
    return itemAt(this.links, number);
  }

  private nextLink(): Link {
    const number = this.links.length;
    const kept = number === this.keptCount && keptLinks.use(this.textOf(number));
    if (kept) {
      this.keptCount += 1;
      return kept;
    }
    const encoded = this.encoded(number);
    const hmac = this.hasher.chained(this.links.at(-1)?.hmac ?? "", encoded);
    const size = this.sizeBefore(number) + countedBytes(encoded, itemAt(this.pieces, number).canonical);
    return { hmac, size };
  }

  private textOf(number: number): PieceText {
    const { source, canonical } = itemAt(this.pieces, number);
    const text = jsonAsGiven(source instanceof Fields ? source : canonical);
    // Either HMAC differs from one hashing key to another.
    const before = number === 0 ? this.hasher.digest("first") : this.hmacThrough(number - 1);
    return { key: `${this.api} ${before} ${text.length}`, text };
  }
}
