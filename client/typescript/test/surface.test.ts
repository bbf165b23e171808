/** The package's public names. Programs rely on them, so add to these lists and never remove. tsc checks the types. */

import assert from "node:assert/strict";
import { it } from "node:test";

import * as client from "../src/index.js";

export type PublicFields = [
  Pick<client.HolacacheOptions, "agent" | "url" | "key" | "team" | "user" | "release" | "outboxLimit" | "logger">,
  Pick<client.ScopeNames, "principal" | "session" | "run" | "profile" | "taintedTools" | "restrictedTools">,
  Pick<client.FetchOptions, keyof client.ScopeNames | "seat" | "provider" | "fetch">,
  Pick<client.DecideOptions, "seat" | "prefixTokens">,
  Pick<client.OutboxCounts, "waiting" | "dropped">,
  Pick<client.Logger, "warn">,
  // Its fields are those of `/decision`, which the server's own record holds.
  client.Decision,
];

it("exports the recorded names", () => {
  assert.deepEqual(Object.keys(client).sort(), ["Holacache", "restricted", "tainted"]);
  const methods = Object.getOwnPropertyNames(client.Holacache.prototype).sort();
  assert.deepEqual(methods, ["close", "constructor", "decide", "fetch", "flush", "outbox", "ready", "scope"]);
});
