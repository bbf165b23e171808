/**
 * The pieces of recent stable prefixes, with their hashes, in bounded memory.
 *
 * A conversation repeats all its earlier turns in each call, and comparing a piece's text takes far less time than
 * encoding and hashing it again.
 */

/** A choice: about 40 conversations of 100,000 tokens, in 16 MB, or 32 MB where the text is not Latin. */
const MOST_KEPT_CHARACTERS = 16_000_000;
// What a link takes beside its text, roughly.
const LINK_OVERHEAD = 400;

/** Of the whole prefix through one piece. */
export interface Link {
  readonly hmac: string;
  /** The bytes that count towards tokens. */
  readonly size: number;
}

/** A piece as it came. */
export interface PieceText {
  /** Names the piece, but for its text: what came before it, and its length. */
  readonly key: string;
  readonly text: string;
}

export type KeptLink = Link & PieceText;

class KeptLinks {
  /** The least recently used first. */
  private readonly byKey = new Map<string, KeptLink>();
  private characters = 0;

  /** The link of this very piece, if it is kept. It is then the last to be forgotten. */
  use({ key, text }: PieceText): KeptLink | undefined {
    const link = this.byKey.get(key);
    if (link?.text !== text) return undefined;
    this.byKey.delete(key);
    this.byKey.set(link.key, link);
    return link;
  }

  keep({ key, text }: PieceText, { hmac, size }: Link): void {
    this.forget(key);
    this.byKey.set(key, { key, text: detached(text), hmac, size });
    this.characters += text.length + LINK_OVERHEAD;
    for (const oldest of this.byKey.keys()) {
      if (this.characters <= MOST_KEPT_CHARACTERS) return;
      this.forget(oldest);
    }
  }

  forget(key: string): void {
    const link = this.byKey.get(key);
    if (!link) return;
    this.byKey.delete(key);
    this.characters -= link.text.length + LINK_OVERHEAD;
  }
}

/** A copy. V8 keeps the whole of a string for as long as any slice of it lives, and the rest may be marked data. */
function detached(slice: string): string {
  return ` ${slice}`.slice(1);
}

export const keptLinks = new KeptLinks();
