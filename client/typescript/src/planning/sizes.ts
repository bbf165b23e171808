/** Estimates of size, and the content whose size a request does not show. */

import { Fields, isEmpty, isList, unspell, type Value } from "../wire/values.js";
import { USER_DATA_FIELDS } from "./prompt.js";

/** A rough estimate, which needs no tokeniser. */
export const BYTES_PER_TOKEN = 4;
// An image costs about this much, however many bytes it has.
const MEDIA_BYTES = 1600 * BYTES_PER_TOKEN;
const MEDIA_FIELDS = new Set(["data", "bytes", "url", "image_url", "file_data"]);
// These stand for content that the provider fetches or unpacks: files, earlier reasoning, and an MCP server's tools.
const REFERENCE_FIELDS = new Set([
  ...["file_id", "file_url", "audio_url", "video_id", "s3Location", "fileUri", "file_uri", "encrypted_content"],
  ...["server_label", "mcp_server_name"],
]);
// A string with no space among its first 200 characters is taken for base64 or a URL.
const EARLY_SPACE = /^[^ ]{0,199} /u;
const SURROGATE_PAIR = /[\ud800-\udbff][\udc00-\udfff]/g;

/** The bytes that count towards tokens. No image or file counts for more than `MEDIA_BYTES`. */
export function countedBytes(encoded: Buffer, value: Value): number {
  if (encoded.length < MEDIA_BYTES) return encoded.length;
  return encoded.length - excessMedia(value);
}

/** Whether it holds an image, a file or a reference, which may be far more tokens than the estimate. */
export function hasUnknownSize(value: Value): boolean {
  if (isList(value)) return value.some(hasUnknownSize);
  if (!(value instanceof Fields)) return false;
  if (isItemReference(value)) return true;
  for (const [name, item] of value.entries) {
    if (isEmpty(item) || USER_DATA_FIELDS.has(name)) continue;
    if (REFERENCE_FIELDS.has(name) || mediaIn(name, item) || hasUnknownSize(item)) return true;
  }
  return false;
}

/** Whether it names an item that OpenAI has stored. Its `type` is optional. */
export function isItemReference(item: Fields): boolean {
  return item.has("id") && item.entries.size === (item.has("type") ? 2 : 1);
}

/** The field's text, if that is an image or a file. A document of plain text is in `data` too, and counts in full. */
function mediaIn(field: string, value: Value): string {
  if (!MEDIA_FIELDS.has(field) || typeof value !== "string") return "";
  const text = unspell(value);
  return EARLY_SPACE.test(text) ? "" : text;
}

/** The bytes by which the images and files in `value` each exceed `MEDIA_BYTES`. */
function excessMedia(value: Value, field = ""): number {
  let excess = 0;
  if (value instanceof Fields) {
    for (const [name, item] of value.entries) excess += excessMedia(item, name);
  } else if (isList(value)) {
    for (const item of value) excess += excessMedia(item);
  } else {
    const characters = mediaIn(field, value).replace(SURROGATE_PAIR, "-").length;
    excess = Math.max(characters - MEDIA_BYTES, 0);
  }
  return excess;
}
