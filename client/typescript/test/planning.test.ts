import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { beforeEach, describe, it } from "node:test";
import { getHeapSnapshot } from "node:v8";
import { buffer } from "node:stream/consumers";

import { Hasher, RequestBody, uncached, type Api, type Scope } from "../src/planning/index.js";
import { restricted } from "../src/sensitive/index.js";
import { markedTexts } from "../src/sensitive/memory.js";
import { caseFile, everyCase } from "./cases.js";
import { bundleWith, canonical, claudeCall, planned, type Call } from "./plans.js";

const KEYS = caseFile<{ hashing_key: string; principal: { name: string; hash: string } }>("keys");
const LONG = "Answer as the handbook says. ".repeat(200);
const HELLO = { role: "user", content: "Hello." };

beforeEach(() => markedTexts.forgetAll());

everyCase<Call & { settings: object; consents?: object[]; expect: object }>("planning", "cases", (given) => {
  const fields = {
    workspace_policy: { defaults: given.settings },
    ...(given.consents && { consents: given.consents }),
  };
  const plan = planned(bundleWith(fields), given);
  assert.deepEqual(given.expect, {
    sent: plan.body.text,
    bypass_reason: plan.bypassReason,
    reuse_key: plan.reuseKey,
    ttl_seconds: plan.ttlSeconds,
    prefix_tokens: plan.prefixTokens,
    segments: plan.segments,
  });
});

everyCase<{ settings: object; scope: Scope; reuse_key: string; tag: string }>("keys", "reuse_keys", (given) => {
  const defaults = { min_prefix_tokens: 1024, ...given.settings };
  const bundle = bundleWith({ hashing_key: KEYS.hashing_key, workspace_policy: { defaults } });
  const plan = planned(bundle, { ...claudeCall({ system: LONG, messages: [HELLO] }), scope: given.scope });
  assert.equal(plan.reuseKey, given.reuse_key);
  assert.ok(plan.body.text.includes(given.tag));
});

everyCase<{ api: Api; request: object; segments: { id: string; hash: string }[] }>("keys", "segments", (given) => {
  const plan = planned(bundleWith({ hashing_key: KEYS.hashing_key }), { ...claudeCall(given.request), api: given.api });
  const named = ({ id, hash }: { id: string; hash: string }) => [id, hash];
  assert.deepEqual(plan.segments.map(named), given.segments.map(named));
});

it("hashes the principal of keys.json", () => {
  assert.equal(new Hasher(KEYS.hashing_key).digest({ principal: KEYS.principal.name }), KEYS.principal.hash);
});

it("computes the HMAC that Node does, for keys and data of any length", () => {
  for (const key of ["", "é", "k".repeat(63), "k".repeat(64), "k".repeat(65), "😀".repeat(40)]) {
    const hasher = new Hasher(key);
    let previous = "";
    for (const length of [0, 1, 55, 64, 300, 100_000, 7]) {
      const data = Buffer.alloc(length, `${length}é`);
      const expected = createHmac("sha256", key).update(previous, "hex").update(data).digest("hex");
      previous = hasher.chained(previous, data);
      assert.equal(previous, expected);
    }
  }
});

it("sorts the keys of an object of any size, and encodes text of any length", () => {
  for (let size = 0; size < 30; size += 1) {
    const entries = Array.from({ length: size }, (_, number) => [`${"k".repeat(number)}é`, "😀".repeat(number ** 2)]);
    // Reversed, since a longer run of k sorts before the é of a shorter one.
    const expected = JSON.stringify(Object.fromEntries(entries.toReversed()));
    const shuffled = [...entries.filter((_, number) => number % 3), ...entries.filter((_, number) => !(number % 3))];
    assert.equal(canonical(JSON.stringify(Object.fromEntries(shuffled))), expected);
  }
});

describe("a request's text", () => {
  it("is refused unless it is a JSON object, with an error that quotes none of it", () => {
    const texts = [
      "",
      "[]",
      "{",
      '{"secret":}',
      '{"secret":01}',
      '{"secret":"\\x"}',
      '{"a":"secret\\',
      '{"a":1,}',
      "{}x",
    ];
    for (const text of texts) {
      assert.throws(
        () => RequestBody.read(text),
        (error) => error instanceof SyntaxError && !error.message.includes("secret"),
      );
    }
  });

  it("may hold a million escapes", () => {
    const text = "\n".repeat(1_000_000);
    assert.ok(RequestBody.read(JSON.stringify({ text })).field("text") === text);
  });

  it("keeps its numbers and its order when a field is set or removed", () => {
    const body = RequestBody.read('{"b":1.0,"2":{"x": 9007199254740993},"a":1}').withFields({ a: undefined, c: "\n" });
    assert.equal(body.text, '{"b":1.0,"2":{"x": 9007199254740993},"c":"\\n"}');
  });

  it("loses its markers where no policy is known, and is otherwise left alone", () => {
    const unmarked = RequestBody.read('{ "messages": [7] }');
    assert.equal(uncached(unmarked), unmarked);
    assert.equal(uncached(RequestBody.read('{"messages":[7,{"cache\\u005fcontrol":{}}]}')).text, '{"messages":[7,{}]}');
  });
});

describe("the pieces that are kept between calls", () => {
  const conversation = (...replies: string[]) =>
    claudeCall({
      system: LONG,
      messages: [HELLO, ...replies.map((content) => ({ role: "assistant", content })), HELLO],
    });
  const lastHash = (reply: string, fields = {}) => planned(bundleWith(fields), conversation(reply)).hashes.at(-1);

  it("do not stand for another text of the same length, or another hashing key", () => {
    const hash = lastHash("One.");
    assert.notEqual(lastHash("Two."), hash);
    assert.equal(lastHash("One."), hash);
    assert.notEqual(lastHash("One.", { hashing_key: "another" }), hash);
  });

  it("come to cover a long conversation over a few calls, and change no plan", (t) => {
    const call = conversation(...Array.from({ length: 100 }, (_, number) => `${number} ${LONG}`));
    const chained = t.mock.method(Hasher.prototype, "chained");
    const first = planned(bundleWith(), call);
    const hashCounts = [chained.mock.callCount()];
    for (let round = 0; round < 5; round += 1) {
      chained.mock.resetCalls();
      assert.deepEqual(planned(bundleWith(), call).segments, first.segments);
      hashCounts.push(chained.mock.callCount());
    }
    assert.ok(hashCounts[1]! > 90 && hashCounts[5]! < 10, hashCounts.join());
  });

  it("hold no marked data, even if it was marked after a call, and nothing that follows it", async () => {
    // As bytes, since a string of the test's own would be in the heap.
    const randomText = () => Buffer.from(crypto.randomUUID());
    const [before, secret, later] = [randomText(), randomText(), randomText()];
    const plan = () => void planned(bundleWith(), conversation(...[before, secret, later].map(String)));
    plan();
    restricted(secret.toString());
    plan();
    // The engine holds the last string that any pattern matched.
    /./.test("-");
    const heap = await buffer(getHeapSnapshot());
    assert.deepEqual([heap.includes(before), heap.includes(secret), heap.includes(later)], [true, false, false]);
  });
});
