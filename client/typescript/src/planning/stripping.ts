/** Removes every marker from a request. It knows no dialect, so it works on a request that cannot be read. */

import { Fields, isList, type Value } from "../wire/values.js";
import { USER_DATA_FIELDS } from "./prompt.js";

const MARKER_FIELDS = new Set(["cache_control", "prompt_cache_breakpoint", "cachePoint"]);
// A gateway may take Bedrock's markers, which are blocks of their own. These lists may not be left empty.
const REQUIRED_LISTS = new Set(["content", "tools"]);
// Stands for a marker, and for whatever held nothing but markers.
const GONE = undefined;
type Remainder = Value | typeof GONE;

/** The request without markers, which is the same object if it had none, and those that were removed. */
export function stripMarkers(request: Fields): { request: Fields; markers: Value[] } {
  const markers: Value[] = [];
  const entries = new Map<string, Value>();
  for (const [name, value] of request.entries) {
    // At the top, `input` is the conversation. Anywhere else it is a tool's arguments.
    const left = name === "input" ? stripped(value, markers) : strippedField(name, value, markers);
    if (left !== GONE) entries.set(name, left);
  }
  return {
    request: markers.length > 0 ? new Fields(entries) : request,
    markers: markers.filter((marker) => marker !== null),
  };
}

function strippedField(name: string, value: Value, markers: Value[]): Remainder {
  if (MARKER_FIELDS.has(name)) {
    markers.push(value);
    return GONE;
  }
  if (USER_DATA_FIELDS.has(name)) return value;
  if (name === "variables" && value instanceof Fields) {
    // The user names a template's variables, but each is a block that may have a marker.
    return value.map((block) => stripped(block, markers) ?? null);
  }
  return stripped(value, markers);
}

/** `node` itself if it has no marker, and otherwise a copy. Its markers are appended to `markers`. */
function stripped(node: Value, markers: Value[]): Remainder {
  const count = markers.length;
  let copy: Remainder;
  if (node instanceof Fields) copy = strippedObject(node, markers);
  else if (isList(node)) copy = strippedList(node, markers);
  return markers.length === count ? node : copy;
}

function strippedObject(node: Fields, markers: Value[]): Remainder {
  const entries = new Map<string, Value>();
  for (const [name, value] of node.entries) {
    // A string is never a marker, even under a marker's name, as in a map of HTTP headers.
    const left = typeof value === "string" ? value : strippedField(name, value, markers);
    if (left !== GONE) entries.set(name, left);
    else if (REQUIRED_LISTS.has(name)) return GONE;
  }
  return node.has("cachePoint") && entries.size === 0 ? GONE : new Fields(entries);
}

function strippedList(items: readonly Value[], markers: Value[]): Remainder {
  const left = items.map((item) => stripped(item, markers)).filter((item) => item !== GONE);
  return left.length > 0 ? left : GONE;
}
