import { isObject, type JsonObject } from "./json.js";

/** The object that a text holds as JSON. Null for any other text. */
export function parseObject(text: string): JsonObject | null {
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : null;
  } catch {
    return null;
  }
}
