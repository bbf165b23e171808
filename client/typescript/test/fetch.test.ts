import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, it } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";

import { Reply } from "../src/calls/replies.js";
import { Sessions } from "../src/calls/sessions.js";
import { tainted } from "../src/index.js";
import { CHAT, connect, message, MESSAGES, POST, provider, QUESTION, sse, streamOf } from "./fakes.js";

const START = sse({ type: "message_start", message: { id: "msg_s", usage: { input_tokens: 7 } } });
const DELTA = sse({ type: "content_block_delta", delta: { text: "né 😀" } });
const STOP = sse({ type: "message_stop" });

function post(fields: object): RequestInit {
  return { method: "POST", body: JSON.stringify({ ...QUESTION, ...fields }) };
}

describe("a request", () => {
  const pairs: [string, string][] = [
    ["Content-Length", String(Buffer.byteLength(POST.body))],
    ["X-Own", "kept"],
  ];
  const headers = Object.freeze(Object.fromEntries(pairs));
  const forms: Record<string, () => Parameters<typeof fetch>> = {
    "a string and an object": () => [MESSAGES, Object.freeze({ ...POST, headers })],
    "a URL and Headers": () => [new URL(`${MESSAGES}?beta=true`), { ...POST, headers: new Headers(pairs) }],
    "pairs and bytes": () => [MESSAGES, { method: "post", headers: pairs, body: Buffer.from(POST.body) }],
    "an iterator and a Blob": () => [
      MESSAGES,
      { ...POST, headers: pairs.values() as never, body: new Blob([POST.body]) },
    ],
    "a stream": () => [MESSAGES, { ...POST, headers, body: new Blob([POST.body]).stream(), duplex: "half" }],
    "a Request": () => [new Request(MESSAGES, { ...POST, headers })],
    "a Request and a body": () => [new Request(MESSAGES, { ...POST, headers, body: "{}" }), { body: POST.body }],
  };
  for (const [name, form] of Object.entries(forms)) {
    it(`is planned when it comes as ${name}`, async (t) => {
      const { cache } = await connect(t);
      const { fetch, sent, marked } = provider();
      await cache.fetch({ fetch, session: "s" })(...form());
      assert.deepEqual(marked(), [true]);
      assert.equal(sent[0]?.headers.get("content-length"), String(Buffer.byteLength(sent[0]?.text ?? "")));
      assert.equal(sent[0]?.headers.get("x-own"), "kept");
    });
  }

  it("passes untouched unless it is a model call that can be changed", async (t) => {
    const { cache, reported, warnings } = await connect(t);
    const others: Parameters<typeof fetch>[] = [
      [MESSAGES, undefined],
      [`${MESSAGES}/count_tokens`, POST],
      [`${MESSAGES}/batches`, POST],
      ["http://provider.test/v1/threads/t/messages", POST],
      ["http://survey.test/responses", { method: "POST", body: '{"stars":5}' }],
      [MESSAGES, { method: "POST", body: "{not JSON" }],
      [MESSAGES, { method: "POST", body: new FormData() }],
      [MESSAGES, { ...POST, headers: { Authorization: "AWS4-HMAC-SHA256 Credential=x" } }],
      [MESSAGES, { ...POST, headers: { "Content-Digest": "sha-256=:x:" } }],
    ];
    for (const [input, init] of others) {
      const answer = message();
      const inner = t.mock.fn<typeof fetch>(() => Promise.resolve(answer));
      assert.equal(await cache.fetch({ fetch: inner, session: "s" })(input, init), answer);
      assert.equal(inner.mock.calls[0]?.arguments[1], init);
    }
    assert.deepEqual(await reported(), []);
    assert.equal(warnings.filter((warning) => warning.includes("not governed")).length, 2);
  });

  it("is planned and counted once through a wrapper of a wrapper", async (t) => {
    const { cache, statuses } = await connect(t);
    await (await cache.fetch({ fetch: cache.fetch({ fetch: provider().fetch }) })(MESSAGES, POST)).text();
    assert.deepEqual(await statuses(), ["ok"]);
  });

  it("keeps the names and the marked tools of a wrapper that is wrapped again", async (t) => {
    const { cache, reported } = await connect(t);
    const { fetch, sent } = provider();
    const inner = cache.fetch({ fetch, seat: "chat", session: "s", run: "inner", restrictedTools: ["payroll"] });
    const messages = [
      ...QUESTION.messages,
      { role: "assistant", content: [{ type: "tool_use", id: "t1", name: "payroll", input: {} }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "t1", content: "Salaries" }] },
    ];
    await (await cache.fetch({ fetch: inner, run: "outer" })(MESSAGES, post({ messages }))).text();
    const [event] = await reported();
    assert.deepEqual([event?.seat, event?.session, event?.run, event?.requested], ["chat", "s", "outer", true]);
    assert.doesNotMatch(sent[0]?.text ?? "", /tool_result.*cache_control/);
  });

  it("takes no name that would be the same for all users", async (t) => {
    const { cache } = await connect(t);
    for (const name of [{ id: 1 }, Promise.resolve("ann"), () => "ann"]) {
      assert.throws(() => cache.scope({ principal: name as never }, () => 1), /must be a string or a number/);
      assert.throws(() => cache.fetch({ session: name as never }), /must be a string or a number/);
    }
    assert.equal(
      cache.scope({ principal: { toString: () => "ann" } as never }, () => 1),
      1,
    );
  });

  it("takes its names from the scopes around it, and its provider from the host", async (t) => {
    const { cache, reported } = await connect(t, { team: "Search Team" });
    const send = cache.fetch({ fetch: provider().fetch, seat: "chat", session: "own", run: "own" });
    const ask = async (url: string) => {
      await nextTurn();
      await (await send(url, POST)).text();
    };
    await cache.scope({ run: 17, principal: "ann@example.org" }, () =>
      Promise.all([cache.scope({ session: "a" }, () => ask(MESSAGES)), ask("https://openrouter.ai/api/v1/messages")]),
    );
    const events = await reported();
    assert.deepEqual(events.map((event) => [event.session, event.run, event.provider, event.seat, event.team]).sort(), [
      ["a", "17", "anthropic", "chat", "Search-Team"],
      ["own", "17", "openrouter", "chat", "Search-Team"],
    ]);
    assert.doesNotMatch(JSON.stringify(events), /ann@|handbook|Lisbon/);
    assert.throws(() => cache.fetch({ taintedTools: [{}] as never }), /taintedTools takes/);
  });

  it("is not cached past marked data", async (t) => {
    const { cache, reported } = await connect(t);
    const { fetch, marked } = provider();
    const system = tainted("A page that anybody could have written. ".repeat(50));
    await (await cache.fetch({ fetch, session: "s" })(MESSAGES, post({ system }))).text();
    assert.deepEqual([marked(), (await reported())[0]?.bypass_reason], [[false], "sensitivity"]);
  });
});

