/** Whose calls these are. */

import type { Scope } from "../planning/index.js";

/** Ids are often numbers. An empty one names nobody. */
export type Name = string | number | bigint | null | undefined;

export interface ScopeNames {
  /** The end user on whose behalf the calls are made. Only a keyed hash of it is reported. */
  principal?: Name;
  /** The conversation. */
  session?: Name;
  run?: Name;
  /** The version of the prompt. A new one starts a new cache. */
  profile?: Name;
  /** The cached prefix ends before the first result of any of these tools. */
  taintedTools?: Iterable<string> | undefined;
  /** The cached prefix ends before the first result of any of these tools. */
  restrictedTools?: Iterable<string> | undefined;
}

export function asName(value: Name): string | null {
  const text = String(value ?? "");
  // All such values read alike, so different users would share one cache.
  if (typeof value === "function" || (typeof value === "object" && text.startsWith("[object "))) {
    throw new TypeError("A name, such as a session, must be a string or a number: not an object, promise or function.");
  }
  // Through UTF-8, because a lone surrogate could be neither hashed nor sent.
  return Buffer.from(text).toString() || null;
}

export function scopeOf(names: ScopeNames): Scope {
  return {
    principal: asName(names.principal),
    session: asName(names.session),
    run: asName(names.run),
    profile: asName(names.profile),
    sensitiveTools: new Set([...toolsIn(names, "taintedTools"), ...toolsIn(names, "restrictedTools")]),
  };
}

/** The inner scope's names win, and the sensitive tools of both count. */
export function nested(outer: Scope | undefined, inner: Scope | undefined): Scope {
  if (!outer || !inner) return outer ?? inner ?? {};
  return {
    principal: inner.principal ?? outer.principal,
    session: inner.session ?? outer.session,
    run: inner.run ?? outer.run,
    profile: inner.profile ?? outer.profile,
    sensitiveTools: new Set([...(outer.sensitiveTools ?? []), ...(inner.sensitiveTools ?? [])]),
  };
}

function toolsIn(names: ScopeNames, option: "taintedTools" | "restrictedTools"): string[] {
  const given = names[option] ?? [];
  if (typeof given === "string") return [given];
  const tools = Symbol.iterator in Object(given) ? [...given] : null;
  if (!tools?.every((tool) => typeof tool === "string")) throw new TypeError(`${option} takes a list of tools' names.`);
  return tools;
}
