/**
 * Anthropic's fallback credit: after a refusal, a retry on another model has its cache write billed as a read.
 *
 * The retry must repeat the refused request, so it is planned under the refused model's decision, for the same tags
 * and markers.
 */

import { isObject } from "../json.js";
import {
  exceedsConsent,
  type Hints,
  type PlannedRequest,
  planRequest,
  type RequestBody,
  type Scope,
} from "../planning/index.js";
import { Recent } from "../recent.js";
import type { Bundle } from "../rules/bundle.js";
import type { Decision } from "../rules/decision.js";

const TOKEN_FIELD = "fallback_credit_token";
// A choice: a credit lasts five minutes, and a process is unlikely to meet more refusals than this in that time.
const MOST_REFUSALS = 1000;

/** What it takes to plan a call again as it was planned before. It holds nothing of the prompt. */
export interface Recipe {
  decision: Decision;
  hints: Hints;
  reuseKey: string | null;
}

interface Refused extends Recipe {
  messageCount: number;
}

const refusedByToken = new Recent<Refused>(MOST_REFUSALS);

/** Notes how the call that was refused with this credit was planned. */
export function remember(token: string, recipe: Recipe, body: RequestBody): void {
  refusedByToken.set(token, { messageCount: messagesOf(body).length, ...recipe });
}

/** Plans a Messages request, which may redeem a credit. The recipe is for a retry, should this call be refused. */
export function planWithCredit(
  body: RequestBody,
  decision: Decision,
  bundle: Bundle | null,
  scope: Scope,
  hints: Hints,
): [PlannedRequest, Recipe] {
  const own = planRequest("anthropic", body, decision, bundle, scope, hints);
  const recipe = { decision, hints, reuseKey: own.reuseKey };
  const refused = refusedByToken.get(tokenIn(body));
  if (!refused) return [own, recipe];
  const repeated = asRefused(body, refused, bundle, scope);
  if (repeated.body.text === own.body.text) return [own, recipe];
  const isAsSent = repeated.reuseKey === refused.reuseKey && repeated.hints.sensitive === own.hints.sensitive;
  if (isAsSent && isAllowed(repeated, decision, bundle)) return [repeated, refused];
  return [{ ...own, body: withoutClaim(own.body) }, recipe];
}

function tokenIn(body: RequestBody): string {
  const credit = body.field(TOKEN_FIELD);
  const token = isObject(credit) ? credit.token : credit;
  return typeof token === "string" ? token : "";
}

function messagesOf(body: RequestBody): unknown[] {
  return body.field("messages") as unknown[];
}

/** The retry may add the refused model's partial answer. That is left out of planning, or markers could move. */
function asRefused(body: RequestBody, refused: Refused, bundle: Bundle | null, scope: Scope): PlannedRequest {
  const plan = (original: RequestBody) =>
    planRequest("anthropic", original, refused.decision, bundle, scope, refused.hints);
  const messages = messagesOf(body);
  const added = messages.slice(refused.messageCount);
  if (added.length === 0) return plan(body);
  const planned = plan(body.withFields({ messages: messages.slice(0, refused.messageCount) }));
  return { ...planned, body: planned.body.withFields({ messages: [...messagesOf(planned.body), ...added] }) };
}

/** Whether the new model's decision lets the refused request's markers go to it. */
function isAllowed(repeated: PlannedRequest, decision: Decision, bundle: Bundle | null): boolean {
  if (!repeated.requested) return true;
  return decision.emit_markers && !exceedsConsent(repeated.ttlSeconds, decision, bundle);
}

/** For a retry that holacache has made differ from the refused request. A strict claim would get a 400. */
function withoutClaim(body: RequestBody): RequestBody {
  const credit = body.field(TOKEN_FIELD);
  // The form with a mode needs a beta header that the caller may not have sent.
  return body.withFields({ [TOKEN_FIELD]: isObject(credit) ? { ...credit, mode: "best_effort" } : undefined });
}
