/** The published cases of `client/cases/`, which every client passes. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, it } from "node:test";

export function caseFile<Content>(rule: string): Content {
  return JSON.parse(readFileSync(new URL(`../../cases/${rule}.json`, import.meta.url), "utf8")) as Content;
}

/** One test for each case in a section of a file. */
export function everyCase<Case>(rule: string, section: string, check: (given: Case) => void): void {
  const cases = caseFile<Record<string, (Case & { name: string })[]>>(rule)[section];
  assert.ok(cases?.length);
  describe(`${rule}.json: ${section}`, () => {
    for (const given of cases) it(given.name, () => check(given));
  });
}
