/** From the text of a request to the text to send, and what may be said of it. */

import type { Bundle } from "../rules/bundle.js";
import type { Decision } from "../rules/decision.js";
import type { BypassReason } from "../rules/events.js";
import type { Segment } from "../rules/segments.js";

export type Api = "anthropic" | "openai-chat" | "openai-responses" | "openai-compact";

/** A block's place in the prompt. */
export interface Position {
  readonly piece: number;
  readonly block: number;
}

/** Whose call it is. */
export interface Scope {
  readonly principal?: string | null;
  readonly session?: string | null;
  readonly run?: string | null;
  readonly profile?: string | null;
  /** The tools whose results are tainted or restricted. They are no part of the key. */
  readonly sensitiveTools?: ReadonlySet<string>;
}

/** What the session's previous call left behind. */
export interface Hints {
  /** Where its last marker was. */
  readonly written: Position | null;
  /** Whether any call of the session has held marked data, which a stored conversation may then hold. */
  readonly sensitive: boolean;
}

export const NO_HINTS: Hints = { written: null, sensitive: false };

/** A request's JSON, read once. Do not keep it after the call: it holds the prompt. */
export declare class RequestBody {
  /** Throws a SyntaxError unless the text is a JSON object. */
  static read(text: string): RequestBody;
  readonly text: string;
  /** A top-level field as `JSON.parse` gives it, such as `model` or `stream`. */
  field(name: string): unknown;
  /** A copy with these top-level fields set, or removed where the value is undefined. */
  withFields(fields: Record<string, unknown>): RequestBody;
}

/** `body` is the one to send. Every other field is metadata, and holds nothing of the prompt. */
export interface PlannedRequest {
  /** The very same object as was given, where a bypass leaves the request alone. */
  body: RequestBody;
  bypassReason: BypassReason | null;
  explanation: string;
  requested: boolean;
  ttlSeconds: number | null;
  prefixTokens: number | null;
  reuseKey: string | null;
  segments: Segment[];
  /** Every stable segment's hash, by piece, spelled as a segment's is. */
  hashes: string[];
  /** The index in `hashes` at which the turns start. */
  firstTurn: number;
  /** A keyed hash of the fields, besides the prompt, whose change loses the cache. */
  parametersHash: string;
  /** A keyed hash of the tools that changes with the order of keys. Empty if there are none, or none may be cached. */
  toolsAsSent: string;
  hints: Hints;
  /** What to tell the caller once, by kind. */
  warnings: Record<string, string>;
}

/** Throws if the request is not of the API's shape. Send `unplanned` then. */
export declare function planRequest(
  api: Api,
  body: RequestBody,
  decision: Decision,
  bundle: Bundle | null,
  scope: Scope,
  hints?: Hints,
): PlannedRequest;

/** For a request that planning failed on. It goes as it came, unless that could cache what must not be cached. */
export declare function unplanned(
  api: Api,
  body: RequestBody,
  decision: Decision,
  bundle: Bundle | null,
  scope: Scope,
  hints?: Hints,
): RequestBody;

/** For a fault that comes before the call's policy is known. Consent fails closed, so the markers go. */
export declare function uncached(body: RequestBody): RequestBody;

/** Whether a marker with this TTL keeps the prefix for longer than any of the decision's consents allows. */
export declare function exceedsConsent(ttlSeconds: number | null, decision: Decision, bundle: Bundle | null): boolean;

/** What the reuse key is a hash of. */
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

export declare function keyParts(bundle: Bundle, decision: Decision, scope: Scope): KeyParts;

/** HMAC-SHA256 under a workspace's hashing key. */
export declare class Hasher {
  constructor(hashingKey: string);
  /** Of the value's canonical JSON, in hex. */
  digest(value: unknown): string;
}
