import assert from "node:assert/strict";
import { it } from "node:test";

import { Holacache } from "../src/index.js";
import { connect } from "./fakes.js";

it("refuses a misspelled option, and lists those that it takes", async (t) => {
  const { cache } = await connect(t);
  const misspelled: object = { restricted_tools: ["read_payroll"] };
  const refusal = { name: "TypeError", message: /has no option "restricted_tools". It takes: / };
  assert.throws(() => new Holacache(misspelled), refusal);
  assert.throws(() => cache.fetch(misspelled), refusal);
  assert.throws(() => cache.scope(misspelled, () => assert.fail("The work must not run.")), refusal);
  assert.throws(() => cache.decide("anthropic", "claude-sonnet-4-6", misspelled), refusal);
});

it("refuses a name in place of the options", () => {
  assert.throws(() => new Holacache("planner" as never), { name: "TypeError", message: /takes an object.*agent/ });
});
