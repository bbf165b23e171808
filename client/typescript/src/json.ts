/** JSON values, and how to read them when their keys come from outside. */

export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function isList(value: unknown): value is Json[] {
  return Array.isArray(value);
}

export function isWholeNumber(value: unknown): value is number {
  return Number.isInteger(value);
}

/** An object's own entry. Plain indexing would also find inherited ones, such as `constructor`. */
export function own<Value>(holder: Readonly<Record<string, Value>>, key: string): Value | undefined {
  return Object.hasOwn(holder, key) ? holder[key] : undefined;
}

/** What stands at a path in what should be nested objects. */
export function valueAt(holder: unknown, ...path: string[]): Json | undefined {
  let found = holder;
  for (const key of path) {
    if (!isObject(found)) return undefined;
    found = own(found, key);
  }
  return found as Json | undefined;
}

/** Orders text as Python does. The default order is by UTF-16 unit, which puts an emoji before U+FFFF. */
export function byCodePoint(left: string, right: string): number {
  const shared = Math.min(left.length, right.length);
  for (let index = 0; index < shared; index++) {
    const difference = left.codePointAt(index)! - right.codePointAt(index)!;
    if (difference) return difference;
  }
  return left.length - right.length;
}
