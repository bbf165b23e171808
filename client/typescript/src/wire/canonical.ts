/** From values to the bytes that the Python client hashes for the same JSON. */

import { ByteBuilder } from "./bytes.js";
import { bySpelledCodePoint, Fields, isList, Numeral, type Spelled, type Value } from "./values.js";

// A float outside these powers of ten has an exponent.
const LOWEST_PLAIN_POWER = -5;
const HIGHEST_PLAIN_POWER = 15;
const FEW_KEYS = 8;
// Escaped backslashes are matched too, so that the text after one is not taken for an escape.
const LONE_SURROGATE = /\\\\|\\ud[89a-f]/g;

/** UTF-8, with keys in order of code point, and no spaces. */
export function canonicalJson(value: Value): Buffer {
  return new CanonicalWriter().write(value);
}

/** For many values in a row. */
export class CanonicalWriter {
  private readonly bytes = new ByteBuilder();

  /** As `canonicalJson`. The result is good until the next value is written. */
  write(value: Value, mayHaveUnicodeEscapes = true): Buffer {
    this.value(value);
    const json = this.bytes.take();
    if (mayHaveUnicodeEscapes && json.includes("\\ud")) return this.write(withoutLoneSurrogates(value), false);
    return json;
  }

  private value(value: Value): void {
    if (typeof value === "string") this.string(value);
    else if (value instanceof Fields) this.object(value);
    else if (isList(value)) this.list(value);
    else if (value instanceof Numeral) this.bytes.addText(canonicalNumber(value.digits));
    else this.bytes.addText(String(value));
  }

  private string(spelled: Spelled): void {
    this.bytes.addText('"');
    this.bytes.addText(spelled);
    this.bytes.addText('"');
  }

  private object(fields: Fields): void {
    this.bytes.addText("{");
    sortedNames(fields).forEach((name, index) => {
      if (index > 0) this.bytes.addText(",");
      this.string(name);
      this.bytes.addText(":");
      this.value(fields.get(name));
    });
    this.bytes.addText("}");
  }

  private list(items: readonly Value[]): void {
    this.bytes.addText("[");
    items.forEach((item, index) => {
      if (index > 0) this.bytes.addText(",");
      this.value(item);
    });
    this.bytes.addText("]");
  }
}

/** Most objects have only a few keys. `Array.sort` takes longer to start than an insertion sort takes for those. */
function sortedNames(fields: Fields): Spelled[] {
  const names = [...fields.entries.keys()];
  if (names.length > FEW_KEYS) return names.sort(bySpelledCodePoint);
  names.forEach((name, index) => {
    let place = index;
    while (place > 0 && bySpelledCodePoint(names[place - 1]!, name) > 0) {
      names[place] = names[place - 1]!;
      place -= 1;
    }
    names[place] = name;
  });
  return names;
}

/** UTF-8 has no lone surrogates, so canonical JSON has the six characters of the escape in the place of each. */
function withoutLoneSurrogates(value: Value): Value {
  if (typeof value === "string") {
    return value.replace(LONE_SURROGATE, (found) => (found === "\\\\" ? found : `\\${found}`));
  }
  if (isList(value)) return value.map(withoutLoneSurrogates);
  if (!(value instanceof Fields)) return value;
  const entries = new Map<Spelled, Value>();
  for (const [name, item] of value.entries) {
    entries.set(withoutLoneSurrogates(name) as Spelled, withoutLoneSurrogates(item));
  }
  return new Fields(entries);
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
