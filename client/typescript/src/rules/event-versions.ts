/** Which fields each version of the event has. A server rejects an event with a field that it does not know. */

import type { Event } from "./events.js";

// Every released server takes events of this version.
export const FIRST_EVENT_VERSION = 1;
const FIELDS_ADDED_BY_VERSION = new Map<number, (keyof Event)[]>([
  [2, ["inference_geo", "billed", "first_read_tokens", "held_tokens"]],
  [3, ["team", "user", "release"]],
  [4, ["can_keep_alive"]],
]);

/** An event as a server that takes `version` can read it. */
export function asVersion(event: Event, version: number): Event {
  const older = { ...event };
  for (const [since, names] of FIELDS_ADDED_BY_VERSION) {
    if (since <= version) continue;
    for (const name of names) delete older[name];
  }
  // Such a server charges for every call but one that failed.
  if (event.billed === false && !("billed" in older)) older.status = "failed";
  return older;
}
