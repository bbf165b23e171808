/**
 * JSON as it is on the wire.
 *
 * `JSON.parse` would change a request: it moves integer-like keys to the front, rounds large integers and turns 1.0
 * into 1. These values lose nothing. Their strings also stay escaped, since unescaping and escaping a prompt's text
 * would take longer than all the rest of planning.
 */

import { byCodePoint } from "../json.js";

/** A string as `JSON.stringify` spells it, without the quotes. A plain word is its own spelling. */
export type Spelled = string;

export type Value = Spelled | Numeral | boolean | null | readonly Value[] | Fields;

/** A number, in the digits that it came in. */
export class Numeral {
  constructor(readonly digits: string) {}
}

/** An object that keeps the order of its keys. It never changes: each edit gives a copy. */
export class Fields {
  constructor(
    readonly entries: ReadonlyMap<Spelled, Value> = new Map(),
    /** The text that it was read from, if it was. */
    readonly text?: string,
    /** False if it is known to have no `\u` escape, which saves a search through all its text. */
    readonly mayHaveUnicodeEscapes = true,
  ) {}

  static of(fields: Record<Spelled, Value>): Fields {
    const entries = new Map<Spelled, Value>();
    for (const name in fields) entries.set(name, fields[name]!);
    return new Fields(entries);
  }

  has(name: Spelled): boolean {
    return this.entries.has(name);
  }

  /** Null where there is no such field. */
  get(name: Spelled): Value {
    return this.entries.get(name) ?? null;
  }

  /** The value, or null if it is empty. */
  filled(name: Spelled): Value {
    const value = this.get(name);
    return isEmpty(value) ? null : value;
  }

  with(name: Spelled, value: Value): Fields {
    // Twice as fast as `new Map(this.entries)`, which makes a pair of each entry.
    const entries = new Map<Spelled, Value>();
    this.entries.forEach((item, key) => entries.set(key, item));
    return new Fields(entries.set(name, value));
  }

  without(...names: Spelled[]): Fields {
    if (!names.some((name) => this.has(name))) return this;
    return new Fields(new Map([...this.entries].filter(([name]) => !names.includes(name))));
  }

  /** A copy with each value changed. */
  map(change: (value: Value, name: Spelled) => Value): Fields {
    const changed = new Map<Spelled, Value>();
    for (const [name, value] of this.entries) changed.set(name, change(value, name));
    return new Fields(changed);
  }
}

export function isList(value: Value): value is readonly Value[] {
  return Array.isArray(value);
}

/** Whether it is null, false, zero, or a string, list or object with nothing in it. */
export function isEmpty(value: Value): boolean {
  if (value instanceof Fields) return value.entries.size === 0;
  if (value instanceof Numeral) return Number(value.digits) === 0;
  if (isList(value)) return value.length === 0;
  return !value;
}

export function isOneOf(value: Value, words: readonly Spelled[]): boolean {
  return typeof value === "string" && words.includes(value);
}

export function asFields(value: Value): Fields {
  if (value instanceof Fields) return value;
  throw new TypeError("expected an object");
}

/** Null counts as an empty list. */
export function asList(value: Value): readonly Value[] {
  if (value === null) return [];
  if (isList(value)) return value;
  throw new TypeError("expected a list");
}

export function asSpelled(value: Value): Spelled {
  if (typeof value === "string") return value;
  throw new TypeError("expected a string");
}

export function spell(text: string): Spelled {
  return JSON.stringify(text).slice(1, -1);
}

export function unspell(spelled: Spelled): string {
  return spelled.includes("\\") ? (JSON.parse(`"${spelled}"`) as string) : spelled;
}

export function bySpelledCodePoint(left: Spelled, right: Spelled): number {
  return byCodePoint(unspell(left), unspell(right));
}