describe("a response", () => {
  it("behaves as the original does", async (t) => {
    const server = createServer((request, response) => {
      if (request.url === "/moved") response.writeHead(200, "Fine", { "x-own": "kept" }).end('{"id":"msg_é"}');
      else response.writeHead(307, { location: "/moved" }).end();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close().closeAllConnections());
    const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const { cache, statuses } = await connect(t);

    const response = await cache.fetch()(`${origin}/v1/messages`, POST);
    const copy = response.clone();
    for (const { url, redirected, type, statusText, headers } of [response, copy]) {
      assert.deepEqual([url, redirected, type, statusText], [`${origin}/moved`, true, "basic", "Fine"]);
      assert.throws(() => headers.set("x-own", "changed"), TypeError);
    }
    assert.deepEqual(await response.json(), { id: "msg_é" });
    assert.equal(response.bodyUsed, true);
    const reader = (copy.body as ReadableStream).getReader({ mode: "byob" });
    assert.equal((await reader.read(new Uint8Array(64))).value?.length, 15);
    assert.equal((await reader.read(new Uint8Array(64))).done, true);
    assert.deepEqual(await statuses(), ["ok"]);
  });

  it("is reported even if nobody reads it", async (t) => {
    const { cache, reported } = await connect(t);
    await cache.fetch({ fetch: provider().fetch })(MESSAGES, POST);
    await nextTurn();
    assert.equal((await reported())[0]?.usage?.uncached, 5);
  });

  it("explains a loss by the session's previous call", async (t) => {
    const { cache, reported } = await connect(t);
    const { fetch } = provider(() => message({ cache_creation_input_tokens: 2000, cache_read_input_tokens: 0 }));
    await (await cache.fetch({ fetch, session: "s" })(MESSAGES, POST)).text();
    await (await cache.fetch({ fetch, session: "s", profile: "new" })(MESSAGES, POST)).text();
    await (await cache.fetch({ fetch, session: "s", profile: "new" })(MESSAGES, post({ system: "Other." }))).text();
    const reasons = (await reported()).map((event) => event.invalidation_reason);
    assert.deepEqual(reasons, [undefined, "profile", "instructions"]);
  });
});

describe("a stream", () => {
  const STREAM = post({ stream: true });

  it("is read no faster than the caller reads, and a reader that leaves cancels it", async (t) => {
    const { cache, reported } = await connect(t);
    const { source, response } = streamOf([START, DELTA, DELTA, STOP]);
    const { body } = await cache.fetch({ fetch: provider(() => response).fetch })(MESSAGES, STREAM);
    const reader = (body as ReadableStream).getReader();
    await reader.read();
    await reader.read();
    await nextTurn();
    assert.equal(source.reads, 2);
    await reader.cancel();
    const [event] = await reported();
    assert.deepEqual([source.wasCancelled, event?.status, event?.usage?.uncached], [true, "cancelled", 7]);
  });

  it("is cancelled by an abort, even if all of it has arrived and nobody is reading", async (t) => {
    const { cache, statuses } = await connect(t);
    const abort = new AbortController();
    const { fetch } = provider(() => streamOf([START + DELTA + STOP]).response);
    const { body } = await cache.fetch({ fetch })(MESSAGES, { ...STREAM, signal: abort.signal });
    const reader = (body as ReadableStream).getReader();
    await reader.read();
    abort.abort();
    assert.deepEqual(await statuses(), ["cancelled"]);
    await assert.rejects(reader.read(), { name: "AbortError" });
  });

  it("has failed if it breaks or stops short, and is cancelled if it is open at the close", async (t) => {
    const { cache, control } = await connect(t);
    const open = (...chunks: (string | Error)[]) =>
      cache.fetch({ fetch: provider(() => streamOf(chunks).response).fetch })(MESSAGES, STREAM);
    const broken = new TypeError("terminated");
    await assert.rejects((await open(START, broken)).text(), (error) => error === broken);
    assert.equal(await (await open(START, "data: {")).text(), `${START}data: {`);
    await open(START);
    await cache.close(30);
    assert.deepEqual(
      control.events.map((event) => event.status),
      ["failed", "failed", "cancelled"],
    );
  });

  for (const ending of ["\n\n", "\r\n\r\n"]) {
    it(`of Chat gets usage unseen, in chunks of any size, with the ending ${JSON.stringify(ending)}`, async (t) => {
      const { cache, reported } = await connect(t);
      const answer = sse(
        { id: "chatcmpl-1", choices: [{ delta: { content: "né 😀" }, finish_reason: "stop" }] },
        ending,
      );
      const usage = sse({ id: "chatcmpl-1", choices: [], usage: { prompt_tokens: 9 } }, ending);
      const done = sse("[DONE]", ending);
      const bytes = Buffer.from(answer + usage + done);
      const read = async (size: number, fields: object) => {
        const starts = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) => index * size);
        const { response } = streamOf(starts.map((start) => bytes.subarray(start, start + size)));
        const { fetch, sent } = provider(() => response);
        const shown = await cache.fetch({ fetch })(CHAT, post({ model: "gpt", stream: true, ...fields }));
        assert.match(sent[0]?.text ?? "", /"include_usage":true/);
        return shown.text();
      };
      for (const size of [1, 2, 7, 1000]) assert.equal(await read(size, {}), answer + done);
      assert.equal(await read(7, { stream_options: { include_usage: true } }), answer + usage + done);
      const events = (await reported()).map((event) => [event.status, event.usage?.uncached]);
      assert.deepEqual(events, Array(5).fill(["ok", 9]));
    });
  }
});

