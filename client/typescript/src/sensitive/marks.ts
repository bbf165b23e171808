/**
 * Marks data that must not be cached.
 *
 * A string cannot carry a mark, and an SDK turns the request into JSON before we see it. So the data stays as it is,
 * and the process remembers what it says.
 */

import { isUtf8 } from "node:buffer";
import { types } from "node:util";

import { canonicalJson } from "../wire/canonical.js";
import { readJson } from "../wire/reading.js";
import { isDistinctive, spellingsOf, STRUCTURAL_FIELDS } from "./fingerprints.js";
import { markedTexts, type Mark } from "./memory.js";

// These name a tool or a call, which other blocks name too. In a user's own record they may hold anything, though.
const REFERENCE_FIELDS = new Set(["name", "id", "call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolName"]);
const IDENTIFIER = /^[A-Za-z][\w-]*$/;
// The fields that hold what is said. No field stands for a string by itself, or in a list.
const SPEECH_FIELDS = new Set(["", "text", "content", "output"]);
// Text that has nothing else would match the JSON around it.
const MORE_THAN_PUNCTUATION = /[^\s"\\,:[\]{}]/;
const DATA_URL_HEAD = /^data:[^,]*,/;

interface Text {
  readonly text: string;
  readonly field: string;
}

/** Marks an untrusted string, block, message or tool, and returns it. The cacheable prefix ends before it. */
export function tainted<Data>(data: Data): Data {
  remember(data, "tainted");
  return data;
}

/** Marks a confidential string, block, message or tool, and returns it. The cacheable prefix ends before it. */
export function restricted<Data>(data: Data): Data {
  remember(data, "restricted");
  return data;
}

/**
 * The texts are not forgotten while the program holds `owner`.
 * `done` has the errors that were remembered already, since an error may be its own cause.
 */
function remember(data: unknown, mark: Mark, owner = data, done = new Set<Error>()): void {
  if (data instanceof Promise) throw new TypeError(`${mark}() was given a promise. Await it first.`);
  const holder = isObject(owner) ? new WeakRef(owner) : undefined;
  // Each block of a list may be sent without the others.
  const blocks: unknown[] = Array.isArray(data) && data.every(isObject) ? data : [data];
  for (const block of blocks) {
    const objects = new Set<object>();
    const texts = [...textsIn(block, "", objects)].filter(({ text }) => MORE_THAN_PUNCTUATION.test(text));
    const content = texts.filter((found) => !isReference(found));
    for (const { text, field } of telling(content.length > 0 ? content : texts)) {
      markedTexts.remember(spellingsOf(text), { mark, isSpeech: SPEECH_FIELDS.has(field), holder });
    }
    if (content.length === 0) {
      const spellings = spellingsAsPrinted(block);
      if (spellings.length > 0) markedTexts.remember(spellings, { mark, isSpeech: false, holder });
    }
    // An error's JSON leaves these parts out, so they cannot stand for the rest of it.
    for (const error of [...objects].filter(isError)) {
      if (done.has(error)) continue;
      done.add(error);
      for (const part of hiddenPartsOf(error)) remember(part, mark, error, done);
    }
  }
  // A framework may parse it, and send its parts.
  if (typeof data === "string" && /^\s*[{[]/.test(data)) remember(parsed(data), mark, owner);
}

/** Every string in the data, as it would be sent, but for the APIs' own words. */
function* textsIn(data: unknown, field: string, seen: Set<object>): Iterable<Text> {
  if (typeof data === "string") {
    // An SDK may send the two parts of a data URL apart.
    if (!STRUCTURAL_FIELDS.includes(field)) yield { text: data.replace(DATA_URL_HEAD, ""), field };
  } else if (data instanceof URL) {
    yield* textsIn(data.href, field, seen);
  } else if (data instanceof ArrayBuffer || data instanceof Uint8Array) {
    const bytes = Buffer.from(data instanceof ArrayBuffer ? new Uint8Array(data) : data);
    yield { text: bytes.toString("base64"), field };
    if (isUtf8(bytes)) yield { text: bytes.toString(), field };
  } else if (isObject(data) && !seen.has(data)) {
    seen.add(data);
    if (Array.isArray(data) || data instanceof Set || data instanceof Map) {
      for (const item of data.values()) yield* textsIn(item, "", seen);
    } else if ("toJSON" in data && typeof data.toJSON === "function") {
      yield* textsIn(JSON.parse(printed(data, String)), field, seen);
    } else {
      for (const [name, value] of Object.entries(data)) yield* textsIn(value, name, seen);
    }
  }
}

/** An error's parts that are not enumerable. Its stack starts with its message, so it is found by that. */
function hiddenPartsOf(error: Error): unknown[] {
  return [error.message, error.cause, "errors" in error ? error.errors : null];
}

/** The texts by which a block is known. The longest stand for one that has nothing distinctive. */
function telling(texts: Text[]): Text[] {
  const longest = texts.reduce((most, { text }) => Math.max(most, text.length), 0);
  const isSaid = (field: string) => field !== "" && SPEECH_FIELDS.has(field);
  return texts.filter(
    ({ text, field }) => text.length === longest || isSaid(field) || isDistinctive(Buffer.from(text)),
  );
}

/** Data with no text, such as a record of numbers, is known by the ways in which it is usually written out. */
function spellingsAsPrinted(data: unknown): Buffer[] {
  if (typeof data === "number" || typeof data === "bigint") return spellingsOf(String(data));
  if (!isObject(data) || Object.keys(data).length === 0) return [];
  const compact = new Set([printed(data, String), printed(data, Number)]);
  const indented = new Set([printed(data, String, 2), printed(data, Number, 2)]);
  const canonical = [...compact].map((json) => canonicalJson(readJson(json)));
  return [...canonical, ...[...compact, ...indented].flatMap(spellingsOf)];
}

/** As JSON, which has no BigInt. A program that sends one turns it into a string or a number first. */
function printed(data: object, convert: (big: bigint) => string | number, indent?: number): string {
  return JSON.stringify(data, (_, value: unknown) => (typeof value === "bigint" ? convert(value) : value), indent);
}

function isError(data: object): data is Error {
  // One from another realm is no instance of this one's class, and a DOMException is not native.
  return data instanceof Error || types.isNativeError(data);
}

function isReference({ text, field }: Text): boolean {
  return REFERENCE_FIELDS.has(field) && IDENTIFIER.test(text);
}

function isObject(data: unknown): data is object {
  return typeof data === "object" && data !== null;
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
