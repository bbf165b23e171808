export type { ScopeNames } from "./calls/scopes.js";
export { type DecideOptions, type FetchOptions, Holacache, type HolacacheOptions } from "./client.js";
export type { OutboxCounts } from "./link/outbox.js";
export type { Logger } from "./notices.js";
export type { Decision } from "./rules/decision.js";
export { restricted, tainted } from "./sensitive/index.js";
