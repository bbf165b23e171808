/** Leaves out of events the fields that an older server would reject them for. */

import { isDeepStrictEqual } from "node:util";

import type { Bundle } from "../rules/bundle.js";
import { asVersion, FIRST_EVENT_VERSION } from "../rules/event-versions.js";
import type { Event } from "../rules/events.js";
import { parseObject } from "../text.js";
import { isBusy, type Server, Unreachable } from "./server.js";

/** The events as the server takes them. The outbox holds them whole, since they may wait through its upgrade. */
export async function forServer(server: Server, bundle: Bundle | null, events: Event[]): Promise<object[]> {
  let version = bundle?.event_version ?? FIRST_EVENT_VERSION;
  if (!bundle && events.some((event) => !isDeepStrictEqual(asVersion(event, FIRST_EVENT_VERSION), event))) {
    version = await askVersion(server);
  }
  return events.map((event) => asVersion(event, version));
}

/** Even a key that may not read the bundle may ask this. It rejects with `Unreachable` if the server cannot say now. */
async function askVersion(server: Server): Promise<number> {
  const answer = await server.ask("key");
  if (isBusy(answer)) throw new Unreachable(`status ${answer.status}`);
  const version = parseObject(answer.body)?.event_version;
  return answer.status === 200 && typeof version === "number" ? version : FIRST_EVENT_VERSION;
}
