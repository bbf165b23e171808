/** Each invalidation and bypass reason in words: its label, and how to fix it. */

import type { BypassReason, InvalidationReason } from "./events.js";

export interface Meaning {
  label: string;
  fix: string;
}

export const LOSSES: Record<InvalidationReason, Meaning> = {
  instructions: { label: "Instructions changed", fix: "Move clocks and per-call values out of the system prompt." },
  tools: { label: "Tools changed", fix: "Keep the tool list the same from call to call." },
  history: { label: "History was edited", fix: "Append to the history, and compact it less often." },
  expired: { label: "The cache expired", fix: "Pauses outlast the TTL. Try a longer one." },
  model: { label: "The model changed", fix: "Keep a session on one model." },
  parameters: { label: "Parameters changed", fix: "Keep tool choice, thinking and format the same." },
  profile: { label: "The profile changed", fix: "Keep one profile for a session." },
  policy: { label: "The policy changed", fix: "Expected once after an edit." },
  ttl: { label: "The TTL changed", fix: "Expected once after an edit." },
  authorization: {
    label: "Authorization changed",
    fix: "Expected after a new principal, consent or privacy revision.",
  },
  workspace: { label: "The workspace changed", fix: "Expected once after a move." },
  schema: { label: "The client's keys changed", fix: "Expected once after an upgrade." },
  unexplained: { label: "Unexplained", fix: "The provider dropped it, or the events have no segment hashes." },
};

export const BYPASSES: Record<BypassReason, Meaning> = {
  policy_unavailable: {
    label: "No policy reached the agent",
    fix: "Check the agent's HOLACACHE_URL and HOLACACHE_KEY, and that the server is running.",
  },
  off: { label: "Caching is off", fix: "Set the mode to automatic for this agent, seat and model." },
  disabled: { label: "Caching is disabled", fix: "If that is not meant, set the mode to automatic." },
  capability: {
    label: "The model is not known to cache",
    fix: "Add a capability or an alias for it, or name its provider in fetch().",
  },
  retention: { label: "No consent", fix: "Grant a consent that covers the retention." },
  ttl: { label: "The TTL cannot be used", fix: "Use a TTL that the model lists, in the agent's own markers too." },
  ambient: {
    label: "The agent is ambient",
    fix: "If it calls often enough to read what it writes, clear its ambient flag.",
  },
  reuse: { label: "Too few expected reuses", fix: "Raise expected_reuses, or use a shorter TTL." },
  partition: {
    label: "No session was named",
    fix: "Name the session, principal or run in scope() or fetch(), or widen sharing.",
  },
  sensitivity: {
    label: "Sensitive data comes first",
    fix: "Move tainted and restricted data after the stable part of the prompt.",
  },
  breakpoints: { label: "A breakpoint is bad", fix: "Correct the breakpoints, or set the mode to automatic." },
  size: {
    label: "The prefix is too small",
    fix: "Move stable content to the front of the prompt. A short prompt needs no fix.",
  },
};
