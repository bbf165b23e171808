/** Reuse keys and tags. `client/cases/keys.json` has vectors for each. */

import type { Bundle } from "../rules/bundle.js";
import type { Decision } from "../rules/decision.js";
import { SETTING_NAMES, SETTINGS } from "../rules/settings.js";

const KEY_SCHEMA = 1;
// 64 bits keep any two keys of one provider account apart, and cost the prompt only a few tokens.
const TAG_DIGITS = 16;
/** Of a segment's hash. Half of a digest is plenty, and an event has up to 32 of them. */
export const HASH_DIGITS = 32;

/** For segments that are hashed before any bundle has come. Anyone can compute those hashes: never send them. */
export const OFFLINE_KEY = "";

/** Whose call it is. */
export interface Scope {
  readonly principal?: string | null;
  readonly session?: string | null;
  readonly run?: string | null;
  readonly profile?: string | null;
  /** The tools whose results are tainted or restricted. They are no part of the key. */
  readonly sensitiveTools?: ReadonlySet<string>;
}

/** What the reuse key is a hash of. Calls share cache entries only where all of it is equal. */
export interface KeyParts {
  schema: number;
  tenant: string;
  workspace: string;
  provider: string;
  model: string;
  settings: Record<string, unknown>;
  profile: string | null;
  privacy_revision: number;
  consents: readonly string[];
  principal: string | null;
  session: string | null;
  run: string | null;
}

/** The names that the settings call for and the call does not give. */
export function missingFrom(scope: Scope, decision: Decision): string[] {
  const needed: ("principal" | "session" | "run")[] = [];
  if (decision.sharing !== "workspace") needed.push(decision.sharing === "principal" ? "principal" : "session");
  if (decision.strategy === "within_run") needed.push("run");
  return needed.filter((name) => typeof scope[name] !== "string");
}

export function keyParts(bundle: Bundle, decision: Decision, scope: Scope): KeyParts {
  return {
    schema: KEY_SCHEMA,
    tenant: bundle.tenant.id,
    workspace: bundle.workspace.id,
    provider: decision.provider,
    model: decision.model,
    settings: keyedSettings(decision),
    profile: scope.profile ?? null,
    privacy_revision: bundle.privacy_revision,
    consents: decision.consent_ids,
    principal: decision.sharing === "workspace" ? null : (scope.principal ?? null),
    session: decision.sharing === "session" ? (scope.session ?? null) : null,
    run: decision.strategy === "within_run" ? (scope.run ?? null) : null,
  };
}

function keyedSettings(decision: Decision): Record<string, unknown> {
  const keyed = SETTING_NAMES.filter((name) => {
    const setting = SETTINGS[name];
    return setting.keyUse === "always" || (setting.keyUse === "unless_default" && decision[name] !== setting.default);
  });
  return Object.fromEntries(keyed.map((name) => [name, decision[name]]));
}

/** The parts of the key that the whole workspace shares. */
export function sharedParts(parts: KeyParts): KeyParts {
  return { ...parts, principal: null, session: null, run: null };
}

export function tagFor(reuseKey: string): string {
  return `[cache:${reuseKey.slice(0, TAG_DIGITS)}]`;
}
