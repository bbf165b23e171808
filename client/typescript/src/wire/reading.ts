/** From JSON text to values that lose nothing of it. */

import { Fields, Numeral, spell, type Spelled, type Value } from "./values.js";

// Text with only the escapes that have one spelling. The count is bounded, since the engine's stack grows with it.
const USUAL_TEXT = /[^"\\]*(?:\\["\\bfnrt][^"\\]*){0,4096}/y;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const WORDS = [true, false, null];

/** Throws a SyntaxError, which quotes nothing of the text, if it is not JSON. */
export function readJson(text: string): Value {
  return new Reader(text).whole();
}

/** The value as `JSON.stringify` would send it. */
export function fromPlain(value: unknown): Value {
  return readJson(JSON.stringify(value ?? null));
}

class Reader {
  private at = 0;
  /** Where the latest string with an unusual escape starts. */
  private unusualAt = -1;

  constructor(private readonly text: string) {}

  whole(): Value {
    const value = this.value();
    if (this.peek() !== undefined) throw this.fault();
    return value;
  }

  private value(): Value {
    switch (this.peek()) {
      case '"':
        return this.string();
      case "{":
        return this.object();
      case "[":
        return this.list();
      default:
        return this.scalar();
    }
  }

  private object(): Fields {
    const start = this.at;
    const entries = new Map<Spelled, Value>();
    this.expect("{");
    if (!this.take("}")) {
      do {
        const name = this.string();
        this.expect(":");
        entries.set(name, this.value());
      } while (this.take(","));
      this.expect("}");
    }
    return new Fields(entries, this.text.slice(start, this.at), this.unusualAt > start);
  }

  private list(): Value[] {
    const items: Value[] = [];
    this.expect("[");
    if (!this.take("]")) {
      do {
        items.push(this.value());
      } while (this.take(","));
      this.expect("]");
    }
    return items;
  }

  private string(): Spelled {
    this.expect('"');
    const start = this.at;
    this.skip(USUAL_TEXT);
    while (this.text[this.at] === "\\") {
      this.unusualAt = start;
      this.at += 2;
      this.skip(USUAL_TEXT);
    }
    const spelled = this.text.slice(start, this.at);
    this.expect('"');
    return this.unusualAt === start ? this.respelled(spelled) : spelled;
  }

  /** Other encoders write `\u00e9` for `é`, or `\/` for `/`. */
  private respelled(spelled: string): Spelled {
    try {
      return spell(JSON.parse(`"${spelled}"`) as string);
    } catch {
      throw this.fault();
    }
  }

  private scalar(): Value {
    for (const word of WORDS) {
      if (this.text.startsWith(String(word), this.at)) {
        this.at += String(word).length;
        return word;
      }
    }
    const start = this.at;
    this.skip(NUMBER);
    return new Numeral(this.text.slice(start, this.at));
  }

  private skip(pattern: RegExp): void {
    pattern.lastIndex = this.at;
    if (!pattern.test(this.text)) throw this.fault();
    this.at = pattern.lastIndex;
  }

  /** The next character that is not white space. */
  private peek(): string | undefined {
    let next = this.text[this.at];
    while (next === " " || next === "\n" || next === "\r" || next === "\t") {
      this.at += 1;
      next = this.text[this.at];
    }
    return next;
  }

  private take(character: string): boolean {
    if (this.peek() !== character) return false;
    this.at += 1;
    return true;
  }

  private expect(character: string): void {
    if (!this.take(character)) throw this.fault();
  }

  private fault(): SyntaxError {
    return new SyntaxError(`The text is not JSON at position ${this.at}.`);
  }
}