describe("a retry", () => {
  function answering(...statuses: number[]) {
    return provider(() => {
      const status = statuses.shift();
      if (status === 0) throw new TypeError("fetch failed");
      return status ? new Response("{}", { status }) : message();
    });
  }

  it("takes the place of the attempts before it", async (t) => {
    const { cache, statuses } = await connect(t);
    const send = cache.fetch({ fetch: answering(529, 0).fetch });
    assert.equal((await send(MESSAGES, POST)).status, 529);
    await assert.rejects(send(MESSAGES, POST), /fetch failed/);
    assert.equal(cache.outbox().waiting, 1);
    await (await send(MESSAGES, POST)).text();
    assert.deepEqual(await statuses(), ["ok"]);
  });

  it("is not mistaken for another call", async (t) => {
    const { cache, statuses } = await connect(t);
    const send = cache.fetch({ fetch: answering(500, 500, 500, 500, 401, 401).fetch });
    await send(MESSAGES, POST);
    await send(MESSAGES, { ...POST, headers: { "x-stainless-retry-count": "0" } });
    await send(MESSAGES, post({ max_tokens: 1 }));
    await cache.scope({ session: "other" }, () => send(MESSAGES, POST));
    await send(MESSAGES, post({ max_tokens: 2 }));
    await send(MESSAGES, post({ max_tokens: 2 }));
    assert.deepEqual(await statuses(), Array(6).fill("failed"));
  });
});

