import assert from "node:assert/strict";
import { beforeEach, describe, it } from "node:test";

import { restricted, tainted } from "../src/sensitive/index.js";
import { markedTexts, MOST_REMEMBERED } from "../src/sensitive/memory.js";
import { bundleWith, claudeCall, planned } from "./plans.js";

const BUNDLE = bundleWith();
const HANDBOOK = "Answer as the handbook says. How do I reset my password? Follow the link. ".repeat(20);
const SECRET = 'Zoë "Z" earns 81,500 euros\na year.';
const HELLO = { role: "user", content: "Hello." };

const text = (words: string) => ({ type: "text", text: words });
const call = (input: unknown) => ({ type: "tool_use", id: "t1", name: "fig", input });

function plan(fields: object) {
  return planned(BUNDLE, claudeCall({ system: HANDBOOK, messages: [HELLO], ...fields }));
}

/** How many blocks of this reply the last marker covers. */
function cachedBlocks(...content: object[]): number {
  const { written } = plan({ messages: [HELLO, { role: "assistant", content }, HELLO] }).hints;
  return written?.piece === 3 ? written.block + 1 : 0;
}

beforeEach(() => markedTexts.forgetAll());

describe("the prefix ends before", () => {
  const bytes = Uint8Array.from({ length: 40 }, (_, index) => index * 6);
  const base64 = Buffer.from(bytes).toString("base64");
  const image = { type: "image", source: { type: "base64", data: base64 } };
  const failure = new Error("The look-up in the payroll failed.", { cause: null });
  failure.cause = failure;
  const cases: [string, unknown, object][] = [
    ["a text inside another", SECRET, text(`Note: ${SECRET} End.`)],
    ["a text that was trimmed", ` ${SECRET}\n`, text(SECRET)],
    ["a text that was put in JSON twice", SECRET, text(JSON.stringify([JSON.stringify({ note: SECRET })]))],
    ["a short text as a whole string", "Bob", call({ who: "Bob" })],
    ["a short text with a quote", 'pa"ss', text('pa"ss')],
    ["a short text that ends in a backslash", "pass\\", text("pass\\")],
    ["a short text with a quote, in JSON", 'a"', text(JSON.stringify({ who: 'a"' }))],
    ["a short text with digits inside another", "DE89 3704", text("Pay DE89 3704 now.")],
    ["a text with no letters", "👍", text("👍")],
    ["a text with a lone surrogate", "half of an emoji: \ud83d", text("It is half of an emoji: \ud83d.")],
    ["a part of marked JSON", JSON.stringify({ note: SECRET, page: 1 }), text(SECRET)],
    ["a record of numbers", { salary: 81500, age: 41 }, call({ age: 41, salary: 81500 })],
    ["a record of numbers that was printed", { salary: 81500 }, text(JSON.stringify({ salary: 81500 }, null, 2))],
    ["a record with a BigInt, sent as a number", { account: 81500n }, call({ account: 81500 })],
    ["a record with a BigInt, sent as a string", { account: 81500n }, call({ account: "81500" })],
    ["an error's message", new Error(SECRET), text(`Error: ${SECRET}`)],
    ["an error's cause", new Error("It failed.", { cause: new Error(SECRET) }), text(SECRET)],
    ["an error as JSON, which has no message", { failure, salary: 81500 }, call({ failure: {}, salary: 81500 })],
    ["the message of an error that is its own cause", failure, text(failure.message)],
    ["one of several errors", new AggregateError([new Error(SECRET)]), text(SECRET)],
    ["the short first block of a message", { role: "assistant", content: [text("So."), text(SECRET)] }, text("So.")],
    ["an image that was given as bytes", { type: "image", image: bytes }, image],
    ["an image that was given as a data URL", `data:image/png;base64,${base64}`, image],
  ];
  for (const [name, data, block] of cases) {
    it(name, () => {
      assert.equal(cachedBlocks(text("Hi."), block, text("Bye.")), 3);
      assert.equal(tainted(data), data);
      assert.equal(cachedBlocks(text("Hi."), block, text("Bye.")), 1);
    });
  }
});

it("takes no other text for a marked one", () => {
  tainted([text("Bob"), text(SECRET)]);
  assert.equal(cachedBlocks(text("Ask Bob."), text(SECRET.replace("Z", "Y")), call({ Bob: 1 })), 3);
});

it("lets instructions that were already in use quote tainted speech, but not restricted text", () => {
  plan({});
  tainted("How do I reset my password?");
  assert.equal(plan({}).bypassReason, null);
  assert.equal(plan({ system: `${HANDBOOK} New.` }).bypassReason, "sensitivity");
  restricted("How do I reset my password?");
  assert.equal(plan({}).bypassReason, "sensitivity");
});

it("does not take a turn for the instructions that have the same hash", () => {
  const messages = [{ role: "system", content: HANDBOOK }, HELLO];
  const chat = { ...claudeCall({ messages }), api: "openai-chat" as const };
  planned(BUNDLE, chat);
  tainted("How do I reset my password?");
  assert.equal(planned(BUNDLE, chat).hints.sensitive, false);
  assert.equal(planned(BUNDLE, claudeCall({ messages })).hints.sensitive, true);
});

it("caches nothing after a tainted tool, even one that was already in use", () => {
  const tool = { name: "a", description: "Comes from an unknown server." };
  const tools = [tool, { name: "b", description: HANDBOOK }];
  assert.equal(plan({ tools }).bypassReason, null);
  tainted(tool);
  assert.equal(plan({ tools }).bypassReason, "sensitivity");
});

it("finds a text of either kind in a piece that was searched before it was marked", () => {
  const blocks = [text("First, nothing."), text("Ann"), text(SECRET)];
  restricted(["A long text that is nowhere in it.", "Bob"]);
  assert.equal(cachedBlocks(...blocks), 3);
  restricted(SECRET);
  restricted("Eve");
  assert.deepEqual([cachedBlocks(...blocks), cachedBlocks(...blocks)], [2, 2]);
  assert.equal(cachedBlocks(...blocks.slice(0, 2)), 2);
  restricted("Ann");
  restricted("Another long text that is nowhere in it.");
  assert.equal(cachedBlocks(...blocks.slice(0, 2)), 1);
});

it("caches nothing where a parameter holds marked text", () => {
  assert.equal(plan({ output_config: { note: restricted(SECRET) } }).bypassReason, "sensitivity");
});

it("refuses a promise, which would mark nothing", () => {
  assert.throws(() => restricted(Promise.resolve(SECRET)), /Await it first/);
});

it("forgets the oldest texts, but not those that are held, in use, or of the other mark", () => {
  const held = tainted(text("A block that the program holds."));
  const error = tainted(new Error("The message of an error that the program holds."));
  const inUse = text(tainted("A text that requests still have."));
  const confidential = text(restricted(SECRET));
  const old = text(tainted("A text that nothing has any more."));
  for (let number = 0; number < MOST_REMEMBERED; number += 1) {
    tainted(`Text ${number}`);
    if (number === MOST_REMEMBERED / 2) cachedBlocks(inUse);
  }
  assert.deepEqual(
    [held, text(error.message), inUse, confidential, old].map((block) => cachedBlocks(block)),
    [0, 0, 0, 0, 1],
  );
});
