import assert from "node:assert/strict";
import { it } from "node:test";
import { inspect } from "node:util";

import type { JsonObject } from "../src/json.js";
import { catalogOf, parseBundle, type Bundle } from "../src/rules/bundle.js";
import { covers, type CacheUse } from "../src/rules/consents.js";
import { consentsFor, resolve } from "../src/rules/decision.js";
import { closedGates } from "../src/rules/gates.js";
import { calledModel, entryTtl, findLoss, type SessionCall } from "../src/rules/losses.js";
import { firstChangedSegment, type Segment } from "../src/rules/segments.js";
import { normaliseUsage, totalInput, type Usage, type UsageFormat } from "../src/rules/usage.js";
import { writesByTtl } from "../src/rules/writes.js";
import { caseFile, everyCase } from "./cases.js";
import { decide, readReply } from "./rules-bridge.js";

const RESOLVER = caseFile<{ now: string; bundle: JsonObject }>("resolver");
const NOW = new Date(RESOLVER.now);
const { capabilities } = caseFile<{ capabilities: JsonObject[] }>("models");

function bodyWith(fields: object = {}): string {
  return JSON.stringify({ ...RESOLVER.bundle, ...fields });
}

function shippedBundleWith(fields: object = {}): Bundle {
  return parseBundle(bodyWith({ capabilities, ...fields }));
}

/** Compares only the fields that `expected` has. */
function assertHas(actual: object, expected: object): void {
  assert.deepEqual(actual, { ...actual, ...expected });
}

interface ResolverCase {
  bundle?: JsonObject;
  local?: JsonObject[];
  ask: { provider: string; model: string };
  expect: { sources?: object };
}

everyCase<ResolverCase>("resolver", "cases", ({ bundle, local, ask, expect: { sources = {}, ...fields } }) => {
  const [decision] = decide(bodyWith(bundle), RESOLVER.now, [{ ...ask, local }]);
  assert.ok(decision);
  assertHas(decision, fields);
  assertHas(decision.sources, sources);
});

interface GateCase {
  provider: string;
  model: string;
  settings: JsonObject;
  ambient: boolean;
  consents: JsonObject[];
  prefix_tokens: number;
  closed: string[];
}

everyCase<GateCase>("gates", "cases", ({ provider, model, settings, ambient, consents, prefix_tokens, closed }) => {
  const bundle = shippedBundleWith({
    tenant_policy: { models: { [`${provider}/${model}`]: settings }, agents: { mira: { ambient } } },
    consents: consents.map((terms) => ({ id: "c", ...terms })),
  });
  const decision = resolve(bundle, provider, model, { now: NOW, agent: "mira", prefixTokens: prefix_tokens });
  assert.equal(decision.bypass_reason, closed[0] ?? null);
  const gates = closedGates({
    ...decision,
    capability: catalogOf(bundle).find(provider, model),
    consent_limits: consentsFor(bundle, provider, model, NOW).map((consent) => consent.max_retention_seconds),
    is_ambient: ambient,
    prefix_tokens,
  });
  assert.deepEqual(gates, closed);
});

interface ConsentCase {
  consent: { expires_after_seconds: number | null };
  call: CacheUse & { ttl_seconds: number };
  covers: boolean;
}

everyCase<ConsentCase>("consents", "cases", ({ consent, call, covers: expected }) => {
  const seconds = consent.expires_after_seconds;
  const expires_at = seconds === null ? null : new Date(NOW.getTime() + seconds * 1000);
  const bundle = shippedBundleWith({
    workspace: { id: "w", slug: call.workspace },
    tenant_policy: { defaults: { mode: "automatic", ttl_seconds: call.ttl_seconds } },
    consents: [{ id: "c", ...consent, expires_at }],
  });
  assert.equal(covers(bundle.consents[0]!, catalogOf(bundle), call, call.ttl_seconds, NOW), expected);
  assert.equal(resolve(bundle, call.provider, call.model, { now: NOW }).emit_markers, expected);
});

interface LossCall {
  seconds: number;
  provider: string;
  model: string;
  session: string | null;
  prompt: { tools: string | null; system: string | null; turns: string[] };
  usage: Usage;
}

/** Each hash covers all that comes before it. */
function segmentsOf({ tools, system, turns }: LossCall["prompt"]): Segment[] {
  const parts = [
    ["tools", tools] as const,
    ["system", system] as const,
    ...turns.map((word, number) => [`turn.${number}`, word] as const),
  ];
  const present = parts.filter(([, word]) => word !== null);
  return present.map(([id], index) => ({ id, hash: present.slice(0, index + 1).join() }));
}

function sessionCallOf(
  { seconds, provider, model: name, prompt, usage }: LossCall,
  previous?: SessionCall,
): SessionCall {
  const model = calledModel(catalogOf(shippedBundleWith()), provider, name);
  const writes = writesByTtl(usage.cache_write, usage.cache_write_by_ttl, null);
  return {
    time: seconds,
    model,
    cacheRead: usage.cache_read,
    cacheWrite: usage.cache_write,
    totalInput: totalInput(usage),
    entryTtl: entryTtl(model, usage.cache_write, writes, null, previous?.entryTtl ?? null),
    reuseKey: name,
    segments: segmentsOf(prompt),
  };
}

// The file's other sections are about keep-alives, which this client does not send, and about the server.
everyCase<{ calls: LossCall[]; expect: object }>("losses", "cases", ({ calls, expect }) => {
  const [before, last] = calls.slice(-2) as [LossCall, LossCall];
  const session: SessionCall[] = [];
  for (const call of calls.filter((call) => call.session && call.session === last.session)) {
    session.push(sessionCallOf(call, session.at(-1)));
  }
  const loss = session.length > 1 ? findLoss(session.at(-2)!, session.at(-1)!) : null;
  const changed_segment = firstChangedSegment(segmentsOf(before.prompt), segmentsOf(last.prompt));
  assert.deepEqual({ reason: loss?.reason ?? null, lost_tokens: loss?.tokens ?? null, changed_segment }, expect);
});

interface UsageCase {
  usage_format: UsageFormat;
  usage: JsonObject;
}

everyCase<UsageCase & { expect: Usage }>("usage", "cases", ({ usage_format, usage, expect }) => {
  assert.deepEqual(normaliseUsage(usage_format, usage), expect);
});

everyCase<UsageCase & { field: string }>("usage", "refused_cases", ({ usage_format, usage, field }) => {
  assert.throws(() => normaliseUsage(usage_format, usage), { field });
});

interface ReplyCase {
  api: UsageFormat;
  received: JsonObject[];
  expect: object;
  calls: object[];
}

everyCase<ReplyCase>("usage", "reply_cases", ({ api, received, expect, calls }) => {
  const shared = { time: RESOLVER.now, provider: "acme" };
  const reply = readReply(api, received, { id: "e", model: "asked", ...shared });
  assertHas(reply, { ...expect, calls: calls.map((call) => ({ ...call, ...shared })) });
});

it("keeps the hashing key out of a logged bundle and out of a parse error", () => {
  const body = bodyWith({ hashing_key: "c0ffee" });
  assert.equal(inspect(parseBundle(body)), "<Bundle acme/prod revision 7>");
  assert.throws(
    () => parseBundle(body.replace('"c0ffee"', "c0ffee")),
    (error) => !inspect(error).includes("c0ffee"),
  );
});

it("lets no optional setting reach an object's prototype", () => {
  const optional_settings = [{ path: ["tenant_policy", "__proto__"], name: "keep_alive_seconds", value: 60 }];
  assert.throws(() => parseBundle(bodyWith({ optional_settings })), /path leads nowhere/);
});