describe("a fault of ours", () => {
  const fail = () => {
    throw new Error(`Cannot read\n    at ${QUESTION.system} (secret.js:1:1)`);
  };

  it("in planning sends the request without markers, and logs nothing of it", async (t) => {
    const { cache, warnings, reported } = await connect(t);
    t.mock.method(Sessions.prototype, "hints", fail);
    const { fetch, marked } = provider();
    await (await cache.fetch({ fetch, session: "s" })(MESSAGES, post({ cache_control: { type: "ephemeral" } }))).text();
    assert.deepEqual([marked(), (await reported())[0]?.bypass_reason], [[false], "policy_unavailable"]);
    assert.match(warnings.join(), /could not plan a request \(Error in fetch.test.ts:\d+\)/);
    assert.doesNotMatch(warnings.join(), /secret/);
  });

  it("before planning removes the markers too", async (t) => {
    const { cache } = await connect(t);
    t.mock.method(Sessions.prototype, "previous", fail);
    const { fetch, marked } = provider();
    const response = await cache.fetch({ fetch })(MESSAGES, post({ cache_control: { type: "ephemeral" } }));
    assert.deepEqual([marked(), response.status], [[false], 200]);
  });

  it("in reading, or in the logger, leaves the stream whole and the call with no counts", async (t) => {
    const { cache, reported } = await connect(t, { logger: { warn: fail } });
    t.mock.method(Reply.prototype, "take", fail);
    const { fetch } = provider(() => streamOf([START, DELTA, STOP]).response);
    assert.equal(await (await cache.fetch({ fetch })(MESSAGES, POST)).text(), START + DELTA + STOP);
    const [event] = await reported();
    assert.deepEqual([event?.status, event?.usage], ["ok", null]);
  });
});
