/** The size and the chained hash of each piece of a prompt. */

import { CanonicalWriter } from "../wire/canonical.js";
import { Fields } from "../wire/values.js";
import type { Hasher } from "./hasher.js";
import { itemAt, type Piece } from "./prompt.js";
import { countedBytes } from "./sizes.js";

/** Of the whole prefix through one piece. */
interface Link {
  readonly hmac: string;
  /** The bytes that count towards tokens. */
  readonly size: number;
}

/** It works out a link only when asked for it, so what follows marked data costs nothing. */
export class Chain {
  private readonly links: Link[] = [];
  private readonly writer = new CanonicalWriter();
  private latest?: { number: number; bytes: Buffer };

  constructor(
    private readonly pieces: readonly Piece[],
    private readonly hasher: Hasher,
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

  private link(number: number): Link {
    while (this.links.length <= number) this.links.push(this.nextLink());
    return itemAt(this.links, number);
  }

  private nextLink(): Link {
    const number = this.links.length;
    const encoded = this.encoded(number);
    const hmac = this.hasher.chained(this.links.at(-1)?.hmac ?? "", encoded);
    const size = this.sizeBefore(number) + countedBytes(encoded, itemAt(this.pieces, number).canonical);
    return { hmac, size };
  }
}
