/** Each bypass reason in words: its label, and how to fix it. */

import type { BypassReason } from "./events.js";

interface Meaning {
  label: string;
  fix: string;
}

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
