/** The `fetch` that SDKs are given. It plans each model call, sends it, and follows the reply. */

import { type Call, withoutMarkers } from "../calls/call.js";
import type { Attempt } from "../calls/retries.js";
import { retryAfterSeconds } from "../link/waiting.js";
import type { Notices } from "../notices.js";
import { type Api, RequestBody } from "../planning/index.js";
import { type Fetch, Outgoing } from "./outgoing.js";
import { apiOf, isSigned, providerOf, uncoveredApiOf } from "./routes.js";
import { askingForUsage } from "./stream-usage.js";
import { tapped } from "./tap.js";
import * as thinking from "./thinking.js";

export interface Hooks {
  notices: Notices;
  /** Plans a call. `provider` is the one that the URL suggests. */
  start(api: Api, provider: string, body: RequestBody, attempt: Attempt): Call;
}

export function wrapFetch(send: Fetch, hooks: Hooks): Fetch {
  const { notices } = hooks;

  return async (input, init) => {
    const outgoing = notices.contained("read a request", () => Outgoing.of(input, init));
    if (!outgoing) return send(input, init);
    const api = governedApi(outgoing, notices);
    if (!api) return send(...outgoing.untouched());
    const text = await outgoing.readText();
    const body = text && notices.contained("read a request", () => modelRequestIn(text));
    if (!body) return send(...outgoing.untouched());
    const call = notices.contained("start a call", () => start(api, body, outgoing, hooks));
    if (!call) return send(...outgoing.with(withoutMarkers(body, notices).text));

    const withUsage = notices.contained("ask for a stream's usage", () => askingForUsage(call));
    const response = await answerTo(call, withUsage ?? call.planned.body, outgoing, send, notices);
    return follow(response, call, outgoing.signal, Boolean(withUsage), notices);
  };
}

/** Null for a request that goes on untouched. */
function governedApi({ url, headers }: Outgoing, notices: Notices): Api | null {
  const api = apiOf(url, headers);
  if (api && !isSigned(url, headers) && !headers.has("content-encoding")) return api;
  const uncovered = api ? "Signed or compressed requests" : uncoveredApiOf(url);
  if (uncovered)
    notices.once(uncovered, `${uncovered} are not governed: they follow no policy or consent, and are not reported.`);
  return null;
}

/** Null unless the text is the body of a model call. */
function modelRequestIn(text: string): RequestBody | null {
  try {
    const body = RequestBody.read(text);
    // Other services have paths that end in the same way.
    return ["model", "messages", "input", "prompt"].some((name) => body.field(name) !== undefined) ? body : null;
  } catch (error) {
    // The provider will say what is wrong with it.
    if (error instanceof SyntaxError) return null;
    throw error;
  }
}

function start(api: Api, body: RequestBody, { url, headers }: Outgoing, hooks: Hooks): Call {
  const attempt = { url: url.href, text: body.text, retryCount: headers.get("x-stainless-retry-count") };
  return hooks.start(api, providerOf(url, api), body, attempt);
}

async function answerTo(
  call: Call,
  body: RequestBody,
  outgoing: Outgoing,
  send: Fetch,
  notices: Notices,
): Promise<Response> {
  try {
    const response = await send(...outgoing.with(body.text));
    if (response.status !== 400 || call.api !== "anthropic") return response;
    const mended = await mendedBody(response, call, notices);
    if (!mended) return response;
    response.body?.cancel().catch(() => undefined);
    return await send(...outgoing.with(mended.text, thinking.betaHeader(outgoing.headers)));
  } catch (error) {
    call.finishUnanswered(outgoing.signal?.aborted ? "cancelled" : "failed");
    throw error;
  }
}

/** After a 400 that a tag of ours may have caused: the body to send again. */
async function mendedBody(response: Response, call: Call, notices: Notices): Promise<RequestBody | null> {
  try {
    const isOurs = thinking.canBeMended(await response.clone().text(), call.planned.body) && call.ownsPrefixChange();
    return isOurs ? thinking.droppingStaleBlocks(call.planned.body) : null;
  } catch (error) {
    notices.fault("mend a request", error);
    return null;
  }
}

function follow(
  response: Response,
  call: Call,
  signal: AbortSignal | null,
  hidesUsage: boolean,
  notices: Notices,
): Response {
  try {
    const { headers } = response;
    const requestId = headers.get("request-id") ?? headers.get("x-request-id");
    // A gateway may echo one id for many calls, so only an id in the providers' own format is trusted.
    if (requestId?.startsWith("req_")) call.reply.requestId = requestId;
    if (response.ok && response.body) return tapped(response, call, signal, hidesUsage);
    if (mayBeRetried(response)) call.finishUnanswered("failed", retryAfterSeconds(headers.get("retry-after")) ?? 0);
    else call.finish("failed");
  } catch (error) {
    notices.fault("watch a reply", error);
    call.finish(response.ok ? "ok" : "failed");
  }
  return response;
}

/** By the rule that the SDKs share. */
function mayBeRetried({ status, headers }: Response): boolean {
  return [408, 409, 429].includes(status) || status >= 500 || headers.get("x-should-retry") === "true";
}
