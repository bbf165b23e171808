/** The rules, as functions from JSON to JSON, for tests/client/typescript/test_same_rules.py. */

import { Reply } from "../src/calls/replies.js";
import { catalogOf, parseBundle } from "../src/rules/bundle.js";
import { resolve, type ResolveOptions } from "../src/rules/decision.js";
import type { Event } from "../src/rules/events.js";
import { BYPASS_FIXES } from "../src/rules/reasons.js";
import { SETTINGS } from "../src/rules/settings.js";
import { normaliseUsage, type UsageFormat } from "../src/rules/usage.js";

export { labelsToSend } from "../src/rules/dimensions.js";
export { parseDuration, spellDuration } from "../src/rules/durations.js";
export { asVersion } from "../src/rules/event-versions.js";
export { asLabel, nameAsLabel } from "../src/rules/labels.js";
export { firstChangedSegment } from "../src/rules/segments.js";
export { normaliseUsage, parseBundle };

type Question = Omit<ResolveOptions, "now"> & { provider: string; model: string; prefix_tokens?: number | null };

export function decide(body: string, now: string, questions: Question[]) {
  const bundle = parseBundle(body);
  return questions.map(({ provider, model, prefix_tokens, ...options }) => {
    return resolve(bundle, provider, model, { ...options, prefixTokens: prefix_tokens, now: new Date(now) });
  });
}

export function findModels(body: string, names: [provider: string, model: string][]) {
  const catalog = catalogOf(parseBundle(body));
  return names.map((name) => [catalog.identity(...name), catalog.find(...name)]);
}

export function readReply(api: UsageFormat, received: unknown[], started: Event) {
  const reply = new Reply(api);
  for (const data of received) reply.take(data);
  const usage = normaliseUsage(api, reply.usage);
  const event = { ...started, service_tier: reply.serviceTier, usage: Object.keys(usage).length > 0 ? usage : null };
  const calls = reply.calls(event).map(withoutNulls);
  return { id: reply.id, status: reply.statusAtEnd(), diagnosed_reason: reply.diagnosedReason, calls };
}

export function tables() {
  return { settings: SETTINGS, fixes: BYPASS_FIXES };
}

function withoutNulls(event: Event): object {
  return Object.fromEntries(Object.entries(event).filter(([, value]) => value !== null && value !== undefined));
}
