/** From values to JSON text: as they came, for sending, or canonical, for hashing. */

import { bySpelledCodePoint, Fields, isList, Numeral, type Spelled, type Value } from "./values.js";

// In canonical JSON, a float outside these powers of ten has an exponent.
const LOWEST_PLAIN_POWER = -5;
const HIGHEST_PLAIN_POWER = 15;
// Escaped backslashes are matched too, so that the text after one is not taken for an escape.
const LONE_SURROGATE = /\\\\|\\ud[89a-f]/g;

/** Every object that was not edited is the very text that it was read from. */
export function jsonAsGiven(value: Value): string {
  if (typeof value === "string") return `"${value}"`;
  if (value instanceof Numeral) return value.digits;
  if (isList(value)) return `[${joined(value, jsonAsGiven)}]`;
  if (!(value instanceof Fields)) return String(value);
  return value.text ?? `{${joined(value.entries, ([name, item]) => `"${name}":${jsonAsGiven(item)}`)}}`;
}

/** The bytes that the Python client hashes for the same JSON: UTF-8, keys in order of code point, and no spaces. */
export function canonicalJson(value: Value): Buffer {
  return Buffer.from(canonicalText(value));
}

/** As `canonicalJson`, before it is encoded. */
export function canonicalText(value: Value, mayHaveUnicodeEscapes = true): string {
  const json = sortedJson(value);
  return mayHaveUnicodeEscapes && json.includes("\\ud") ? sortedJson(withoutLoneSurrogates(value)) : json;
}

/** UTF-8 has no lone surrogates, so canonical JSON has the six characters of the escape in the place of each. */
export function withoutLoneSurrogates(value: Value): Value {
  if (typeof value === "string")
    return value.replace(LONE_SURROGATE, (found) => (found === "\\\\" ? found : `\\${found}`));
  if (isList(value)) return value.map(withoutLoneSurrogates);
  if (!(value instanceof Fields)) return value;
  const entries = new Map<Spelled, Value>();
  for (const [name, item] of value.entries) {
    entries.set(withoutLoneSurrogates(name) as Spelled, withoutLoneSurrogates(item));
  }
  return new Fields(entries);
}

function sortedJson(value: Value): string {
  if (value instanceof Numeral) return canonicalNumber(value.digits);
  if (isList(value)) return `[${joined(value, sortedJson)}]`;
  if (!(value instanceof Fields)) return jsonAsGiven(value);
  const names = [...value.entries.keys()].sort(bySpelledCodePoint);
  return `{${joined(names, (name) => `"${name}":${sortedJson(value.get(name))}`)}}`;
}

/** An integer keeps all its digits. Any other number has the fewest that identify it, and still reads as a float. */
function canonicalNumber(digits: string): string {
  if (digits === "-0") return "0";
  if (!/[.eE]/.test(digits)) return digits;
  const number = Number(digits);
  if (!Number.isFinite(number)) return "null";
  if (Object.is(number, -0)) return "-0.0";
  const scientific = number.toExponential().replace("e+", "e");
  const power = Number(scientific.split("e")[1]);
  if (power < LOWEST_PLAIN_POWER || power > HIGHEST_PLAIN_POWER) return scientific;
  return Number.isInteger(number) ? `${number}.0` : String(number);
}

/** Unlike `Array.join`, adding strings copies no text, so a prompt is copied once and not at each level. */
function joined<Item>(items: Iterable<Item>, write: (item: Item) => string): string {
  let text = "";
  for (const item of items) text += text ? `,${write(item)}` : write(item);
  return text;
}
