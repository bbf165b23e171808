/** Keeps a request within consent without reading its prompt, so it holds even where planning fails. */

import { catalogOf, type Bundle } from "../rules/bundle.js";
import { canCache, type Capability } from "../rules/capabilities.js";
import { acceptsRetention, retentionOfMarker } from "../rules/consents.js";
import type { Decision } from "../rules/decision.js";
import { markedTexts } from "../sensitive/memory.js";
import type { RequestBody } from "./body.js";
import { DIALECTS, type Api } from "./dialects/index.js";
import { FIVE_MINUTES, ttlOf } from "./dialects/ttls.js";
import { NO_HINTS, type Hints } from "./hints.js";
import type { Scope } from "./keys.js";
import { stripMarkers } from "./stripping.js";

export function capabilityOf(decision: Decision, bundle: Bundle | null): Capability | null {
  return bundle && catalogOf(bundle).find(decision.provider, decision.model);
}

/** Whether a marker with this TTL keeps the prefix for longer than any of the decision's consents allows. */
export function exceedsConsent(ttlSeconds: number | null, decision: Decision, bundle: Bundle | null): boolean {
  const capability = capabilityOf(decision, bundle);
  if (!bundle || !capability || !canCache(capability)) return false;
  const retention = retentionOfMarker(capability, ttlSeconds);
  const consents = bundle.consents.filter((consent) => decision.consent_ids.includes(consent.id));
  return !consents.some((consent) => acceptsRetention(consent.max_retention_seconds, retention));
}

/** With none of the caller's markers, and with the provider's switch for no caching. */
export function withoutCaching(api: Api, body: RequestBody, decision: Decision, bundle: Bundle | null): RequestBody {
  const dialect = new DIALECTS[api](capabilityOf(decision, bundle));
  return body.edited(dialect.switchedOff(stripMarkers(body.fields).request, decision.model));
}

/** For a request that planning failed on. It goes as it came, unless that could cache what must not be cached. */
export function unplanned(
  api: Api,
  body: RequestBody,
  decision: Decision,
  bundle: Bundle | null,
  scope: Scope,
  hints: Hints = NO_HINTS,
): RequestBody {
  if (decision.suppress_caching) return withoutCaching(api, body, decision, bundle);
  if (decision.mode === "off") return body;
  // Nothing shows where marked data is in a request that was not read, so any that the process has may be there.
  const mayBeSensitive = !markedTexts.isEmpty || Boolean(scope.sensitiveTools?.size) || hints.sensitive;
  const { markers } = stripMarkers(body.fields);
  const outlastsConsent = markers.some((marker) => exceedsConsent(ttlOf(marker, FIVE_MINUTES), decision, bundle));
  return mayBeSensitive || outlastsConsent ? withoutCaching(api, body, decision, bundle) : body;
}

/** For a fault that comes before the call's policy is known. Consent fails closed, so the markers go. */
export function uncached(body: RequestBody): RequestBody {
  return body.edited(stripMarkers(body.fields).request);
}
