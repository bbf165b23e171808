/** From values to JSON text, for sending. */

import { Fields, isList, Numeral, type Value } from "./values.js";

/** Every object that was not edited is the very text that it was read from. */
export function jsonAsGiven(value: Value): string {
  if (typeof value === "string") return `"${value}"`;
  if (value instanceof Numeral) return value.digits;
  if (isList(value)) return `[${joined(value, jsonAsGiven)}]`;
  if (!(value instanceof Fields)) return String(value);
  return value.text ?? `{${joined(value.entries, ([name, item]) => `"${name}":${jsonAsGiven(item)}`)}}`;
}

/** Unlike `Array.join`, adding strings copies no text, so a prompt is copied once and not at each level. */
function joined<Item>(items: Iterable<Item>, write: (item: Item) => string): string {
  let text = "";
  for (const item of items) text += text ? `,${write(item)}` : write(item);
  return text;
}
