/** Plans a call that is given as plain data, for the shared cases and for the tests that compare the two clients. */

import { planRequest, RequestBody, unplanned, type Api, type Hints, type Scope } from "../src/planning/index.js";
import { parseBundle, type Bundle } from "../src/rules/bundle.js";
import { resolve } from "../src/rules/decision.js";
import { restricted, tainted } from "../src/sensitive/index.js";
import { markedTexts } from "../src/sensitive/memory.js";
import { canonicalJson } from "../src/wire/canonical.js";
import { readJson } from "../src/wire/reading.js";
import { caseFile } from "./cases.js";

export interface Call {
  api: Api;
  provider: string;
  model: string;
  request: string;
  scope: Scope;
  hints?: Hints;
  tainted?: unknown[];
  restricted?: unknown[];
  sensitive_tools?: string[];
}

/** The bundle of `planning.json`, with these fields changed. */
export function bundleWith(fields: object = {}): Bundle {
  return parseBundle(JSON.stringify({ ...caseFile<{ bundle: object }>("planning").bundle, ...fields }));
}

export function claudeCall(request: object): Call {
  const target = { provider: "anthropic", model: "claude-sonnet-4-6" };
  return { api: "anthropic", ...target, request: JSON.stringify(request), scope: { session: "s" } };
}

export function planned(bundle: Bundle, call: Call) {
  return planRequest(...inputsOf(bundle, call));
}

function inputsOf(bundle: Bundle, call: Call) {
  call.tainted?.forEach(tainted);
  call.restricted?.forEach(restricted);
  const decision = resolve(bundle, call.provider, call.model, { now: new Date(), agent: "mira" });
  const scope = { ...call.scope, sensitiveTools: new Set(call.sensitive_tools) };
  return [call.api, RequestBody.read(call.request), decision, bundle, scope, call.hints] as const;
}

/** The plan, with no earlier marks, and what would be sent had planning failed. */
export function planAfresh(bundleText: string, call: Call) {
  markedTexts.forgetAll();
  const inputs = inputsOf(parseBundle(bundleText), call);
  const { body, ...metadata } = planRequest(...inputs);
  return { ...metadata, sent: body.text, unplanned: unplanned(...inputs).text };
}

export function canonical(text: string): string {
  return canonicalJson(readJson(text)).toString();
}
