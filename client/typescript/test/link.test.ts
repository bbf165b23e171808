import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { describe, it, type TestContext } from "node:test";
import { promisify } from "node:util";

import type { Holacache } from "../src/index.js";
import { connect, Control, eventually, MESSAGES, POST, provider } from "./fakes.js";

/** Makes calls, and says whether the last one had markers. */
async function call(cache: Holacache, count = 1): Promise<boolean | undefined> {
  const { fetch, marked } = provider();
  for (let run = 1; run <= count; run += 1)
    await (await cache.fetch({ fetch, session: "s", run })(MESSAGES, POST)).text();
  return marked().at(-1);
}

/** As in a process that was frozen: one clock has moved, and no timer has run. */
function shift(t: TestContext, clock: { now(): number }, seconds: number): void {
  const now = clock.now.bind(clock);
  t.mock.method(clock, "now", () => now() + seconds * 1000);
}

describe("the policy", () => {
  const jumps = [
    ["the wall clock passes the lease", Date, 901],
    ["the monotonic clock passes the lease", performance, 901],
    ["the wall clock is set back", Date, -60],
  ] as const;
  for (const [name, clock, seconds] of jumps) {
    it(`gives no markers once ${name}, until the server confirms it`, async (t) => {
      const { cache, control } = await connect(t);
      assert.equal(await call(cache), true);
      shift(t, clock, seconds);
      assert.equal(await call(cache), false);
      assert.equal(await cache.ready(30), true);
      assert.deepEqual([await call(cache), control.pollStatuses], [true, [200, 304]]);
    });
  }

  it("follows a revocation at the next poll", async (t) => {
    const control = await Control.start(t);
    control.bundle.poll_seconds = 1;
    const { cache } = await connect(t, {}, control);
    control.bundle = { ...control.bundle, revision: 2, consents: [] };
    await eventually(() => cache.decide("anthropic", "claude").bypass_reason === "retention");
    assert.equal(await call(cache), false);
  });

  it("outlasts an outage and an older revision, and ends when the key is refused", async (t) => {
    const { cache, control, warnings } = await connect(t);
    const isLeasedAfter = async (outage: Control["outage"]) => {
      control.outage = outage;
      shift(t, performance, 31);
      await cache.flush(30);
      return cache.decide("anthropic", "claude").emit_markers;
    };
    assert.equal(await isLeasedAfter([503]), true);
    assert.equal(await isLeasedAfter([200, {}, "<html>"]), true);
    assert.equal(await isLeasedAfter([200, {}, { ...control.bundle, revision: 0, consents: [] }]), true);
    assert.equal(await isLeasedAfter([401]), false);
    assert.equal(warnings.length, 4);
  });

  it("yields to a seat's variable", async (t) => {
    const { cache } = await connect(t);
    process.env.MIRA_CACHE_CHAT = "off";
    t.after(() => delete process.env.MIRA_CACHE_CHAT);
    const reasons = ["chat", "other"].map((seat) => cache.decide("anthropic", "claude", { seat }).bypass_reason);
    assert.deepEqual(reasons, ["off", null]);
  });
});

describe("a model call goes on", () => {
  for (const options of [{ url: "no url" }, { url: "http://" }, { key: "two\nlines" }]) {
    it(`with ${JSON.stringify(options)}`, async (t) => {
      const { cache, warnings } = await connect(t, options);
      assert.deepEqual([await cache.ready(), await call(cache), await cache.flush()], [false, false, true]);
      assert.match(warnings[0] ?? "", /HOLACACHE_(URL|KEY) must be set/);
    });
  }

  it("while the server is silent", async (t) => {
    const control = await Control.start(t);
    control.outage = "silence";
    const { cache } = await connect(t, {}, control);
    assert.deepEqual([await cache.ready(0.01), await call(cache), await cache.flush(0.01)], [false, false, false]);
    assert.deepEqual(cache.outbox(), { waiting: 1, dropped: 0 });
  });
});

