/** Finds the strings in a request's JSON that are short enough to be a marked text that is not distinctive. */

import type { AnchorFilter } from "./filter.js";
import { DISTINCTIVE_BYTES, hashOf, shortAnchorOf, STRUCTURAL_FIELDS } from "./fingerprints.js";

const STRUCTURAL_KEYS = STRUCTURAL_FIELDS.map((name) => `"${name}":`);
const [BACKSLASH, COLON] = Buffer.from("\\:");

/** The hash of each short value that the filter does not rule out, also in JSON that is itself inside a string. */
export function shortHashesIn(data: Buffer, filter: AnchorFilter): number[] {
  // In Latin-1, each character is one byte of the data.
  const json = data.toString("latin1");
  const quotes = placesOfQuotes(json);
  const hashes: number[] = [];
  for (let closingIndex = 1; closingIndex < quotes.length; closingIndex += 1) {
    const closing = quotes[closingIndex]!;
    const endsAKey = data[closing + 1] === COLON;
    if (endsAKey) continue;
    // Inside another string the closing quote is escaped, so the value may end at any backslash before it.
    let earliestEnd = closing;
    while (data[earliestEnd - 1] === BACKSLASH) earliestEnd -= 1;
    // The value may have quotes of its own, so any that is near enough may open it.
    for (let index = closingIndex - 1; index >= 0 && earliestEnd - quotes[index]! <= DISTINCTIVE_BYTES; index -= 1) {
      const start = quotes[index]! + 1;
      for (let end = earliestEnd; end <= closing && end - start < DISTINCTIVE_BYTES; end += 1) {
        const mayBeMarked = filter.mayHave(shortAnchorOf(data, start, end)) && !followsStructuralKey(json, start - 1);
        if (mayBeMarked) hashes.push(hashOf(data, start, end));
      }
    }
  }
  return hashes;
}

function placesOfQuotes(json: string): number[] {
  const places: number[] = [];
  for (let place = json.indexOf('"'); place >= 0; place = json.indexOf('"', place + 1)) places.push(place);
  return places;
}

function followsStructuralKey(json: string, place: number): boolean {
  return STRUCTURAL_KEYS.some((key) => json.endsWith(key, place));
}
