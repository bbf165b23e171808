/** The search skips most places in a request, so it is compared with one that skips none. */

import assert from "node:assert/strict";
import { it } from "node:test";

import { TextIndex, tracesOf } from "../src/sensitive/search.js";

const ROUNDS = 100;
const TEXTS = 20;
// Every text has a digit, so that it is distinctive from 8 bytes on.
const DIGITS = "012";

let seed = 1;

function below(limit: number): number {
  seed = (seed * 48271) % (2 ** 31 - 1);
  return seed % limit;
}

function textOf(characters: string, length: number): string {
  return Array.from({ length }, () => characters[below(characters.length)]).join("");
}

function digits(length: number): string {
  return textOf(DIGITS, length);
}

function indexed(texts: string[]) {
  const entries = texts.map((text, index) => ({ text, number: index + 1, ...tracesOf([Buffer.from(text)]) }));
  const index = new TextIndex<(typeof entries)[number]>();
  for (const entry of entries) index.add(entry);
  return { index, entries };
}

// The shortest text sets how many places are skipped: none at 8 bytes, and the most from 23 on.
for (const shortest of [8, 9, 15, 22, 23, 40]) {
  it(`finds exactly the texts that occur, from ${shortest} bytes on, at any place`, () => {
    for (let round = 0; round < ROUNDS; round += 1) {
      const texts = Array.from({ length: TEXTS }, () => digits(shortest + below(24)));
      const { index, entries } = indexed(texts);
      const kept = entries.filter(() => below(4) > 0);
      for (const entry of entries) if (!kept.includes(entry)) index.delete(entry);

      const parts = texts.filter(() => below(2) === 0).map((text) => digits(below(17)) + text);
      const request = parts.join("");
      const found = new Set(index.foundIn(Buffer.from(request)));
      const occurring = kept.filter(({ text }) => request.includes(text));
      assert.deepEqual(found, new Set(occurring));

      const searched = below(TEXTS);
      const isNew = ({ number }: { number: number }) => number > searched;
      const foundSince = [...index.foundIn(Buffer.from(request), searched)];
      assert.deepEqual(new Set(foundSince.filter(isNew)), new Set(occurring.filter(isNew)));
    }
  });
}

/** Whether the text stands between two quotes, of which the second may be escaped and does not end a key. */
function isAValueIn(request: string, text: string): boolean {
  const literal = text.replaceAll("\\", "\\\\");
  return new RegExp(`"${literal}\\\\*"(?!:)`).test(request);
}

// A backslash makes a text distinctive from 8 bytes on.
for (const [characters, longest] of [
  ['ab"\\:', 7],
  ['ab":', 15],
] as const) {
  it(`finds exactly the short texts of ${characters} that are whole strings`, () => {
    for (let round = 0; round < ROUNDS; round += 1) {
      const texts = Array.from({ length: TEXTS }, () => textOf(characters, 1 + below(longest)));
      const { index, entries } = indexed(texts);
      const [deleted, ...kept] = entries;
      index.delete(deleted!);

      const request = texts.map((text) => `${textOf('a"', 1)}${text}${"\\".repeat(below(4))}"`).join(textOf(":,", 1));
      const found = new Set(index.foundIn(Buffer.from(request)));
      assert.deepEqual(found, new Set(kept.filter(({ text }) => isAValueIn(request, text))));
    }
  });
}
