/** The bundle: all that an agent needs to decide how to cache, with no further request. */

import { inspect } from "node:util";

import { isObject, valueAt, type Json, type JsonObject } from "../json.js";
import { Capabilities, type Capability } from "./capabilities.js";
import { FieldError } from "./errors.js";
import { isSettingName, SETTINGS } from "./settings.js";
import {
  anyObject,
  checked,
  flag,
  listOf,
  nullable,
  objectOf,
  optional,
  recordOf,
  text,
  wholeNumber,
  withDefault,
} from "./shapes.js";

export const BUNDLE_FORMAT = 1;

/** A tenant or a workspace. A slug can be used again after a deletion; an id cannot. */
export interface Identity {
  id: string;
  slug: string;
}

/** Permission for a provider to keep prefixes. A null retention accepts any, even an unknown one. */
export interface LiveConsent {
  id: string;
  provider: string;
  workspace: string | null;
  model: string | null;
  max_retention_seconds: number | null;
  /** An RFC 3339 time. */
  expires_at: string | null;
}

/** One workspace's policy, live consents and capabilities. */
export interface Bundle {
  format: number;
  event_version: number;
  tenant: Identity;
  workspace: Identity;
  revision: number;
  epoch: string;
  privacy_revision: number;
  lease_seconds: number;
  poll_seconds: number;
  tenant_policy: JsonObject;
  workspace_policy: JsonObject;
  consents: LiveConsent[];
  capabilities: Capability[];
  hashing_key: string;
}

/** A setting that a client ignores if it does not know it. `path` leads from the bundle to its block of settings. */
interface OptionalSetting {
  path: string[];
  name: string;
  value: Json;
}

const TIME_WITH_OFFSET = /^(\d{4}-\d\d-\d\d)[T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)$/i;
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|\d+(\.\d+)?([eE][+-]?\d+)?/g;

function isTime(value: unknown): value is string {
  if (typeof value !== "string" || Number.isNaN(Date.parse(value))) return false;
  const day = TIME_WITH_OFFSET.exec(value)?.[1];
  // `Date` would read 30 February as a day in March.
  return day !== undefined && new Date(day).toISOString().startsWith(day);
}

function isPath(value: unknown): value is string[] {
  return Array.isArray(value) && value.length >= 2 && value.every((key) => typeof key === "string");
}

const readIdentity = objectOf<Identity>({ id: text, slug: text });

const readConsent = objectOf<LiveConsent>({
  id: text,
  provider: text,
  workspace: optional(text),
  model: optional(text),
  max_retention_seconds: nullable(wholeNumber),
  expires_at: optional(checked(isTime, "an RFC 3339 time with its offset")),
});

const readOrigin = checked((value) => value === "shipped" || value === "tenant", "shipped or tenant");

const readCapability = objectOf<Capability>({
  provider: text,
  model: text,
  aliases: withDefault(listOf(text), []),
  caching: withDefault(text, "none"),
  marker: withDefault(text, "none"),
  ttl_seconds: withDefault(listOf(wholeNumber), []),
  default_ttl_seconds: optional(wholeNumber),
  retention_seconds: optional(recordOf(nullable(wholeNumber))),
  min_prefix_tokens: withDefault(wholeNumber, 0),
  max_breakpoints: withDefault(wholeNumber, 0),
  paid_write: withDefault(flag, false),
  break_even_reuses: withDefault(recordOf(wholeNumber), {}),
  can_disable: withDefault(flag, false),
  policy_url: optional(text),
  source: optional(text),
  as_of: optional(text),
  origin: withDefault(readOrigin, "shipped"),
});

const readOptionalSetting = objectOf<OptionalSetting>({
  path: checked(isPath, "a list of at least two keys"),
  name: text,
  value: checked((value): value is Json => value !== undefined, "a value"),
});

const readServedBundle = objectOf<Bundle & { optional_settings: OptionalSetting[] }>({
  format: wholeNumber,
  event_version: wholeNumber,
  tenant: readIdentity,
  workspace: readIdentity,
  revision: wholeNumber,
  epoch: text,
  privacy_revision: wholeNumber,
  lease_seconds: wholeNumber,
  poll_seconds: wholeNumber,
  tenant_policy: anyObject,
  workspace_policy: anyObject,
  consents: listOf(readConsent),
  capabilities: listOf(readCapability),
  hashing_key: text,
  optional_settings: withDefault(listOf(readOptionalSetting), []),
});

const catalogs = new WeakMap<Capability[], Capabilities>();

export function catalogOf({ capabilities }: Bundle): Capabilities {
  const catalog = catalogs.get(capabilities) ?? new Capabilities(capabilities);
  catalogs.set(capabilities, catalog);
  return catalog;
}

/** Read the body of `GET /policy`. Throws if it is no bundle that this version understands. */
export function parseBundle(body: string): Bundle {
  let bundle: Bundle;
  try {
    const { optional_settings, ...served } = readServedBundle(parseJson(body), "");
    bundle = served;
    for (const setting of optional_settings) putBack(setting, bundle);
  } catch (error) {
    if (!(error instanceof FieldError)) throw error;
    throw new Error(`not a holacache bundle: ${error.message}`, { cause: error });
  }
  if (bundle.format !== BUNDLE_FORMAT) {
    throw new Error(`the bundle has format ${bundle.format}, and this client reads format ${BUNDLE_FORMAT}`);
  }
  // The hashing key must not reach a log.
  const summary = `<Bundle ${bundle.tenant.slug}/${bundle.workspace.slug} revision ${bundle.revision}>`;
  return Object.defineProperty(bundle, inspect.custom, { value: () => summary });
}

function parseJson(body: string): unknown {
  try {
    // Only for its check of the syntax, which the replacement below could mend.
    JSON.parse(body);
  } catch {
    // The parser's own message quotes the text.
    throw new FieldError("", "it is not JSON");
  }
  // The Python client refuses 300.0 as a whole number, and `JSON.parse` would make it 300. No field of a bundle
  // takes a fraction, so any fraction can stand in for such a number.
  return JSON.parse(
    body.replace(STRING_OR_NUMBER, (token, fraction, exponent) => (fraction || exponent ? "0.5" : token)),
  );
}

/** One that this version knows goes back into its policy, so that it is layered like any other setting. */
function putBack({ path, name, value }: OptionalSetting, { tenant_policy, workspace_policy }: Bundle): void {
  if (!isSettingName(name) || !SETTINGS[name].mayBeIgnored || !SETTINGS[name].accepts(value)) return;
  const block = valueAt({ tenant_policy, workspace_policy }, ...path);
  if (!isObject(block)) throw new FieldError("", "an optional setting's path leads nowhere");
  block[name] = value;
}
