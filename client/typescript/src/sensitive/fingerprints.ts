/** What is kept of a marked text: enough to find it inside a request's JSON, and too little to read it. */

import { randomInt } from "node:crypto";

import { canonicalJson } from "../wire/canonical.js";
import { spell } from "../wire/values.js";

export const ANCHOR_BYTES = 8;
/** A text with so many anchors in a row is found by looking at only every so many places of a request. */
export const MOST_ANCHORS = 16;
/** A choice: a shorter text, such as "thank you", occurs inside others by chance. It counts only as a whole string. */
export const DISTINCTIVE_BYTES = 16;
// From `ANCHOR_BYTES` on, these make a short text distinctive too: an account number, say, or an email address.
const DISTINCTIVE_CHARACTER = /[0-9@\\]/;

/** The values of these fields are the APIs' own words, which recur in blocks that were never marked. */
export const STRUCTURAL_FIELDS = [
  "type",
  "role",
  "format",
  "status",
  "media_type",
  "mime_type",
  "mimeType",
  "mediaType",
];

// Unknown outside the process, so that no one can write a text whose hash is that of another.
const LOW_SEED = randomInt(2 ** 31);
const HIGH_SEED = randomInt(2 ** 31);

/** One spelling of a distinctive text. */
export interface Fingerprint {
  /** Hashes of overlapping runs of bytes in its middle. Starts and ends are often boilerplate that many texts share. */
  readonly anchors: readonly [number, ...number[]];
  readonly length: number;
  readonly hashOfEnds: number;
  readonly hashOfWhole: number;
}

export function fingerprintOf(spelling: Buffer): Fingerprint {
  const { length } = spelling;
  const offset = anchorOffset(length);
  const view = viewOf(spelling);
  const anchors: [number, ...number[]] = [anchorAt(view, offset)];
  while (anchors.length < anchorCount(length)) anchors.push(anchorAt(view, offset + anchors.length));
  return {
    anchors,
    length,
    hashOfEnds: hashOfEnds(spelling, 0, length),
    hashOfWhole: hashOf(spelling),
  };
}

function anchorCount(length: number): number {
  return Math.min(MOST_ANCHORS, length - ANCHOR_BYTES + 1);
}

/** Where the first anchor starts in a text of this length. */
export function anchorOffset(length: number): number {
  const covered = ANCHOR_BYTES + anchorCount(length) - 1;
  return Math.floor((length - covered) / 2);
}

/** A hash of the `ANCHOR_BYTES` bytes from this place on. */
export function anchorAt(view: DataView, place: number): number {
  const first = Math.imul(view.getInt32(place, true) ^ LOW_SEED, 0x85ebca6b);
  return Math.imul(first ^ (first >>> 15) ^ view.getInt32(place + 4, true), 0x9e3779b1);
}

export function viewOf(data: Buffer): DataView {
  return new DataView(data.buffer, data.byteOffset, data.length);
}

/** 53 bits. It need not be cryptographic: two texts with one hash only end a cached prefix early. */
export function hashOf(data: Buffer, start = 0, end = data.length): number {
  let low = LOW_SEED;
  let high = HIGH_SEED;
  for (let index = start; index < end; index += 1) {
    const byte = data[index] ?? 0;
    low = Math.imul(low ^ byte, 0x9e3779b1);
    low ^= low >>> 15;
    high = Math.imul(high ^ byte, 0x85ebca6b);
    high ^= high >>> 13;
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

export function hashOfEnds(data: Buffer, start: number, end: number): number {
  return hashOf(data, start, start + ANCHOR_BYTES) - hashOf(data, end - ANCHOR_BYTES, end) / 2;
}

/** A hash of the length and three bytes, which is enough to rule out most short strings. */
export function shortAnchorOf(data: Buffer, start = 0, end = data.length): number {
  const bytes = data[start]! | (data[(start + end) >> 1]! << 8) | (data[end - 1]! << 16);
  return Math.imul((bytes | ((end - start) << 24)) ^ LOW_SEED, 0x9e3779b1);
}

/** How the text may read in canonical JSON: as it is, and after a framework has put it in JSON once or twice. */
export function spellingsOf(text: string): Buffer[] {
  const trimmed = text.trim();
  const forms = new Set([trimmed, spell(trimmed), spell(spell(trimmed))]);
  // A short text is compared with whole strings, so its white space matters.
  if (trimmed.length < DISTINCTIVE_BYTES) forms.add(text);
  return [...forms].map((form) => canonicalJson(spell(form)).subarray(1, -1));
}

/** Whether the text is unlikely to occur inside another by chance. */
export function isDistinctive(spelling: Buffer): boolean {
  if (spelling.length >= DISTINCTIVE_BYTES) return true;
  return spelling.length >= ANCHOR_BYTES && DISTINCTIVE_CHARACTER.test(spelling.toString("latin1"));
}