describe("the outbox", () => {
  it("empties by itself, after a failure too", async (t) => {
    const { cache, control } = await connect(t);
    control.eventFaults = [[404]];
    await call(cache, 2);
    await eventually(() => cache.outbox().waiting === 0);
    assert.deepEqual([control.batchSizes, control.events.length], [[2, 2], 2]);
  });

  it("drops the oldest events when it is full, and counts them", async (t) => {
    const { cache, reported } = await connect(t, { outboxLimit: 2 });
    await call(cache, 5);
    assert.deepEqual(cache.outbox(), { waiting: 2, dropped: 3 });
    assert.deepEqual(
      (await reported()).map((event) => event.run),
      ["4", "5"],
    );
  });

  it("says so if a call ends after the close", async (t) => {
    const { cache, warnings } = await connect(t);
    await cache.close(30);
    await call(cache);
    assert.match(warnings.join(), /after close\(\) are not reported/);
  });

  it("obeys Retry-After", async (t) => {
    const { cache, control } = await connect(t);
    control.eventFaults = [[503], [429, { "retry-after": "600" }]];
    await call(cache);
    assert.deepEqual([await cache.flush(30), await cache.flush(30), control.batchSizes], [false, false, [1, 1]]);
    shift(t, performance, 601);
    assert.equal(await cache.flush(30), true);
  });

  it("splits a batch that is too large, and counts what the server refuses", async (t) => {
    const { cache, control } = await connect(t);
    const rejection = { accepted: 0, rejected: [{ field: "time", detail: "is more than a day ahead" }] };
    control.eventFaults = [[413], [413], [413], [200, {}, rejection], [200, {}, "a proxy's page"]];
    await call(cache, 4);
    assert.deepEqual([await cache.flush(30), await cache.flush(30)], [false, true]);
    assert.deepEqual([control.batchSizes, cache.outbox()], [[4, 2, 1, 1, 1, 1, 1], { waiting: 0, dropped: 2 }]);
  });

  it("gives a released server only the fields that it knows", async (t) => {
    const control = await Control.start(t);
    control.bundle.event_version = 1;
    const { cache, reported } = await connect(t, { team: "search" }, control);
    await call(cache);
    assert.deepEqual(
      (await reported()).map((event) => "team" in event),
      [false],
    );
  });

  it("sends events again in the older form, if the server was downgraded since the last poll", async (t) => {
    const { cache, control, reported } = await connect(t, { team: "search" });
    control.bundle.event_version = 1;
    control.eventFaults = [[200, {}, { accepted: 0, rejected: [{ field: "team", detail: "is not a known field" }] }]];
    await call(cache);
    const haveTeam = (await reported()).map((event) => "team" in event);
    assert.deepEqual([haveTeam, cache.outbox().dropped], [[false], 0]);
  });

  it("keeps its events whole while a busy server cannot say its version", async (t) => {
    const control = await Control.start(t);
    control.bundle.format = 0;
    control.keyFaults = [[503], [429]];
    const { cache, reported } = await connect(t, { team: "search" }, control);
    await call(cache);
    assert.deepEqual([await cache.flush(30), await cache.flush(30)], [false, false]);
    assert.equal((await reported())[0]?.team, "search");
  });
});

describe("a script that forgets to close", () => {
  function run(control: Control, body: string) {
    const script = `
      import { Holacache } from ${JSON.stringify(new URL("../src/index.ts", import.meta.url))};
      const cache = new Holacache({ url: ${JSON.stringify(control.url)}, key: "key-1" });
      const send = cache.fetch({ fetch: async () => new Response("{}", { status: 500 }) });
      ${body}`;
    return promisify(execFile)(process.execPath, ["--import=tsx", "--input-type=module", "--eval", script]);
  }
  const CALL = `await send(${JSON.stringify(MESSAGES)}, ${JSON.stringify(POST)});`;

  it("gets its events out, even after a flush that failed", async (t) => {
    const control = await Control.start(t);
    control.eventFaults = [[404]];
    await run(control, `await cache.ready(30); ${CALL} await cache.flush(30);`);
    assert.equal(control.events.length, 1);
  });

  it("ends before a silent server's requests time out, and says what is lost", async (t) => {
    const control = await Control.start(t);
    control.outage = "silence";
    const { stderr } = await run(control, CALL);
    assert.match(stderr, /events that were not sent: 1/);
    assert.doesNotMatch(stderr, /cannot be reached/);
  });
});
