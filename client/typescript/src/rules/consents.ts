/** Whether a consent covers a call. `client/cases/consents.json` has the cases. */

import type { LiveConsent } from "./bundle.js";
import { retention, type Capabilities, type Capability } from "./capabilities.js";

/** Where caching happens. */
export interface CacheUse {
  workspace: string;
  provider: string;
  model: string;
}

/** Those that cover the use at some retention, if only a short one. */
export function liveConsents(
  consents: readonly LiveConsent[],
  catalog: Capabilities,
  use: CacheUse,
  time: Date,
): LiveConsent[] {
  return consents.filter((consent) => covers(consent, catalog, use, 0, time));
}

/** Whether the consent lets the provider keep a prefix for `seconds`, for a call made at `time`. */
export function covers(
  consent: LiveConsent,
  catalog: Capabilities,
  use: CacheUse,
  seconds: number | null,
  time: Date,
): boolean {
  return (
    appliesTo(consent, catalog, use) &&
    !hasExpired(consent.expires_at, time) &&
    acceptsRetention(consent.max_retention_seconds, seconds)
  );
}

/** Whether the consent names that workspace, provider and model. Any of a model's names stands for all of them. */
function appliesTo(consent: LiveConsent, catalog: Capabilities, use: CacheUse): boolean {
  if (consent.provider !== use.provider) return false;
  if (consent.workspace !== null && consent.workspace !== use.workspace) return false;
  if (consent.model === null) return true;
  return catalog.identity(use.provider, consent.model) === catalog.identity(use.provider, use.model);
}

function hasExpired(expiresAt: string | null, time: Date): boolean {
  return expiresAt !== null && Date.parse(expiresAt) <= time.getTime();
}

/** A retention of null is one that is not known. Only a consent with no limit accepts that. */
export function acceptsRetention(limit: number | null, seconds: number | null): boolean {
  return limit === null || (seconds !== null && seconds <= limit);
}

/** How long the provider may keep a prefix that was marked with this TTL, even one that the model does not list. */
export function retentionOfMarker(capability: Capability | null, ttlSeconds: number | null): number | null {
  const seconds = capability && retention(capability, ttlSeconds || null);
  return seconds === null ? null : Math.max(seconds, ttlSeconds ?? 0);
}
