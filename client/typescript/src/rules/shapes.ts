/** Readers that check the shape of JSON from outside. Each returns its value, or throws a `FieldError`. */

import { isList, isObject, isWholeNumber, own, type JsonObject } from "../json.js";
import { FieldError, joinPath } from "./errors.js";

export type Reader<Value> = (value: unknown, path: string) => Value;

export function checked<Value>(accepts: (value: unknown) => value is Value, expected: string): Reader<Value> {
  return (value, path) => {
    if (accepts(value)) return value;
    throw new FieldError(path, value === undefined ? "is required" : `must be ${expected}`);
  };
}

export const text = checked((value) => typeof value === "string", "text");
export const flag = checked((value) => typeof value === "boolean", "true or false");
export const wholeNumber = checked(isWholeNumber, "a whole number");
export const anyObject: Reader<JsonObject> = checked(isObject, "an object");
const anyList = checked(isList, "a list");

export function nullable<Value>(read: Reader<Value>): Reader<Value | null> {
  return (value, path) => (value === null ? null : read(value, path));
}

export function withDefault<Value>(read: Reader<Value>, fallback: NoInfer<Value>): Reader<Value> {
  return (value, path) => (value === undefined ? fallback : read(value, path));
}

/** For a field that may be null or left out. Both give null. */
export function optional<Value>(read: Reader<Value>): Reader<Value | null> {
  return withDefault(nullable(read), null);
}

export function listOf<Value>(read: Reader<Value>): Reader<Value[]> {
  return (value, path) => anyList(value, path).map((item, index) => read(item, `${path}[${index}]`));
}

/** An object whose keys are the sender's. */
export function recordOf<Value>(read: Reader<Value>): Reader<Record<string, Value>> {
  return (value, path) => {
    const entries = Object.entries(anyObject(value, path));
    return Object.fromEntries(entries.map(([key, item]) => [key, read(item, path)]));
  };
}

/** An object with these fields. Any others are dropped, since a newer sender may add some. */
export function objectOf<Shape>(readers: { [Name in keyof Shape]: Reader<Shape[Name]> }): Reader<Shape> {
  const fields = Object.entries<Reader<unknown>>(readers);
  return (value, path) => {
    const given = anyObject(value, path);
    const result: Record<string, unknown> = {};
    for (const [name, read] of fields) {
      result[name] = read(own(given, name), joinPath(path, name));
    }
    return result as Shape;
  };
}
